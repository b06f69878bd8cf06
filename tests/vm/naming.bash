# shellcheck shell=bash
# Runs the workloads of tests/fixtures/load.key, and judges their locks' names.

# workload_command WORKLOAD SECONDS: sets the array `workload`.
workload_command() {
	workload=(load "$1" "$2" 8)
	# Under emulation, a stressor may take minutes to clean up after itself. So it is killed,
	# and each run gets a new directory, where the files of the last are not in its way.
	# shellcheck disable=SC2016 # for the inner shell
	[[ $1 != ng-* ]] || workload=(sh -c 'cd "$(mktemp -d)" && exec "$@"' -
		timeout --foreground -s KILL $(($2 + 3))
		unshare --pid --fork --kill-child stress-ng -q -t "$2" "--${1#ng-}" 6)
}

# judge_workload WORKLOAD RECORDING: prints what naming.jq says.
judge_workload() {
	jq -r --arg workload "$1" --rawfile key "$PROJECT/tests/fixtures/load.key" -f "$PROJECT/tests/vm/naming.jq" "$2"
}

# record_workload WORKLOAD RECORDING SECONDS...: sets `verdict`, and leaves the report in RECORDING.txt.
# Whether threads meet is up to the host's scheduler, so a run that shows no such wait is followed by
# the next longer one. A wrong name gets no second try.
record_workload() {
	local seconds workload

	for seconds in "${@:3}"; do
		workload_command "$1" "$seconds"
		lprobe contention -o "$2" -- "${workload[@]}" >"$2.txt" || return
		verdict=$(judge_workload "$1" "$2") || return
		echo "$1, $seconds s: $verdict"
		[[ $verdict == unseen* ]] || break
	done
}

# assert_workloads_named WORKLOAD...: each, in a run of its own, shows its lock by name.
assert_workloads_named() {
	local name verdict failed=()

	(($# > 0)) || fail "no workload was given" || return
	for name; do
		record_workload "$name" "$name.json" 1 3 9 27 || return
		[[ $verdict == right* ]] || failed+=("$name")
	done
	[ ${#failed[@]} = 0 ] || fail "not named as the key has it: ${failed[*]}"
}
