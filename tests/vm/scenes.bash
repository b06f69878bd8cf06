# shellcheck shell=bash
# For the tests that measure tests/scenes/, where the head of each script has the whole truth.

# shellcheck source=tests/vm/waits.bash
. "${BASH_SOURCE[0]%/*}/waits.bash"

# measure [OPTION]... SCENE: writes the recording to r.json, and the actors' own figures to own.json.
measure() {
	measured=("$@")
	# shellcheck disable=SC2016 # for the inner shell
	lprobe contention --json "${@:1:$#-1}" -- sh -c '"$0" 2>actors' "$PROJECT/tests/scenes/${*: -1}" >r.json || return
	grep '^{' actors | jq -s 'group_by(.comm) | map({ key: .[0].comm, value: {
		pids: map(.pid), calls: map(.calls) | add, ns: map(.call_ns) | add, life_ns: map(.life_ns) | max,
		max_ns: map(.max_ns) | max } }) | from_entries' >own.json
}

# first_wait NAME WHAT NANOSECONDS: of the rows that sleep, this is the first. It guards what matches
# WHAT, unless that is empty, and has within 15% of this time. Open waits count, as for the actors.
first_wait() {
	holds "has_lock(\"$1\")" "\"$2\" == \"\" or (lock(\"$1\").instances[0].what | test(\"$2\"))" &&
		times_hold "[.locks[] | select(.type | IN(\"spinlock\", \"rwlock\") | not)][0].name == \"$1\"" \
			"($3) as \$truth | lock(\"$1\").wait_ns | near(15; \$truth)"
}

# first_cause NAME COMM STATE FUNCTION [FILTER]...: the lock's first cause is a task whose name matches
# COMM, in this state, with the function in its stack and most of the wait; the filters hold for it.
# On 5.10 and PREEMPT_RT it may be unknown instead.
first_cause() {
	local cause="lock(\"$1\").causes[0]" excuse=false filters=() filter

	[[ $KERNEL != k510 && $KERNEL != krt ]] || excuse="$cause.state == \"unknown\""
	for filter in ".comm | test(\"^($2)\$\")" ".state == \"$3\"" "${@:5}"; do
		filters+=("$excuse or ($cause | $filter)")
	done
	holds "all(.locks[]; .wait_ns == (.causes | map(.wait_ns) | add))" &&
		times_hold "${filters[@]}" "$excuse or 2 * $cause.wait_ns > lock(\"$1\").wait_ns" \
			"$excuse or any(.frames[$cause.stack[]].function; test(\"^($4)\$\"))"
}
