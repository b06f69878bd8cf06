#!/usr/bin/env bats
# modules: holds
# kernels: k510 k61 k612 k73

load holds

# Holds are long, since an emulated CPU can stop for milliseconds between any two clocks.
TIMED=('mutex 10 25000 3' 'reader 15 25000 2' 'writer 15 25000 2' 'irqsave 15 25000 2')

setup_file() {
	load_module holds
	export RUN=$BATS_FILE_TMPDIR/run.json
	lprobe add -m "$KMOD/holds/holds.ko" --locks >/dev/null
	measure_jobs "$RUN" -- "${TIMED[@]}" 'rtmutex 5 2000 2' 'crowd 1 0' \
		{spin,read_lock,write_lock,try,attempt,tail,hidden,sometimes,label,cold,inlined}' 10 1000'
}

# kernels: k510 k61 k612 k73 karm (kclang)
@test "acquisitions are exact, and hold and wait times agree with the module's own" {
	check "$RUN" 'site("job_reader").waits == 0 and
		(. as $run | all("mutex", "reader", "writer", unless_arm64("irqsave");
		$run.own[.] as $own | "job_\(.)" as $name | $run | site($name) |
		.calls == $own.acquisitions and .calls == 30 and .hold_count == .calls and .missed == 0))'
	check_times "$RUN" '(.own.mutex as $own | site("job_mutex") |
		.waits > 0 and .waits < .calls and (.wait_ns | near(15; $own.wait_ns))) and
		(. as $run | all("mutex", "reader", "writer", unless_arm64("irqsave");
		$run.own[.] as $own | "job_\(.)" as $name | $run | site($name) | (.hold_ns | near(10; $own.hold_ns)) and
		.hold_p50_ns >= 2e7 and .hold_p99_ns >= .hold_p50_ns and .hold_max_ns >= 25e6))' \
		-- "${TIMED[@]}"
}

@test "200 tasks asleep on one mutex give 200 waits" {
	check "$RUN" '(site("join_crowd") | .calls == 200 and .waits == 200) and
		lock("crowd_mutex").waits == 200'
}

# kernels: k510 k612
@test "a site has its lock's name, its longest holder and the probes' cost" {
	skip_on_arm64 "no probe can time a spinlock's hold"
	check "$RUN" '(site("job_irqsave") | .lock == "held_spinlock" and .type == "spinlock" and
		.longest_holder.comm == "irqsave" and .cost_ns > 0 and .line > 0) and
		(site("take_tail").lock == "other_mutex")'
}

@test "a spinlock gets a holder" {
	skip_on_arm64 "no probe can time a spinlock's hold"
	check_times "$RUN" 'lock("held_spinlock").holders[0] |
		.function == "job_irqsave" and .comm == "irqsave"' -- 'irqsave 30 25000 2'
}

# kernels: k510 k73
@test "a failed trylock and an interrupted wait are no acquisitions" {
	check "$RUN" 'all(site("try_once"), site("attempt_once"); .calls == 10 and .hold_count == 10)'
}

@test "tail calls, cold pieces, jump labels and inline unlocks are followed" {
	check "$RUN" '(all(site("take_tail", "job_cold", unless_arm64("job_spin", "job_read_lock", "job_write_lock"),
		"job_rtmutex"); .calls == 10 and .hold_count == 10 and .hold_ns >= 1e7)) and
		(site("job_cold").place | contains(".cold") or env.ON_ARM64) and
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
