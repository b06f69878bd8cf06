#!/usr/bin/env bats
# modules: holds
# kernels: k510 k61 k612 k73

load holds

setup_file() {
	load_module holds
	export RUN=$BATS_FILE_TMPDIR/run.json
	lprobe add -m "$KMOD/holds/holds.ko" --locks >/dev/null
	# Holds are long, since an emulated CPU can stop for milliseconds between any two clocks.
	measure_jobs "$RUN" -- 'mutex 10 25000 3' 'reader 30 25000 2' 'writer 15 25000 2' \
		'irqsave 15 25000 2' 'rtmutex 5 2000 2' 'crowd 1 0' \
		{spin,read_lock,write_lock,try,attempt,tail,hidden,sometimes,label,cold,inlined}' 10 1000'
}

@test "acquisitions are exact, and hold times within 10% of the module's own" {
	check "$RUN" '. as $run | all("mutex", "reader", "writer", "irqsave";
		$run.own[.] as $own | "job_\(.)" as $name | $run | site($name) |
		.calls == $own.acquisitions and .calls >= 30 and .hold_count == .calls and
		.missed == 0 and (.hold_ns | near(10; $own.hold_ns)) and
		.hold_p50_ns >= 2e7 and .hold_p99_ns >= .hold_p50_ns and .hold_max_ns >= 25e6)'
}

@test "a site counts who waited, and for as long as the module says" {
	check "$RUN" '(.own.mutex as $own | site("job_mutex") |
		.waits > 0 and .waits < .calls and (.wait_ns | near(15; $own.wait_ns))) and
		(site("job_reader").waits == 0 and site("job_cold").waits == 0)'
}

@test "200 tasks asleep on one mutex give 200 waits" {
	check "$RUN" '(site("join_crowd") | .calls == 200 and .waits == 200) and
		lock("crowd_mutex").waits == 200'
}

# kernels: k510 k612
@test "a site has its lock's name, its longest holder and the probes' cost" {
	check "$RUN" '(site("job_irqsave") | .lock == "held_spinlock" and .type == "spinlock" and
		.longest_holder.comm == "irqsave" and .cost_ns > 0 and .line > 0) and
		(site("take_tail").lock == "other_mutex")'
}

@test "a spinlock gets a holder" {
	check "$RUN" 'lock("held_spinlock").holders[0] |
		.function == "job_irqsave" and .comm == "irqsave"'
}

@test "a failed trylock and an interrupted wait are no acquisitions" {
	check "$RUN" 'all(site("try_once"), site("attempt_once"); .calls == 10 and .hold_count == 10)'
}

@test "tail calls, cold pieces, jump labels and inline unlocks are followed" {
	check "$RUN" '(all(site("take_tail", "job_cold", "job_spin", "job_read_lock", "job_write_lock",
		"job_rtmutex"); .calls == 10 and .hold_count == 10 and .hold_ns >= 1e7)) and
		(site("job_cold").place | contains(".cold")) and
		(site("take_labelled") | .calls == 20 and .hold_count == 20)'
}

# kernels: k510 k612
@test "a way that passes the lock call by counts nothing" {
	check "$RUN" 'site("job_sometimes") | .calls == 5 and .hold_count == 5'
}

# kernels: k510 k612
@test "a lock whose release is not seen has no hold time, and says so" {
	check "$RUN" 'site("job_hidden") | .calls == 10 and .hold_ns == null and
		(.note | contains("hold time unknown"))'
}

# kernels: k73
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

# kernels: k73
@test "two sets on the same calls count them once" {
	lprobe add -m "$KMOD/holds/holds.ko" --locks job_mutex take_tail
	measure_jobs both.json -- 'mutex 7 1000' 'tail 7 1000'
	check both.json 'all(site("job_mutex", "take_tail");
		.calls == 7 and .hold_count == 7 and .missed == 0 and .note == null)'
	lprobe del job_mutex__locks take_tail__locks
}

# kernels: k612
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

# kernels: k612
@test "an inlined function gets only its own calls, and a kept lock its unlock elsewhere" {
	lprobe add -m "$KMOD/holds/holds.ko" --locks inlined_locker take_tail
	measure_jobs some.json -- 'inlined 4 1000' 'tail 4 1000'
	check some.json '([.probes[].function] | sort) == ["inlined_locker", "inlined_locker", "take_tail"]
		and all(.probes[]; .calls == 4 and .hold_count == 4)'
	lprobe del --all
}

# kernels: k510 k73
@test "a module without a file is read from memory" {
	lprobe del --all
	hide_debug_files
	run -0 lprobe add -m holds --locks job_spin job_hidden
	assert_lacks "$output" Skipped
	measure_jobs bare.json -- 'spin 4 1000'
	check bare.json 'site("job_spin") | .calls == 4 and .hold_count == 4 and .lock == "held_spinlock"'
	lprobe del --all
}

# kernels: k612
@test "a module that leaves during the run keeps what was counted" {
	lprobe add -m holds --locks job_mutex
	lprobe contention --json -- sh -c 'echo mutex 3 1000 >/proc/holds; rmmod holds' >left.json
	check left.json 'site("job_mutex") | .calls == 3 and (.note | contains("holds was unloaded"))'
	lprobe contention --json --duration 100ms >stale.json
	assert_contains "$(<stale.json)" "not counted: holds is not loaded"
}
