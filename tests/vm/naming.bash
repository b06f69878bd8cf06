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

# assert_workloads_named WORKLOAD...: each, in a run of its own, shows its lock by name. Whether threads
# meet is up to the host's scheduler, so one that shows no such wait runs again for longer. A wrong
# name gets no second try.
assert_workloads_named() {
	local name seconds verdict workload failed=()

	(($# > 0)) || fail "no workload was given" || return
	for name; do
		for seconds in 1 3 9 27; do
			workload_command "$name" "$seconds"
			lprobe contention -o "$name.json" -- "${workload[@]}" >/dev/null || return
			verdict=$(judge_workload "$name" "$name.json") || return
			echo "$name, $seconds s: $verdict"
			[[ $verdict == unseen* ]] || break
		done
		[[ $verdict == right* ]] || failed+=("$name")
	done
	[ ${#failed[@]} = 0 ] || fail "not named as the key has it: ${failed[*]}"
}
