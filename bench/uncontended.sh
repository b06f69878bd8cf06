#!/bin/bash
# bench/uncontended.sh [KERNEL]...
# The instructions of events that wait for no lock, alone and with lprobe measuring, in one boot of
# each guest (k510, k612 and k73). tests/fixtures/uncontended.c has the events.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
[ $# -gt 0 ] || set -- k510 k612 k73

for kernel; do
	echo "$kernel: instructions of each event, and how many lprobe adds"
	"$here/../tests/vm/guest" "$kernel" -i -n -t 1200 -- 'set -e
		uncontended file >/dev/null
		uncontended file
		lprobe contention -- sh -c "uncontended file >measured" >/dev/null 2>&1
		cat measured' |
		jq -rs '. as [$alone, $measured] | $alone | keys_unsorted[] |
			"\(.)\t\($alone[.])\t\($measured[.] - $alone[.])"'
done
