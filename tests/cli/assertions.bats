#!/usr/bin/env bats
# The tests' own helpers fail when they should.
# shellcheck disable=SC2016 # jq's variables

load common
load ../vm/waits
load ../vm/holds
load ../vm/naming

RECORDING='{"total": {"waits": 3}, "losses": [], "locks": [{"name": "a", "waits": 3, "wait_ns": 100}],
	"probes": [{"event": "lprobe/f", "function": "f", "calls": 2}]}'

# judged STATUS FILTER: each of the three helpers gives this status for r.json.
judged() {
	run "-$1" assert_json r.json "$2"
	run "-$1" check r.json "$2"
	run "-$1" holds true "$2" true
}

@test "true filters pass" {
	echo "$RECORDING" >r.json
	judged 0 'lock("a") | .waits == 3, .waits < 4, .waits <= 3, .waits > 2, .waits >= 3, .waits != 4, .name < "b"'
	judged 0 'lock("a") | .waits < 3, .waits <= 2, .waits > 3, .waits >= 4, .waits != 3, .gone != null | not'
	judged 0 'all(.locks[]; .wait_ns | near(10; 109)) and none(.losses[]; true) and (has_lock("b") | not)'
}

@test "a filter fails that is false, mistyped, in error, without a result or not a truth value" {
	echo "$RECORDING" >r.json
	for filter in '.total.waits == 4' '.total.waits === 3' '.gone[] | true' empty 'false, true' \
		'true, error("late")' .total.waits 'all(1, 2; . == 1)' 'none(1, 2; . == 2)' '100 | near(10; 112)'; do
		judged 1 "$filter"
	done
}

@test "what is missing is not below a number, and is not all true" {
	echo "$RECORDING" >r.json
	for filter in '.gone < 1' '.gone <= 1' '1 > .gone' '1 >= .gone' '.gone != 0' '.gone <= .lost' '"0" > 1' \
		'lock("b").note == null' 'all(.losses[]; false)' '.losses | all(false)' '.losses | all' \
		'all(.locks[]; empty)'; do
		judged 1 "$filter"
	done
	run -1 holds 'probe("g").note == null'
	run -1 check r.json 'site("g").note == null'
}

@test "a file fails that is missing, empty, blank, cut short or wrong in an early value" {
	judged 1 true
	for text in '' $'\n' "$RECORDING {" "1 $RECORDING"; do
		printf %s "$text" >r.json
		judged 1 '.total.waits == 3'
	done
	: >r.json
	run -1 assert_json r.json -s 'length == 0'
}

@test "only the helpers for times measure again" {
	measure() { echo "$RECORDING" >r.json; }
	measure_jobs() { echo "$RECORDING" >"$1"; }
	# shellcheck disable=SC2034 # times_hold reads it
	measured=(true)
	echo "${RECORDING//100/500}" >r.json
	judged 1 'lock("a").wait_ns == 100'
	check_times r.json 'lock("a").wait_ns == 100' --
	times_hold 'lock("a").wait_ns == 100'
	run -1 check_times r.json 'lock("a").wait_ns == 7' --
	run -1 times_hold 'lock("a").wait_ns == 7'
}

@test "an empty pattern or number matches nothing" {
	run -1 assert_contains text ''
	run -1 assert_matches text ''
	run -1 assert_same '' ''
	run -1 assert_lacks text ''
	run -1 assert_within 10 '' ''
	run -1 assert_within 10 null 0
	run -1 assert_within 10 111 100
	assert_within 10 90 100
}

@test "a workload needs an answer in the key, and its own functions must have that lock" {
	# verdict WORKLOAD [FUNCTION=LOCK]...
	verdict() {
		jq -n '{locks: [$ARGS.positional[] | split("=") | {name: .[1], named_by: "slab", callers: [{function: .[0]}]}]}' \
			--args "${@:2}" >r.json
		judge_workload "$1" r.json
	}
	assert_equal "$(verdict mmap __vm_munmap=runqueues.__lock vm_mmap_pgoff=mm_struct.mmap_lock)" "right 2"
	assert_matches "$(verdict fork vm_mmap_pgoff=mm_struct.mmap_lock)" ^unseen
	assert_matches "$(verdict fork dup_mmap=dup_mmap_sem)" ^unseen
	assert_matches "$(verdict mmap vm_mmap_pgoff=mm_struct.mmap_lock __vm_munmap=inode.i_rwsem)" ^wrong
	run ! verdict unknown vm_mmap_pgoff=mm_struct.mmap_lock
	assert_contains "$output" "no answer for unknown"
}
