# shellcheck shell=bash
# For the tests of the sampler. The heads of tests/kmod/causes and fixtures/diners.c have their jobs.

# shellcheck source=tests/vm/waits.bash
. "${BASH_SOURCE[0]%/*}/waits.bash"

# play COMM JOB...: runs a job of the module, in a process of that name.
play() (
	echo -n "$1" >/proc/self/comm
	echo "${*:2}" >/proc/causes
)
export -f play

# As that of waits.bash, for this module.
measure() {
	measured=("$@")
	echo reset >/proc/causes || return
	lprobe contention --json "${@:1:$#-1}" -- bash -c "${*: -1}" >r.json || return
	printf '%s\n' "$(</proc/causes)" >own.json
}

# start_diners MODE...: sets $diners to its pid.
start_diners() {
	diners "$@" >ready &
	diners=$!
	wait_until "${DINERS_PATIENCE:-30}" test -s ready
}

stop_diners() {
	kill "$diners"
	wait "$diners" || true
	rm ready
}

# Filters for `holds`. One that uses `has FUNCTION` starts with $FRAMES.
# shellcheck disable=SC2016 # jq's variable
FRAMES='.frames as $frames |'
ADDS_UP='all(.locks[]; (.causes | map(.wait_ns) | add) == .wait_ns)'
has() {
	echo "any(.stack[]; \$frames[.].function == \"$1\")"
}

# assert_shares MILLISECONDS HOLD_MICROSECONDS
assert_shares() {
	local state filters=()

	measure "play holder share $1 $2 & play queuer queue $1 & play queuer queue $1; wait"
	holds "$ADDS_UP" '.deadlocks == []'
	for state in running:hold_running sleeping:hold_sleeping io:hold_in_io; do
		filters+=("$FRAMES [lock(\"shared_mutex\").causes[] | select(.comm == \"holder\")] |
			map(select(.state == \"${state%:*}\")) as \$those |
			(\$those[0] | $(has "${state#*:}")) and
			((\$those | map(.wait_ns) | add) / (map(.wait_ns) | add) -
			 \$own.waited.${state%:*} / (\$own.waited | add) | fabs < 0.1)")
	done
	times_hold "${filters[@]}" 'lock("shared_mutex") |
		([.causes[] | select(.comm == "holder").wait_ns] | add) > 0.6 * .wait_ns'
}

# assert_crowd_has_no_deadlock SECONDS
assert_crowd_has_no_deadlock() {
	start_diners crowd 8
	measure --user --budget 0 "for _ in {1..8}; do play crowd crowd $(($1 * 1000)) & done; wait"
	stop_diners
	holds '.deadlocks == []' "$ADDS_UP" \
		'lock("crowd_mutexes[*]") | any(.causes[]; .through | length > 0)' \
		'lock("plate_locks[*]") | any(.causes[]; .through | length > 0)'
}

pid_of() {
	local task comm

	for task in /proc/[0-9]*; do
		{ read -r comm <"$task/comm"; } 2>/dev/null || continue
		[ "$comm" != "$1" ] || echo "${task#/proc/}"
	done
}

# is_queued COMM: it has passed the start of `link`, and is blocked on its second mutex.
is_queued() {
	local pid

	pid=$(pid_of "$1")
	[[ $pid && $(<"/proc/$pid/stat") == *") D "* && $(<"/proc/$pid/stack") == *" link+"* ]]
}
export -f pid_of is_queued
