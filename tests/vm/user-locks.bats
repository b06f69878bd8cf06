#!/usr/bin/env bats
# kernels: k61 k73

load user

# One run serves most tests. Each program has ended by the time that it is reported on.
setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	hide_debug_files
	lprobe add -x "$USER/fight" deposit
	lprobe contention --user --type rwsem,pthread-mutex,pthread-rwlock,futex -o recording -- sh -c "
		$USER/fight global heap rwlock timed inheriting alone malloc >fight &
		$USER/guards & $USER/crab fight & $USER/fight-bare global >bare; wait
		$USER/fight stuck >/dev/null 2>&1 & echo \$! >stuck; load mmap 1 4" >/dev/null
	kill "$(<stuck)"
	remove_uprobes
	jq --slurpfile fight fight --slurpfile bare bare \
		'. + { fight: $fight[0], bare: $bare[0], row: (.locks | map({ (.name): . }) | add) }' \
		recording >result
}

holds() {
	assert_json "$BATS_FILE_TMPDIR/result" "$@"
}

line_of() {
	sed -n "/$1/=" "$PROJECT/tests/fixtures/user/$2"
}

@test "a global mutex is named to the member, with its caller, its holders and the time it took" {
	# shellcheck disable=SC2016 # jq's variables
	holds --argjson line "$(line_of 'TIMED.pthread_mutex_lock(&cache' fight.c)" '
		.fight as $fight | .row["cache.shards[3].lock"] |
		.type == "pthread-mutex" and .named_by == "symbol" and
		(.callers | all(.function == "update_shard" and .line == $line)) and
		(.holders | map(select(.comm)) | length > 0 and
			all(.pid == $fight.pid and (.comm == "left" or .comm == "right")) and
			.[0].function == "update_shard") and
		.wait_ns > $fight.global / 4 and .wait_ns <= $fight.global'
}

@test "while a third thread idles on a condition, the mutex that two fight over is first" {
	start_waiting "$USER/fight" wait global
	lprobe contention --user --pid "$waiting" --type pthread-mutex,pthread-rwlock,futex --json -- \
		sh -c 'echo >&7; cat <&8' >recording 2>/dev/null
	# shellcheck disable=SC2016 # jq's variables
	assert_json recording --argjson pid "$waiting" '(.locks[0] | .name == "cache.shards[3].lock" and
		.callers[0].function == "update_shard" and .holders[0].function == "update_shard" and
		.holders[0].pid == $pid) and ([.locks[].name] | index("idle_lock") == null)'
}

@test "idle waits and uncontended locks are absent" {
	holds '[.locks[] | select(.type | test("pthread|futex")) | .name, .callers[].function] |
		length > 0 and all(test("idle|fighter|main$|alone|BELL|QUIET|shards.[01]") | not)'
}

@test "a heap lock is named by its caller's types, and its waits are beneath a uprobe's scope" {
	holds '.row["account.guard"] as $lock | $lock.named_by == "site" and
		$lock.callers[0].function == "deposit" and
		(.probes[0] | .calls == 30 and .wait_ns >= $lock.wait_ns and .time_ns > .wait_ns)'
}

@test "rwlocks, timed and priority-inheriting mutexes are told apart" {
	holds '.row | [.catalog_lock, .timed_lock, .inheriting_lock] | map([.type, .callers[0].function]) ==
		[["pthread-rwlock", "rwlock"], ["pthread-mutex", "timed"], ["pthread-mutex", "inheriting"]]'
}

@test "malloc's lock is charged to the function that allocates" {
	holds '.row["lock in malloc"].callers[0].function == "allocating"'
}

@test "C++ and Rust locks have their source names, and their wrappers are not callers" {
	holds '.row | [.["Stock.mutex"], .["shop::prices"], .["crab::LEDGER"]] | map(.callers[0].function) ==
		["shop::Stock::take", "shop::reprice", "crab::book"]'
}

@test "a static program with frame pointers and no debug data has its symbol and its caller" {
	holds '.row["cache+0xa0"].callers | all(.function == "update_shard")'
}

@test "a thread that is stuck on a mutex is shown with the owner that the mutex records" {
	# shellcheck disable=SC2016 # jq's variables
	holds --argjson pid "$(<"$BATS_FILE_TMPDIR/stuck")" \
		'[.stuck[] | select(.lock == "forgotten_lock") | .holder.tid] == [$pid, $pid]'
}

@test "kernel locks are in the same report" {
	holds '.row["mm_struct.mmap_lock"].waits > 0'
}
