#!/usr/bin/env bats
# modules: holds
# kernels: k612

load ../holds

setup_file() {
	load_module holds
	lprobe add -m "$KMOD/holds/holds.ko" --locks >/dev/null
}

@test "a site over --max-rate is detached, and the others go on" {
	# shellcheck disable=SC2016
	lprobe contention --json --max-rate 300 -- bash -c '
		while grep -q "job_busy+[^[]*\(\[OPT.*\)\?$" /sys/kernel/debug/kprobes/list; do
			echo busy 2000 0 >/proc/holds
			((SECONDS < 60)) || exit
		done
		echo mutex 7 1000 >/proc/holds' >fast.json
	check fast.json '.duration_ns < 6e10 and
		(site("job_busy") | .detached and (.note | contains("--max-rate is 300"))) and
		(site("job_mutex") | .calls == 7 and .hold_count == 7 and (.detached | not))'
	assert_lacks "$(<"$TRACEFS/kprobe_events")" lprobe_
}

@test "two sets on the same calls count them once" {
	lprobe add -m "$KMOD/holds/holds.ko" --locks job_mutex take_tail
	measure_jobs both.json -- 'mutex 7 1000' 'tail 7 1000'
	check both.json 'all(site("job_mutex", "take_tail");
		.calls == 7 and .hold_count == 7 and .missed == 0 and .note == null)'
	lprobe del job_mutex__locks take_tail__locks
}

@test "a set is listed, saved and deleted as one" {
	run -0 lprobe list
	assert_equal "${#lines[@]}" 2
	assert_matches "${lines[1]}" '^holds__locks +dormant'
	lprobe list --specs >saved
	cp "$TRACEFS/kprobe_events" before
	lprobe del holds__locks
	assert_equal "$(<"$TRACEFS/kprobe_events")" ""
	lprobe add --from saved
	diff before "$TRACEFS/kprobe_events"
	lprobe del holds__locks
}

@test "an inlined function gets only its own calls, and a kept lock its unlock elsewhere" {
	lprobe add -m "$KMOD/holds/holds.ko" --locks inlined_locker take_tail
	measure_jobs some.json -- 'inlined 4 1000' 'tail 4 1000'
	check some.json '([.probes[].function] | sort) == ["inlined_locker", "inlined_locker", "take_tail"]
		and all(.probes[]; .calls == 4 and .hold_count == 4)'
	lprobe del --all
}

# kernels: k510
@test "a module without a file is read from memory" {
	lprobe del --all
	hide_debug_files
	run -0 lprobe add -m holds --locks job_spin job_hidden
	assert_lacks "$output" Skipped
	measure_jobs bare.json -- 'spin 4 1000'
	check bare.json 'site("job_spin") | .calls == 4 and .hold_count == 4 and .lock == "held_spinlock"'
	lprobe del --all
}

@test "a module that leaves during the run keeps what was counted" {
	lprobe add -m holds --locks job_mutex
	lprobe contention --json -- sh -c 'echo mutex 3 1000 >/proc/holds; rmmod holds' >left.json
	check left.json 'site("job_mutex") | .calls == 3 and (.note | contains("holds was unloaded"))'
	lprobe contention --json --duration 100ms >stale.json
	assert_contains "$(<stale.json)" "not counted: holds is not loaded"
}
