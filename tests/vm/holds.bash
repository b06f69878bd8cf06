# shellcheck shell=bash
# For the tests that use tests/kmod/holds.

# measure_jobs FILE [OPTION]... -- JOB...: runs the jobs under `contention`. FILE gets the recording,
# with the module's own figures under "own".
measure_jobs() {
	local file=$1 options=()

	shift
	while [ "$1" != -- ]; do
		options+=("$1")
		shift
	done
	echo reset >/proc/holds
	# shellcheck disable=SC2016
	lprobe contention --json "${options[@]}" -- \
		sh -c 'for job; do echo "$job" >/proc/holds; done' sh "${@:2}" >"$file.lprobe"
	jq --slurpfile own /proc/holds '.own = $own[0]' "$file.lprobe" >"$file"
}

# check FILE FILTER: assert_json, with site(FUNCTION), lock(NAME) and near(PERCENT; EXPECTED).
check() {
	jq -e '
		def site($f): [.probes[] | select(.function == $f)] |
			if length == 1 then .[0] else error("\(length) sites in \($f)") end;
		def lock($name): first(.locks[] | select(.name == $name)) // error("no \($name)");
		def near($percent; $expected): (. - $expected | fabs) * 100 <= $percent * $expected;
		'"$2" "$1" >/dev/null ||
		fail "$2 does not hold for: $(jq -c '.own, .losses, (.locks[:8][] | {name, waits, wait_ns}),
			(.probes[] | select(.calls > 0 or .note) |
			{function, lock, calls, waits, wait_ns, hold_ns, missed, note})' "$1")"
}

# check_or_repeat FILE FILTER [OPTION]... -- JOB...: for what depends on how the host schedules the
# emulated CPUs. If the check fails, the jobs get two more runs.
check_or_repeat() {
	check "$1" "$2" && return
	measure_jobs again.json "${@:3}"
	check again.json "$2" && return
	measure_jobs again.json "${@:3}"
	check again.json "$2"
}
