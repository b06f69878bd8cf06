# shellcheck shell=bash
# For the tests that measure tests/kmod/waits, whose head describes its jobs.

# job NAME THREADS ROUNDS MICROSECONDS
job() {
	echo "$*" >/proc/waits
}
export -f job

# measure [OPTION]... SCRIPT: writes the recording to r.json, and the module's own figures to own.json.
measure() {
	measured=("$@")
	job reset
	lprobe contention --json "${@:1:$#-1}" -- bash -c "${*: -1}" >r.json
	printf '%s\n' "$(</proc/waits)" >own.json
}

# holds_now FILTER...: each is true of r.json. They can use $own, and the functions below.
# as_timed is within 10%, but for the spinlock waits within a wait, which lprobe takes out of it and
# the module does not. They are long when the host deschedules an emulated CPU.
holds_now() {
	# shellcheck disable=SC2016 # jq's variables
	local program='$own[0] as $own |
		([.locks[] | select(.type == "spinlock").wait_ns] | add // 0) as $spinning |
		def as_timed($truth): $truth > 0 and . <= 1.1 * $truth and . + $spinning >= 0.9 * $truth;
		def lock($name): first(.locks[] | select(.name == $name)) // null;
		def probe($name): first(.probes[] | select(.event == "lprobe/" + $name)) // null;
		def near($percent; $truth): $truth > 0 and (. - $truth | fabs) <= $truth * $percent / 100;
		def top(key): group_by(key) | max_by(map(.wait_ns) | add) | .[0] | key;
		empty' filter failed index=0

	for filter; do
		program+=", (if [$filter] == [true] then empty else $((++index)) end)"
	done
	[ -e own.json ] || echo '{}' >own.json
	failed=$(jq --slurpfile own own.json "$program" r.json)
	[ -n "$failed" ] || return 0
	for index in $failed; do
		echo "not true: ${!index}"
	done
	jq -c 'del(.. | (.histogram, .stack, .object, .max_ns)?) | .total, .losses, .stuck[]?, .probes[], (.locks[:8][] |
		{name, type, waits, wait_ns, callers: .callers[:3], holders: .holders[:6]})' r.json | cut -c-1500
	jq -c 'with_entries(select(.value.calls > 0))' own.json
	return 1
}

# holds FILTER...: likewise, but after `measure` it measures up to twice more, since a host that
# stops an emulated CPU for long can upset any one run.
holds() {
	local attempt

	for attempt in 1 2; do
		[ -n "${measured+set}" ] || break
		holds_now "$@" && return
		echo "measuring again, after attempt $attempt"
		measure "${measured[@]}"
	done
	holds_now "$@"
}

# is_asleep_in COMM FUNCTION: a task of this name is blocked, with the function on its stack.
is_asleep_in() {
	local task comm

	for task in /proc/[0-9]*; do
		{ read -r comm <"$task/comm"; } 2>/dev/null || continue
		[[ $comm == "$1" && $(<"$task/stack") == *"$2+"* ]] && return
	done
	return 1
}
