#!/usr/bin/env bats
# modules: waits
# shellcheck disable=SC2016 # jq's variables

load waits

setup_file() {
	load_module waits
	hide_debug_files
}

teardown() {
	job release
	[ ! -d "$TRACEFS/events/lprobe" ] || lprobe del --all
}

# kernels: k61 karm (k73 kclang)
@test "calls are exact, and waits and time inside are what the module timed" {
	lprobe add -m waits job_outer job_inner job_sleep recurse
	measure 'job mutex 4 8 8000; job semaphore 3 8 8000
		job reader 2 8 8000 & job writer 3 8 8000; wait
		job inner 2 8 8000 & job outer 3 8 8000; wait
		job sleep 200 1 500000; job recurse 1 2 20000'
	holds 'none(.losses[]; .kind != "begins")' \
		'lock("plain_mutex") | .waits <= 32 and .callers[0].function == "job_mutex"' \
		'lock("plain_mutex") | .max_ns >= 3e6 and .p50_ns > 0 and .p50_ns <= .p99_ns and .p99_ns <= .max_ns' \
		'lock("plain_semaphore").type == "semaphore"' \
		'[lock("plain_rwsem").paths[].mode | values] | unique == ["read", "write"]' \
		'lock("plain_rwsem").instances | length == 1' \
		'any(lock("plain_rwsem").holders[]; .function == "job_writer")' \
		'probe("job_outer").calls == 24 and probe("job_inner").calls == 40' \
		'probe("job_inner").wait_ns >= lock("inner_mutex").wait_ns' \
		'probe("job_sleep") | .calls == 200 and .missed == 0' \
		'probe("recurse").calls == 24' \
		'.total.wait_ns == ([.locks[].wait_ns] | add)' \
		'any(.bpf.programs[]; .name == "lp_wait_end" and .id > 0 and (.tag | length) == 16)' \
		'all(.locks[].callers[].function | values; test("^(bpf_|_*(raw_spin|mutex_|rwsem_|down_|rt_mutex|trace))") | not)'
	times_hold 'lock("plain_mutex").wait_ns | as_timed($own.mutex.wait_ns)' \
		'lock("plain_semaphore").wait_ns | as_timed($own.semaphore.wait_ns)' \
		'[lock("plain_rwsem").paths[] | select(.mode == "read").wait_ns] | add | as_timed($own.reader.wait_ns)' \
		'lock("outer_mutex").wait_ns | as_timed($own.outer.wait_ns)' \
		'lock("inner_mutex").wait_ns | as_timed($own.inner.wait_ns)' \
		'probe("job_outer").time_ns | near(10; $own.outer.inside_ns)' \
		'probe("job_outer").wait_ns > lock("outer_mutex").wait_ns' \
		'probe("job_sleep").time_ns | near(5; $own.sleep.inside_ns)' \
		'probe("recurse").time_ns | near(25; $own.recurse.inside_ns)'
}

# kernels: krt (k612 kclang)
@test "the function that holds a mutex longest is its top holder, though it ends in a jump" {
	measure 'job long 1 60 20000 & job brief 2 60 2000; wait'
	holds 'lock("convoy_mutex") | ([.holders[].wait_ns] | add) <= .wait_ns'
	times_hold 'lock("convoy_mutex").holders | top(.function) == "hold_long" and top(.comm) == "long"'
}

# kernels: k61 (krt k73 kclang)
@test "stuck waits are reported with their holder, also those that began before the run" {
	job reset
	job keep 1 1 0 &
	wait_until 20 is_asleep_in keep job_keep
	job stuck 1 1 0 &
	job stuck_reader 1 1 0 &
	wait_until 20 is_asleep_in stuck job_stuck
	wait_until 20 is_asleep_in stuck_reader job_stuck_reader
	export -f is_asleep_in
	lprobe contention --json -- bash -c 'echo -n late >/proc/self/comm
		job stuck 0 1 0 & until is_asleep_in late job_stuck; do sleep 0.1; done; sleep 1' >r.json
	job release
	wait
	holds '[.stuck[] | select(.holder.comm == "keep") | [.comm, .lock, .before_start]] | sort ==
		[["late", "stuck_mutex", false], ["stuck", "stuck_mutex", true],
		 ["stuck_reader", "stuck_rwsem", true]]' \
		'all(.stuck[] | select(.holder.comm == "keep"); .wait_ns >= 1e9)'
}

# kernels: k612
@test "a lock's cache and offset are taken during the wait, in a cache that comes and goes" {
	measure 'job make 0 1 0; job late 3 5 20000; job destroy 0 1 0'
	holds 'lock("waits_late+0xc8").named_by == "hint"'
	times_hold 'lock("waits_late+0xc8").wait_ns | as_timed($own.late.wait_ns)'
}

# kernels: k612
@test "a task, a cgroup and a type narrow what is counted, and the side tables add up" {
	mkdir -p /sys/fs/cgroup/outer/inner
	measure --cgroup outer --type mutex 'job mutex 2 20 3000 & job inner 2 20 3000 &
		job writer 2 8 8000 &
		echo $$ >/sys/fs/cgroup/outer/inner/cgroup.procs; echo -n chosen >/proc/self/comm
		job writer 0 3 1000; job mutex 0 10 1000; wait'
	holds 'all(.locks[]; .type == "mutex") and (has_lock("inner_mutex") | not)' \
		'lock("plain_mutex") | .waits <= 10 and .tasks[0].comm == "chosen" and .tasks[0].wait_ns == .wait_ns' \
		'lock("plain_mutex") | .cgroups[0].path == "/outer/inner" and .cgroups[0].wait_ns == .wait_ns'
	rmdir /sys/fs/cgroup/outer/inner /sys/fs/cgroup/outer
}

# kernels: k73
@test "a lock's name and a caller narrow what is counted" {
	measure --lock 'plain_*,inner_mutex' --caller 'job_outer,job_mutex' \
		'job mutex 2 60 3000 & job writer 2 9 3000 & job inner 2 40 3000 & job outer 2 20 3000; wait'
	holds '[.locks[].name] | sort == ["inner_mutex", "plain_mutex"]' 'lock("inner_mutex").waits <= 40'
	times_hold 'lock("plain_mutex").wait_ns | as_timed($own.mutex.wait_ns)'
}

# kernels: k73
@test "a spinlock's waits are seen and spin, and an interrupt's are not charged to the scope it hit" {
	use_cpus 4
	lprobe add -m waits job_compute
	measure --spin-holders 'job spin 4 15 2000; job compute 4 1 600000 & job interrupt 0 15 2000; wait'
	holds 'lock("plain_spinlock") | .type == "spinlock" and .spin_ns == .wait_ns' \
		'[lock("plain_spinlock").callers[] | select(.function == "job_spin").wait_ns] | add |
			. > 0 and . <= $own.spin.wait_ns' \
		'all(lock("plain_spinlock").paths[]; .probe == null)' \
		'probe("job_compute").calls == 4' \
		'any(lock("plain_spinlock").holders[]; .function == "job_spin")'
}

# kernels: k61
@test "callers have their file and line, past the inline functions that wrap the lock" {
	show_debug_files
	lprobe contention --json --symfs "$KMOD/waits" -- bash -c 'job mutex 3 5 3000; load dir 1 4' >r.json
	hide_debug_files
	holds "lock(\"plain_mutex\").callers[0] | (.file | endswith(\"waits.c\")) and
		.line == $(grep -n 'mutex_lock(&plain_mutex)' "$PROJECT/tests/kmod/waits/waits.c" | cut -d: -f1)" \
		'lock("inode.i_rwsem").callers[0] | .file == "fs/namei.c" and (.function | test("lock") | not)'
}

# kernels: k61
@test "a killed run leaves nothing armed or loaded, and others get a counted probe's events" {
	local pid

	no_programs() {
		[[ $(bpftool prog show) != *" lp_"* ]]
	}
	lprobe add -m waits job_sleep
	lprobe contention -- sh -c ': >started; exec sleep 600' &
	pid=$!
	wait_until 60 test -e started
	run ! no_programs
	run -0 perf stat -a -x, -e lprobe:job_sleep -- bash -c 'job sleep 0 7 100'
	assert_matches "$output" '^7,'
	kill -KILL "$pid"
	wait "$pid" || true
	wait_until 30 no_programs
	run -1 grep -v DISABLED /sys/kernel/debug/kprobes/list
	lprobe del --all
	assert_equal "$(<"$TRACEFS/kprobe_events")" ""
}

# kernels: k612
@test "Ctrl-C ends the run with a report, and a quiet run says so in a sentence" {
	local pid

	lprobe contention --type percpu-rwsem >out 2>err &
	pid=$!
	wait_until 60 grep -q Ctrl-C err
	kill -INT "$pid"
	wait "$pid"
	assert_matches "$(<out)" 'No (lock|task)'
}

# kernels: k612
@test "lprobe may open more files than its limit, and the command keeps that limit" {
	ulimit -Sn 12
	run -0 --separate-stderr lprobe contention -- bash -c 'echo "limit $(ulimit -Sn)."'
	assert_contains "$output" "limit 12."
}

# lprobe notes the command's exit status while it still counts, in a file that others keep locked.
# kernels: k61
@test "lprobe's own waits are not in its report" {
	: >busy
	lprobe contention --json -- bash -c 'for _ in 1 2 3; do
		timeout 5 sh -c "while :; do dd if=/dev/zero of=busy bs=32M count=4 conv=notrunc; done" &>/dev/null &
		done; sleep 3; exit 3' >r.json 2>>busy
	holds 'any(.tasks[]; .comm == "dd")' 'all(.tasks[]; .comm != "lprobe")'
}

# kernels: k73
@test "a module that takes the place of an unloaded one lends it no names" {
	export -f load_module
	lprobe add -m waits job_mutex
	lprobe contention --json -- bash -ec 'job mutex 3 5 3000; rmmod waits; modprobe nf_conntrack
		load_module waits; job inner 3 5 3000; rmmod waits; modprobe xfs' >r.json
	load_module waits
	holds 'lock("plain_mutex").callers[0].function == "job_mutex"' \
		'[.locks[] | select(.type == "mutex" and .waits >= 5) | .name, .callers[].function] |
			all(test("^(0x|plain_mutex$|job_mutex$|inner_mutex$|job_inner$)"))' \
		'probe("job_mutex") | .calls == 15 and (.note | test("loaded"))'
}
