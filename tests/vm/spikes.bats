#!/usr/bin/env bats
# modules: waits
# kernels: k612 (k510 k61 k73 krt)
# shellcheck disable=SC2016 # jq's variables, and the measured shell's
# The worst single waits, each lock's timeline, and --until-wait.

load waits

setup_file() {
	load_module waits
	hide_debug_files
}

setup() {
	export -f is_asleep_in
	job reset
	job keep 1 1 0 &
	wait_until 20 is_asleep_in keep job_keep
}

teardown() {
	job release
	wait
}

@test "one long wait among many short ones is kept whole, and a crowd's waiting is spread over its time" {
	measure 'job mutex 4 100 200
		job stuck_reader 1 1 0 &
		until is_asleep_in stuck_reader job_stuck_reader; do sleep 0.1; done
		sleep 1; job stuck 60 1 0 & sleep 4; job release; wait; sleep 0.5'
	holds '.worst | length == 16 and (map(.wait_ns) | . == (sort | reverse))' \
		'.worst[0] | .comm == "stuck_reader" and .lock == "stuck_rwsem" and .cause.comm == "keep"' \
		'.worst[0].wait_ns | as_timed($own.stuck_reader.wait_ns)' \
		'.frames[.worst[0].stack[0]].function == "job_stuck_reader"' \
		'.worst[1].wait_ns == lock("stuck_mutex").max_ns' \
		'.worst[1].start_ns - .worst[0].start_ns > 1e9' \
		'.duration_ns - .worst[0].start_ns - .worst[0].wait_ns > 0.5e9' \
		'all(.locks[]; (.timeline | add) == .wait_ns)' \
		'.timeline_step_ns as $step | lock("stuck_rwsem").timeline | max <= $step + 1' \
		'.timeline_step_ns as $step | lock("stuck_mutex").timeline | max < 1.3 * 60 * $step'
}

# kernels: k612 (k510 k73)
@test "--until-wait ends for a wait that never does, but not for one that is filtered out" {
	local waiter='job stuck 1 1 0 &>/dev/null & exec sleep'

	run -0 lprobe contention --until-wait 500ms -o r.json -- bash -c "$waiter 100" 3>&-
	assert_contains "$output" "A wait passed 500 ms"
	holds '.duration_ns < 60e9' 'any(.stuck[]; .lock == "stuck_mutex" and .wait_ns >= 500e6)'
	run -0 lprobe contention --until-wait 500ms --lock plain_mutex -- bash -c "$waiter 3" 3>&-
	assert_contains "$output" "No wait passed 500 ms"
}
