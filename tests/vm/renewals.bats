#!/usr/bin/env bats
# modules: known
# export and top while their tables are emptied, and while what they watch comes and goes.

load known
load waits

setup_file() {
	load_module known
	hide_debug_files
}

teardown() {
	end_known_test
}

# kernels: k510 (k73)
@test "export counts each wait once through renewals, also one that spans several, with its probe" {
	local before age

	lprobe add -m known take_turn wait_at_gate
	start_export --renew 200ms --probes all --by holder
	before=$(turns)
	known gate &
	wait_until 20 gate_has 1
	sleep 1
	known turn 60 10 &
	known turn 400 0
	wait $!
	await_renewals 3
	age=$(metric lprobe_longest_open_wait_seconds)
	assert_equal "$(waits_for gate)" 0
	known open
	wait_until 20 gate_has 0
	await_renewals 3
	stop_export
	grep -v _bucket m.prom | grep "turn\|gate"
	assert_equal "$(waits_for turnstile)" $(($(turns) - before))
	assert_equal "$(waits_for gate)" 1
	assert_equal "$(metric 'lprobe_probe_calls_total{event="lprobe/take_turn"')" 460
	awk -v age="$age" -v waited="$(metric 'lprobe_lock_wait_seconds_total{lock="gate"')" \
		-v beneath="$(metric 'lprobe_probe_wait_seconds_total{event="lprobe/wait_at_gate"')" \
		'BEGIN { print age, waited, beneath; exit !(age > 1 && waited >= age && beneath == waited) }'
}

# kernels: k73
@test "export follows a cgroup that is made again, from its first wait" {
	mkdir -p /sys/fs/cgroup/known/{service,services}
	start_export --renew 200ms --cgroup /known/service --by cgroup
	for _ in 1 2 3 4; do
		known_in known/service turn 5
		known_in known/services turn 30
		rmdir /sys/fs/cgroup/known/service{,s}
		mkdir /sys/fs/cgroup/known/service{,s}
	done
	rmdir /sys/fs/cgroup/known/service
	await_renewals 2
	mkdir -p /sys/fs/cgroup/known/service/below
	known_in known/service/below turn 3
	stop_export
	assert_equal "$(waits_for turnstile)" 23
	assert_equal "$(metric 'lprobe_cgroup_waits_total{cgroup="/known/service/below"')" 3
}

# kernels: k61
@test "export outlives a --pid, says so, and does not count the next task with that number" {
	local first

	mkfifo go
	(read -r <go && known turn 4) &
	first=$!
	start_export --renew 200ms --pid $first
	echo >go
	wait $first
	wait_until 20 grep -q -- "--pid $first has gone" log
	echo $((first - 1)) >/proc/sys/kernel/ns_last_pid
	known turn 9 &
	assert_equal $! $first
	wait $!
	await_renewals 2
	stop_export
	assert_equal "$(waits_for turnstile)" 4
}

# kernels: (k612)
@test "top empties tables that are full, and reports the whole run" {
	lprobe top --map-scale 1 --type semaphore,rwsem --json -v -- bash -c '
		known turn 3
		for round in 1 2; do
			known flood 6000
			until [ $(grep -c "have been emptied" log) -ge $round ]; do sleep 0.2; done
			known turn 5
		done' >r.json 2>log
	holds 'lock("turnstile") | .waits == 13 and [.callers[].function] == ["take_turn"]' '.total.waits >= 12013'
}
