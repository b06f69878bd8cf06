#!/usr/bin/env bats
# modules: known
# Whose a wait is: in interrupts and in namespaces.
# shellcheck disable=SC2016 # for the shell inside a namespace

load known
load waits

setup_file() {
	load_module known
	hide_debug_files
}

teardown() {
	end_known_test
}

start_bystander() {
	mkdir /sys/fs/cgroup/known
	taskset -c 1 dd if=/dev/zero of=/dev/null bs=1 &
	echo $! >/sys/fs/cgroup/known/cgroup.procs
}

# kernels: (k510 k61 k73)
@test "an interrupt's waits have no task or cgroup, and its stack ends at its entry" {
	start_bystander
	lprobe contention --json -- taskset -c 0 bash -c 'known hard 30; known soft 30; known turn 2' >r.json
	holds 'lock("hard_lock", "soft_lock") | .waits == 30 and .tasks == [] and .cgroups == [] and (.paths | length) <= 3' \
		'lock("hard_lock").callers[0].function == "in_hardirq_handler"' \
		'lock("soft_lock").callers[0].function == "in_softirq_handler"' \
		'lock("turnstile").tasks[0].waits == 2'
	lprobe contention --json -o r.json --cgroup /known -- taskset -c 0 bash -c 'known hard 5; known soft 5; known_in known turn 1' >/dev/null
	holds 'has_lock("hard_lock") or has_lock("soft_lock") | not' 'lock("turnstile").waits == 1'
}

# kernels: k510
@test "in a pid namespace, tasks have its numbers, and one outside has its name and no number" {
	mkfifo go gone
	(printf outsider >/proc/self/comm && read -r <go && known turn 3 && echo >gone) &
	unshare -pf --mount-proc bash -c '
		known gate &
		echo "{\"early\": {\"pid\": $!}}" >own.json
		until [ "$(cut -d" " -f2 /proc/known)" = 1 ]; do sleep 0.1; done
		lprobe contention --json -- bash -c "echo \$\$ >inner; known turn 2; echo >go; read -r <gone" >r.json'
	holds "[lock(\"turnstile\").tasks[] | [.comm, .pid, .tid, .waits]] | sort == [[\"bash\", $(<inner), $(<inner), 2], [\"outsider\", 0, 0, 3]]" \
		'[.stuck[] | select(.lock == "gate").pid] == [$own.early.pid]'
}

# kernels: (k612)
@test "in a cgroup namespace, paths are those of /proc/PID/cgroup, whichever hierarchy is mounted" {
	local remount

	mkdir -p /sys/fs/cgroup/known/{box/inner,outer}
	for remount in : 'mount --bind /sys/fs/cgroup/known/box /sys/fs/cgroup'; do
		(
			exec 8>/sys/fs/cgroup/known/box/inner/cgroup.procs 9>/sys/fs/cgroup/known/outer/cgroup.procs
			echo 0 >/sys/fs/cgroup/known/box/cgroup.procs
			export WAITS='known turn 1; echo 0 >&8; known turn 2; echo 0 >&9; known turn 3'
			unshare -Cm bash -ec "$remount"'
				lprobe contention --json -- bash -c "$WAITS" >r.json
				lprobe contention --json --cgroup /inner -- bash -c "$WAITS" >inner.json'
		)
		holds '[lock("turnstile").cgroups[] | [.waits, .path]] | sort == [[1, "/"], [2, "/inner"], [3, "/../outer"]]'
		mv inner.json r.json
		holds 'lock("turnstile").waits == 2'
	done
}

# kernels: k61
@test "in a time namespace, an open wait has its true age" {
	unshare -Tf --monotonic 100000 lprobe contention --json -- \
		bash -c 'known gate >/dev/null & until [ "$(cut -d" " -f2 /proc/known)" = 1 ]; do sleep 0.1; done; echo $! >waiter; sleep 0.5' >r.json
	known open
	wait_until 20 gate_has 0
	holds '.duration_ns as $run | [.stuck[] | select(.lock == "gate") | .wait_ns > 4e8 and .wait_ns <= $run] == [true]'
}

# kernels: k61
@test "each of many tasks that were blocked before the start has its lock" {
	for _ in {1..60}; do
		known gate &
	done
	wait_until 60 gate_has 60
	lprobe contention --json --duration 300ms >r.json
	holds '[.stuck[] | select(.lock == "gate").address] | length == 60 and (unique | length) == 1'
}
