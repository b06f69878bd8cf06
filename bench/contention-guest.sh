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

# The command notes when it ended; the rest of the tool's life is its time to report.
time_to_report() {
	command_for "$1"
	# shellcheck disable=SC2016 # for the inner shell
	"${words[@]}" bash -c 'load "$@"; echo "${EPOCHREALTIME/./}" >/tmp/ended' - "$2" 1 4 &>/tmp/report
	now_us
	sample "end to report (ms)" "$1" $(((now - $(</tmp/ended)) / 1000))
}

# Runs under the tool, which takes seconds to start: so one start serves all the workloads.
count_steps() {
	local load steps

	for load in $WORKLOADS; do
		read -r _ steps _ < <(load "$load" "$SECONDS_EACH" 4) || return
		sample "steps of $load" "$1" "$steps"
	done >/tmp/samples
}

# Likewise. The kernel's counts only grow, so they are noted before and after each workload.
note_program_times() {
	local load

	for load in $TIMED_WORKLOADS; do
		printf '"%s"' "$load"
		bpftool -j prog show
		load "$load" "$SECONDS_EACH" 4 >/dev/null
		bpftool -j prog show
	done >/tmp/programs
}

under_tool() {
	command_for "$1"
	rm -f /tmp/finished
	# A tool's status does not tell its command's.
	"${words[@]}" bash -ec "$2 $1; : >/tmp/finished" &>/tmp/report
	[ -e /tmp/finished ] || { cat /tmp/report >&2 && return 1; }
}

# The kernel's own timing of each tool's programs.
program_times() {
	sysctl -q kernel.bpf_stats_enabled=1
	under_tool "$1" note_program_times
	sysctl -q kernel.bpf_stats_enabled=0
	jq -rs --arg tool "$1" '
		def growth($before; $after; $name; $key): [$after, $before |
			map(select(.name // "" | test("^(lp_wait|contention)_" + $name[:4]))[$key]) | add //
			error("\($tool) has no program for the \($name) of a wait")] |
			.[0] - .[1];
		range(0; length; 3) as $at | .[$at:$at + 3] as [$load, $before, $after] |
		("begin", "end") as $name | growth($before; $after; $name; "run_cnt") as $runs |
		["contention_\($name), \($load) (ns)", $tool,
			(growth($before; $after; $name; "run_time_ns") / ([$runs, 1] | max) | floor)] | @tsv' /tmp/programs
}

export -f sample count_steps note_program_times
read -ra loads <<<"$WORKLOADS"
start_conntrack
for tool in perf lprobe; do # brings their files into the page cache
	SECONDS_EACH=1 under_tool $tool count_steps
done
for ((round = 0; round < ROUNDS; round++)); do
	for tool in perf lprobe; do
		start_up $tool
		time_to_report $tool "${loads[round % ${#loads[@]}]}"
		program_times $tool
	done
	for tool in none perf lprobe; do
		under_tool $tool count_steps
		cat /tmp/samples
	done
done
