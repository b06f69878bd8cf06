#!/usr/bin/env bats
# modules: waits
# shellcheck disable=SC2016 # jq's variables

load ../waits

setup_file() {
	load_module waits
	hide_debug_files
}

teardown() {
	[ ! -d "$TRACEFS/events/lprobe" ] || lprobe del --all
}

# kernels: k61 k612 k73 krt
@test "the totals of sleeping locks are within 10% of what the module timed" {
	measure 'job mutex 4 50 10000; job reader 2 50 10000 & job writer 3 50 10000; wait
		job inner 2 50 10000 & job outer 3 50 10000; wait'
	times_hold 'lock("plain_mutex").wait_ns | near(10; $own.mutex.wait_ns)' \
		'lock("plain_rwsem").wait_ns | near(10; $own.reader.wait_ns + $own.writer.wait_ns)' \
		'lock("outer_mutex").wait_ns | near(10; $own.outer.wait_ns)' \
		'lock("inner_mutex").wait_ns | near(10; $own.inner.wait_ns)'
}

@test "a queue of spinlock waiters adds up to what the module timed" {
	use_cpus 4
	measure 'job spin 4 100 3000'
	times_hold 'lock("plain_spinlock").wait_ns | near(10; $own.spin.wait_ns)'
}

# kernels: k61 k612 k73 krt
@test "a holder of 5 ms leads a convoy, and one of 20 microseconds is still the right task" {
	measure 'job long 1 300 5000 & job brief 3 300 1000; wait'
	times_hold 'lock("convoy_mutex").holders | top(.function) == "hold_long"'
	measure 'taskset -p 1 $$; (taskset -p 2 $BASHPID; echo -n busy >/proc/self/comm; job busy 0 60000 20) &
		echo -n brief >/proc/self/comm; job brief 0 1500 200; wait'
	times_hold 'lock("convoy_mutex").holders | top(.comm) == "busy"'
}

# kernels: k612
@test "larger tables take what the usual ones lose" {
	measure --no-holders --map-scale 4 'job many 32 220 200'
	holds 'none(.losses[]; .cure)' '(.locks | length) > 500'
}

# perf looks on only while its command runs, and lprobe for a little longer, in which nothing waits.
@test "totals agree with perf's in the same run" {
	local type theirs

	measure 'perf-bpf lock contention -abl -x "|" -E 1000 --output perf.txt -- bash -c \
		"job mutex 4 100 2000; job reader 2 50 2000 & job writer 3 50 2000; wait"'
	for type in mutex rwsem; do
		theirs=$(awk -F ' *[|] *' -v type=$type '/^[0-9]/ && index($7, type) && $2 > most { most = $2 }
			END { print most }' perf.txt)
		echo "$type: perf has $theirs ns"
		holds "lock(\"plain_$type\").wait_ns | near(10; $theirs)"
	done
}

# kernels: k61
@test "a process and a CPU narrow what is counted" {
	local pid

	mkfifo go over
	while read -r _ <go; do job inner 0 10 1000 && echo >over; done &
	pid=$!
	taskset -p 2 "$pid"
	measure --pid "$pid" --cpu 1 'job inner 2 60 3000 & echo >go; read -r _ <over; wait'
	holds "[.tasks[].pid] | unique == [$pid]" 'lock("inner_mutex").waits | . > 0 and . <= 10'
	measure --cpu 3 'job mutex 2 5 1000'
	holds '.total.waits == 0'
}

# kernels: k612
@test "a probe over the rate limit is detached and reported" {
	lprobe add -m waits job_compute
	measure --max-rate 100 'job compute 0 2000 1000'
	holds 'probe("job_compute") | .detached and .calls > 0 and .calls < 2000 and (.note | test("max-rate"))'
}

# kernels: k73
@test "an exit is found by fexit where BTF has the function, for 200 sleepers at once" {
	lprobe add do_exit __x64_sys_clock_nanosleep
	lprobe contention --json --probes '*nanosleep' -- \
		sh -c 'cat "$TRACEFS/kprobe_events" >events; sleepers 200 500' >r.json
	assert_lacks "$(<events)" exit_
	holds '.probes | length == 1 and (.[0] | .calls == 200 and .missed == 0 and .time_ns >= 1e11)'
}
