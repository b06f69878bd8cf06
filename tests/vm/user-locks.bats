#!/usr/bin/env bats
# kernels: k61 (k73)
# shellcheck disable=SC2154 # start_waiting sets it

load user

# One run serves most tests, and user-locks.jq has their conditions. All but the stuck program
# have ended by the time of the report.
setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	hide_debug_files
	lprobe add -x "$USER/fight" deposit
	lprobe contention --user --type rwsem,pthread-mutex,pthread-rwlock,futex -o recording -- sh -c "
		$USER/fight stuck >/dev/null 2>&1 & echo \$! >stuck
		$USER/fight global heap rwlock timed inheriting alone malloc leaving >fight
		$USER/guards; $USER/crab fight; $USER/fight-bare global; load mmap 1 4" >/dev/null
	kill "$(<stuck)"
	remove_uprobes
	jq -r -L "$STRICT_JQ_DIRECTORY" --slurpfile fight fight --argjson stuck "$(<stuck)" --argjson line \
		"$(sed -n '/TIMED.pthread_mutex_lock(&cache/=' "$PROJECT/tests/fixtures/user/fight.c")" \
		-f "$BATS_TEST_DIRNAME/user-locks.jq" recording >verdicts
}

holds() {
	assert_contains "$(grep "^$1 " "$BATS_FILE_TMPDIR/verdicts")" "$1 true "
}

# kernels: k61 karm (k73)
@test "a global mutex is named to the member, with its caller, its holders and the time it took" {
	holds global
}

@test "idle waits and uncontended locks are absent" {
	holds idle
}

@test "a heap lock is named by its caller's types, and its waits are beneath a uprobe's scope" {
	holds heap
}

@test "rwlocks, timed and priority-inheriting mutexes are told apart" {
	holds kinds
}

@test "malloc's lock is charged to the function that allocates" {
	holds malloc
}

@test "a wait with only the C library on its stack has the library as its caller" {
	holds library
}

@test "C++ locks have their source names, and their wrappers are not callers" {
	holds c++
}

@test "so have Rust's" {
	skip_on_arm64 "there is no compiler for the Rust program here"
	holds rust
}

@test "a static program with frame pointers and no debug data has its symbol and its caller" {
	holds static
}

@test "a thread that is stuck on a mutex is shown with the owner that the mutex records" {
	holds stuck
}

@test "kernel locks are in the same report" {
	holds kernel
}

# kernels: (k73)
@test "while a third thread idles on a condition, the mutex that two fight over is first" {
	start_waiting "$USER/fight" wait global
	lprobe contention --user --pid "$waiting" --type pthread-mutex,pthread-rwlock,futex --json -- \
		sh -c 'echo >&7; cat <&8' >recording 2>/dev/null
	# shellcheck disable=SC2016 # jq's variables
	assert_json recording --argjson pid "$waiting" '(.locks[0] | .name == "cache.shards[3].lock" and
		.callers[0].function == "update_shard" and .holders[0].function == "update_shard" and
		.holders[0].pid == $pid) and ([.locks[].name] | index("idle_lock") == null)'
}
