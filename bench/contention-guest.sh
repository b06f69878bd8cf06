#!/bin/bash
# The part of contention.sh that runs in the guest. It prints "MEASURE TOOL VALUE" for each sample,
# with tabs between. The tools take turns, so that a drift of the host's speed hits both.
set -euo pipefail
# shellcheck source=tests/vm/helpers.bash
. "$(dirname "$0")/../tests/vm/helpers.bash"

# command_for TOOL: sets $words to what runs a command under the tool.
command_for() {
	case $1 in
	none) words=() ;;
	perf) words=("$PERF" lock contention -a -b --) ;;
	lprobe) words=(lprobe contention --) ;;
	esac
}

sample() {
	printf '%s\t%s\t%s\n' "$@"
}

now_us() {
	now=${EPOCHREALTIME/./}
}

start_up() {
	local start

	command_for "$1"
	now_us
	start=$now
	/usr/bin/time -f %M -o /tmp/memory "${words[@]}" true &>/tmp/report
	now_us
	sample "start to exit (ms)" "$1" $(((now - start) / 1000))
	sample "peak memory (MB)" "$1" $(($(</tmp/memory) / 1024))
}

# The workload notes when it ended; the rest of the tool's life is its time to report.
workload() {
	command_for "$1"
	# shellcheck disable=SC2016 # for the inner shell
	"${words[@]}" bash -c 'load "$@" >/tmp/steps; echo "${EPOCHREALTIME/./}" >/tmp/ended' - \
		"$2" "$SECONDS_EACH" 4 &>/tmp/report
	now_us
	read -r _ steps _ </tmp/steps
	sample "steps of $2" "$1" "$steps"
	[ "$1" = none ] || sample "end to report (ms)" "$1" $(((now - $(</tmp/ended)) / 1000))
}

# The kernel's own timing of each tool's programs, read just before the tool detaches them.
program_times() {
	command_for "$1"
	sysctl -q kernel.bpf_stats_enabled=1
	"${words[@]}" sh -c "load $2 $SECONDS_EACH 4; bpftool -j prog show >/tmp/programs" &>/tmp/report
	sysctl -q kernel.bpf_stats_enabled=0
	jq -r --arg tool "$1" --arg load "$2" '.[] | select(.run_cnt > 0) |
		(.name | capture("^(lp_wait|contention)_(?<end>end|begi)")) as $name |
		["contention_\($name.end | sub("begi"; "begin")), \($load) (ns)", $tool,
			(.run_time_ns / .run_cnt | floor)] | @tsv' /tmp/programs
}

start_conntrack
for tool in perf lprobe; do # brings their files into the page cache
	workload $tool dir >/dev/null
done
for ((round = 0; round < ROUNDS; round++)); do
	for tool in perf lprobe; do
		start_up $tool
		program_times $tool mmap
		program_times $tool futex
	done
	for load in $WORKLOADS; do
		for tool in none perf lprobe; do
			workload $tool "$load"
		done
	done
done
