#!/usr/bin/env bats
# modules: holds
# kernels: k510 k612

load holds

JOBS=('mutex 8 20000 3' 'writer 8 20000 3' 'rtmutex 8 20000 3' 'irqsave 10 10000 2')

setup_file() {
	load_module holds
	export RUN=$BATS_FILE_TMPDIR/run.json
	measure_jobs "$RUN" --source kprobe -- "${JOBS[@]}" 'crowd 1 0'
}

# kernels: k510 k61 k612 k73
@test "the slow paths of every type of lock are found" {
	check "$RUN" '.source == "kprobe" and
		["spinlock", "rwlock", "mutex", "rwsem", "rtmutex"] - .types == []'
	assert_equal "$(<"$TRACEFS/kprobe_events")" ""
}

# kernels: k510 k61 k612 k73
@test "sleeping locks get their names, callers, holders and the module's own wait time" {
	check "$RUN" '. as $run | all(["mutex", "mutex"], ["writer", "rwsem"], ["rtmutex", "rtmutex"];
		. as [$job, $type] | $run | lock("held_\($type)") |
		.type == $type and .callers[0].function == "job_\($job)" and .holders[0].comm == $job and
		(.wait_ns | near(15; $run.own[$job].wait_ns)))'
}

@test "a spinlock's first waiter is seen" {
	check "$RUN" 'lock("held_spinlock") | .type == "spinlock" and .callers[0].function == "job_irqsave"'
}

@test "200 sleepers are 200 waits" {
	check "$RUN" 'lock("crowd_mutex").waits == 200'
}

# Each run has its own waiting, so the two sources watch the same one.
# kernels: k612
@test "both sources give the same totals for sleeping locks" {
	# shellcheck disable=SC2016
	lprobe contention --source tracepoint -o tracepoint.json -- \
		lprobe contention --source kprobe -o kprobe.json -- \
		sh -c 'for job; do echo "$job" >/proc/holds; done' sh "${JOBS[@]}" >/dev/null
	jq -s '{locks: .[0].locks, other: .[1], probes: []}' kprobe.json tracepoint.json >both.json
	check both.json '. as $run | all("held_mutex", "held_rwsem", "held_rtmutex"; . as $name |
		$run | lock($name).wait_ns | near(15; $run.other | lock($name).wait_ns))'
}

# kernels: k510
@test "without tracepoints it is the default, also without debug files and beside another run" {
	hide_debug_files
	lprobe contention -o outer.json -- lprobe contention -o inner.json -- \
		sh -c 'echo mutex 8 5000 3 >/proc/holds' >/dev/null
	jq -s '{locks: .[0].locks, source: .[0].source, other: .[1], probes: []}' inner.json outer.json >both.json
	check both.json '.source == "kprobe" and lock("held_mutex").waits > 0 and
		lock("held_mutex").waits == (.other | lock("held_mutex").waits)'
	run -1 lprobe contention --source tracepoint --duration 1
	assert_contains "$output" "no lock contention tracepoints"
}
