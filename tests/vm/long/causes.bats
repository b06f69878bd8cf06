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

# stress STRESSOR...: runs them on a slow disk. own.json gets the time that they spent in state D, as
# the scheduler's statistics have it.
stress() {
	local event=$TRACEFS/events/sched/sched_stat_blocked
	local trigger='hist:keys=common_cpu:vals=delay if comm ~ "stress-ng*"'

	echo 1 >/proc/sys/kernel/sched_schedstats
	echo "$trigger" >"$event/trigger"
	lprobe contention --json -- bash -c ". '$PROJECT/tests/scenes/stage'; exec 8>&-
		on_disk /srv/stress; slow_down 50 50
		stress-ng -q --temp-path /srv/stress -t 20 $*" >r.json
	awk '/delay: / { ns += $NF } END { printf "{\"blocked\": {\"ns\": %.0f}}\n", ns }' "$event/hist" >own.json
	echo "!$trigger" >"$event/trigger"
	echo 0 >/proc/sys/kernel/sched_schedstats
}

# kernels: k612
@test "heavy contention in a fixed order of locks is no deadlock" {
	assert_crowd_has_no_deadlock "$CROWD_SECONDS"
}

# kernels: k612
@test "with 10,000 threads, measuring stays within its budget" {
	hide_debug_files
	DINERS_PATIENCE=300 start_diners idle 10000
	measure 'play blocker block 20000'
	stop_diners
	holds '.total.other_wait_ns >= 0'
	times_hold '.cost.share <= 0.01'
}

# A lock's wait goes on until its task has a CPU again, and state D does not: so few tasks run.
# kernels: k61
@test "lock rows and other waits together are the time in state D" {
	stress --hdd 2 --hdd-bytes 2M --hdd-opts sync --sync-file 1 --sync-file-bytes 1M --dir 1 \
		--dir-dirs 64 --mmap 1 --mmap-bytes 1M --mmap-file --msync 1 --msync-bytes 1M --sock 1
	# shellcheck disable=SC2016 # jq's variable
	holds 'def stressed: select(.comm // "" | startswith("stress-ng"));
		([.other_waits[] | stressed | select(.kind != "futex").wait_ns] +
		 [.locks[] | select(.type != "file-lock").tasks[] | stressed | .wait_ns - .spin_ns] |
		 add) / $own.blocked.ns | . >= 0.9 and . <= 1.1'
}
