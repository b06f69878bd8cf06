#!/usr/bin/env bats
# modules: causes
# kernels: k61 k612 k73
# The sampler's accuracy and cost. A number in build/crowd-seconds shortens the test of deadlocks.

load ../causes

CROWD_SECONDS=$(cat "$BUILD/crowd-seconds" 2>/dev/null || echo 600)
# shellcheck disable=SC2034 # the harness reads it
BATS_TEST_TIMEOUT=$((CROWD_SECONDS + 400))

setup_file() {
	load_module causes
}

# The time that the tasks of a cgroup have spent in state D, in nanoseconds.
blocked_ns() {
	local tid files=()

	while read -r tid; do files+=("/proc/$tid/sched"); done <"$1/cgroup.threads"
	awk '/sum_block_runtime/ { ms += $NF } END { printf "%.0f\n", ms * 1e6 }' "${files[@]}"
}

@test "a holder's running, sleeping and I/O get their shares, for holds of 200 µs" {
	assert_shares 6000 200
}

# kernels: k612
@test "heavy contention in a fixed order of locks is no deadlock" {
	assert_crowd_has_no_deadlock "$CROWD_SECONDS"
}

# kernels: k612
@test "with 10,000 threads, measuring stays within its budget" {
	DINERS_PATIENCE=300 start_diners idle 10000
	measure 'play blocker block 7000'
	stop_diners
	holds '.total.other_wait_ns >= 0'
	times_hold '.cost.share <= 0.01'
}
