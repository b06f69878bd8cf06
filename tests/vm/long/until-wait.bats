#!/usr/bin/env bats
# modules: waits
# kernels: k612 k73
# shellcheck disable=SC2016 # jq's variables

load ../waits

@test "--until-wait forgets all but the last seconds, and has the whole of the wait that ends it" {
	load_module waits
	hide_debug_files
	export -f is_asleep_in
	measure --until-wait 8s --type mutex 'job inner 2 20 1000
		until ((SECONDS > 45)); do job mutex 2 20 1000; sleep 0.5; done
		job keep 1 1 0 & until is_asleep_in keep job_keep; do sleep 0.1; done
		job stuck 1 1 0 & until is_asleep_in stuck job_stuck; do sleep 0.1; done
		sleep 8; job release; exec sleep 100'
	holds '.worst[0] | .lock == "stuck_mutex" and .cause.comm == "keep" and .start_ns >= 10e9' \
		'.worst[0].wait_ns | as_timed($own.stuck.wait_ns)' \
		'.worst[0].start_ns < 40e9 and all(.tasks[]; .comm != "inner")' \
		'lock("plain_mutex").waits > 0 and all(.locks[]; (.timeline | add) == .wait_ns)' \
		'.timeline_step_ns as $step | lock("stuck_mutex").timeline | max < 1.01 * $step'
}
