# shellcheck shell=bash
# What the tests of futex waits share. Their fixtures add what they have waited to the file `accounts`.

USER=$BUILD/fixtures/user
export PANTRY=$PROJECT/tests/fixtures/user/pantry.py

measure_programs() {
	lprobe contention --user --type pthread-mutex,pthread-rwlock,futex,monitor,gil -o recording "$@" >report
}

# shows CONDITION: of the recording, with the functions of futexes.jq.
shows() {
	assert_json recording --slurpfile said accounts "$(<"$PROJECT/tests/vm/futexes.jq") $1"
}

# waiting_line FILE TEXT: the number of the line with that text that is marked as waiting.
waiting_line() {
	grep -n "$2.* waits$" "$PROJECT/tests/fixtures/user/$1" | cut -d: -f1
}

# shows_python: of runs of pantry.py in each of its modes.
shows_python() {
	shows "lock_in(\"^stock$\") | (.wait_ns | near(20; said(\"python\"; \"lock\"))) and
		.callers[0].line == $(waiting_line pantry.py 'with shelf') and .holders[0].function == \"stock\""
	shows "lock_in(\"^restock$\") | (.wait_ns | near(20; said(\"python\"; \"rlock\"))) and
		.callers[0].line == $(waiting_line pantry.py cellar.acquire)"
	shows '($said[] | select(.mode == "gil")) as $own |
		[.locks[] | select(.type == "gil").callers[] | select(.function == "grind").wait_ns] | add |
		. > 0.9 * ($own.wait_ns - $own.runnable_ns) and . < 1.1 * $own.wait_ns and . > $own.wait_ns / 2'
	shows '[.locks[] | select(.type == "futex").callers[] | select(.file // "" | endswith(".py")).function] |
		unique == ["restock", "stock"]'
}
