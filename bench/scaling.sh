#!/bin/bash
# scaling.sh [KERNEL]: how CPU time and peak memory grow with ten times the locks and stacks, tasks
# and probes, for lprobe and for perf in one boot (k612). PERF names a perf built with BPF.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
kernel=${1:-k612}

# timed WORK TOOL TIMES COMMAND...: prints a sample, with tabs between its fields.
timed() {
	/usr/bin/time -f "$1\t$2\t$3\t%U\t%S\t%M" -o /tmp/time "${@:4}" &>/tmp/report ||
		{ cat /tmp/report >&2 && return 1; }
	cat /tmp/time
}

# waits WORK TIMES JOB: the job is one of tests/kmod/waits.
waits() {
	timed "$1" lprobe "$2" lprobe contention --map-scale "$2" --json -- sh -c "echo $3 >/proc/waits"
	timed "$1" perf "$2" "$perf" lock contention -abl -M $((4096 * $2)) -- sh -c "echo $3 >/proc/waits"
}

# probes WORK TIMES COUNT: places them, counts them for a moment, and removes them.
probes() {
	local names

	names=$(grep -x 'xfs_[a-z_]* \[xfs\]' "$TRACEFS/available_filter_functions" | cut -d ' ' -f 1 |
		sort | uniq -u | sed -n "1,$3p" | xargs)
	timed "$1" lprobe "$2" sh -ec "lprobe add -m xfs $names; lprobe contention -- true; lprobe del --all"
	timed "$1" perf "$2" sh -ec "$perf probe -m xfs -a ${names// / -a }
		$perf stat -a -e 'probe:*' true; $perf probe -d 'probe:*'"
}

measure_in_guest() {
	local times
	# shellcheck source=tests/vm/helpers.bash
	. "$PROJECT/tests/vm/helpers.bash"

	load_module waits
	modprobe xfs
	hide_debug_files
	lprobe contention -- "$perf" version &>/dev/null # brings their files into the page cache
	for times in 1 10; do
		waits "120 locks, 960 stacks" $times "many 32 $((30 * times)) 200"
		waits "200 tasks" $times "mutex $((200 * times)) 2 200"
		probes "12 probes" $times $((12 * times))
	done
}

perf=$("$root/scripts/find-perf")
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
"$root/tests/vm/kmod" "$kernel" waits
"$root/tests/vm/guest" "$kernel" -t 3600 -s "${perf%/*}" -o "$out" -- \
	"set -e; perf=${perf@Q}; $(declare -f timed waits probes measure_in_guest); measure_in_guest >\$OUT/samples"
awk -F '\t' '
	BEGIN { printf "%-22s %-7s %17s %17s  %s\n", "WORK", "TOOL", "ONCE", "TEN TIMES", "GROWTH: TIME, MEMORY" }
	$3 == 1 { seconds[$1, $2] = $4 + $5; kib[$1, $2] = $6; next }
	{
		printf "%-22s %-7s %7.1f s %4d MB %7.1f s %4d MB  %.1f, %.1f\n", $1, $2, seconds[$1, $2],
			kib[$1, $2] / 1024, $4 + $5, $6 / 1024, ($4 + $5) / seconds[$1, $2], $6 / kib[$1, $2]
	}' "$out/samples"
