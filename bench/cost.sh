#!/bin/bash
# bench/cost.sh [KERNEL]...
# The instructions that lprobe and perf add to each event of bench/meter, in one boot of each guest
# (k612 and k73). EVENTS (20000) and TOOLS change the run; PERF names a perf built with BPF.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
perf=$("$here/../scripts/find-perf")
[ $# -gt 0 ] || set -- k612 k73

for kernel; do
	printf -v settings '%s=%q ' PERF "$perf" EVENTS "${EVENTS:-20000}" \
		TOOLS "${TOOLS:-floor perf perf-l lprobe}"
	"$here/../tests/vm/kmod" "$kernel" meter
	echo "$kernel: instructions added to each event, and the time reported for the empty wait"
	"$here/../tests/vm/guest" "$kernel" -i -n -t 3600 -s "$(dirname "$perf")" -- \
		"$settings $here/cost-guest.sh"
done
