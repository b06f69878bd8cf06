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
	echo reset >/proc/holds || return
	# shellcheck disable=SC2016
	lprobe contention --json "${options[@]}" -- \
		sh -ec 'for job; do echo "$job" >/proc/holds; done' sh "${@:2}" >"$file.lprobe" || return
	jq --slurpfile own /proc/holds '.own = $own[0]' "$file.lprobe" >"$file"
}

# check FILE FILTER: assert_json, with site(FUNCTION).
check() {
	# shellcheck disable=SC2016 # jq's variables
	json_is_true "$1" '
		def site($f): [.probes[] | select(.function == $f)] |
			if length == 1 then .[0] else error("\(length) sites in \($f)") end;
		'"$2" ||
		fail "$2 does not hold for: $(jq -c '.own, .losses, (.locks[:8][] | {name, waits, wait_ns}),
			(.probes[] | select(.calls > 0 or .note) |
			{function, lock, calls, waits, wait_ns, hold_ns, missed, note})' "$1")"
}

# check_times FILE FILTER [OPTION]... -- JOB...: `check` for times and for rankings by time, never for
# counts or names. The host's scheduler can upset any one run, so the jobs get up to two more.
check_times() {
	check "$1" "$2" && return
	measure_jobs again.json "${@:3}" || return
	check again.json "$2" && return
	measure_jobs again.json "${@:3}" || return
	check again.json "$2"
}
