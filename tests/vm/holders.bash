# shellcheck shell=bash
# For the tests that measure tests/fixtures/holding.c, whose head describes its words.
# shellcheck disable=SC2016 # jq's variables

# shellcheck source=tests/vm/waits.bash
. "${BASH_SOURCE[0]%/*}/waits.bash"

ASKED='([.locks[] | select(.type != "spinlock" and any(.tasks[]; .comm == "asker"))][0] // error("asker waited for no lock"))'
STUCK='([.stuck[] | select(.comm == "asker")][0] // error("asker is not stuck"))'

# measure [OPTION]... SCRIPT: writes the recording to r.json, and what the script prints to own.json.
measure() {
	measured=("$@")
	lprobe contention --json "${@:1:$#-1}" -- bash -c "${*: -1} >own.json" >r.json
}

# keeper_is_cause TYPE STATE FUNCTION: of the lock that `asker` waited for, with most of its wait.
keeper_is_cause() {
	holds "$ASKED.type == \"$1\"" "none($ASKED.causes[], $ASKED.holders[]; .comm == \"visitor\")" &&
		times_hold "$ASKED | .holders[0].comm == \"keeper\"" \
			"$ASKED | .causes[0].comm == \"keeper\" and .causes[0].state == \"$2\"" \
			"$ASKED | 2 * .causes[0].wait_ns > .wait_ns" \
			"[.frames[$ASKED.causes[0].stack[]].function] | contains([\"$3\", \"keep_lock\"])"
}

asker_is_blocked() {
	local fields

	read -ra fields <"/proc/$1/stat"
	[[ ${fields[1]} == '(asker)' && ${fields[2]} == D ]]
}

# stall LOCK [WORD]...: `keeper` takes it for good, and `asker` comes to wait. Sets $stalled.
stall() {
	holding "$1" 0 1 "${@:2}" &
	stalled=$!
	wait_until 60 asker_is_blocked "$stalled"
}

end_stall() {
	kill -9 "$stalled"
	wait "$stalled" || true
}

# report [OPTION]...: measures for a while, into r.json. The leak checker cannot stop a thread that
# was abandoned, and would itself hang.
report() {
	ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0 timeout -s KILL 120 \
		lprobe contention --json --duration 1 "$@" >r.json
}

# keeper_is_stuck_cause FUNCTION
keeper_is_stuck_cause() {
	holds "$STUCK.cause | .comm == \"keeper\" and .state == \"sleeping\"" \
		"any(.frames[$STUCK.cause.stack[]]; .function == \"$1\")"
}
