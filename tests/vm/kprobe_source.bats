#!/usr/bin/env bats
# modules: holds
# kernels: k510 k61 k73

load holds

JOBS=('mutex 8 20000 3' 'writer 8 20000 3' 'rtmutex 8 20000 3' 'irqsave 30 25000 2')

setup_file() {
	load_module holds
	export RUN=$BATS_FILE_TMPDIR/run.json
	measure_jobs "$RUN" --source kprobe -- "${JOBS[@]}" 'crowd 1 0'
}

@test "the slow paths of every type of lock are found" {
	check "$RUN" '.source == "kprobe" and
		[unless_arm64("spinlock"), "rwlock", "mutex", "rwsem", "rtmutex"] - .types == [] and
		(any(.types[]; . == "spinlock") or any(.not_seen[]; startswith("spinlock waits")))'
	assert_equal "$(<"$TRACEFS/kprobe_events")" ""
}

@test "sleeping locks get their names, callers, holders and the module's own wait time" {
	check "$RUN" '. as $run | all(["mutex", "mutex"], ["writer", "rwsem"], ["rtmutex", "rtmutex"];
		. as [$job, $type] | $run | lock("held_\($type)") |
		.type == $type and .callers[0].function == "job_\($job)" and .holders[0].comm == $job)'
	check_times "$RUN" '. as $run | all(["mutex", "mutex"], ["writer", "rwsem"], ["rtmutex", "rtmutex"];
		. as [$job, $type] | $run | lock("held_\($type)").wait_ns | near(15; $run.own[$job].wait_ns))' \
		--source kprobe -- "${JOBS[@]}"
}

# kernels: k510 k73
@test "a spinlock's first waiter is seen" {
	check "$RUN" 'lock("held_spinlock") | .type == "spinlock" and .callers[0].function == "job_irqsave"'
}

# kernels: k73
@test "200 sleepers are 200 waits" {
	check "$RUN" 'lock("crowd_mutex").waits == 200'
}
