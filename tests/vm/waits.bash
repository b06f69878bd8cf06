# shellcheck shell=bash
# For the tests that measure tests/kmod/waits, whose head describes its jobs.

# shellcheck source=tests/helpers.bash
. "${BASH_SOURCE[0]%/*}/../helpers.bash"

# job NAME THREADS ROUNDS MICROSECONDS
job() {
	echo "$*" >/proc/waits
}
export -f job

# measure [OPTION]... SCRIPT: writes the recording to r.json, and the module's own figures to own.json.
measure() {
	measured=("$@")
	job reset || return
	lprobe contention --json "${@:1:$#-1}" -- bash -c "${*: -1}" >r.json || return
	printf '%s\n' "$(</proc/waits)" >own.json
}

# holds FILTER...: each is true of r.json. They can use $own, strict.jq and the functions below.
# as_timed is within 10%, but for the spinlock waits within a wait, which lprobe takes out of it and
# the module does not. They are long when the host deschedules an emulated CPU.
holds() {
	# shellcheck disable=SC2016 # jq's variables
	local program='$own[0] as $own |
		([.locks[] | select(.type == "spinlock").wait_ns] | add // 0) as $spinning |
		def as_timed($truth): $truth > 0 and . <= 1.1 * $truth and . + $spinning >= 0.9 * $truth;
		def probe($name): [.probes[] | select(.event == "lprobe/" + $name)][0] // error("no probe is named \($name)");
		def top(key): group_by(key) | max_by(map(.wait_ns) | add) | .[0] | key;
		def judge($text; filter): (try [filter] catch ["error: \(.)"]) |
			if unique == [true] then true else { not_true: $text, gave: . } end;
		empty' filter index=0 texts=()

	for filter; do
		program+=", judge(\$filter$((++index)); $filter)"
		texts+=(--arg "filter$index" "${filter//[$'\n\t']/ }")
	done
	[ -e own.json ] || echo '{}' >own.json
	json_is_true r.json --slurpfile own own.json "${texts[@]}" "$program" && return
	jq -c 'del(.. | (.histogram, .stack, .object, .max_ns)?) | .total, .losses, .stuck[]?, .probes[], (.locks[:8][] |
		{name, type, waits, wait_ns, callers: .callers[:3], holders: .holders[:6]})' r.json | cut -c-1500
	jq -c 'with_entries(select(.value.calls > 0))' own.json
	return 1
}

# times_hold FILTER...: `holds` for times and for rankings by time, never for counts or names. It
# repeats the last `measure` up to twice, since a host that stops an emulated CPU can upset any one run.
times_hold() {
	local attempt

	[ -n "${measured+set}" ] || fail "times_hold needs a measure before it" || return
	for attempt in 1 2; do
		holds "$@" && return
		echo "measuring again, after attempt $attempt"
		measure "${measured[@]}" || return
	done
	holds "$@"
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
