#!/usr/bin/env bats
# Two ways in which a wait could be charged to a task called lprobe.
# modules: waits
# kernels: k61

load waits

setup_file() {
	load_module waits
	hide_debug_files
}

@test "a wait in an interrupt that lands on lprobe is not lprobe's" {
	# Only a spinlock's second waiter fires the tracepoint.
	use_cpus 3
	while [ ! -e over ]; do
		job interrupt 0 5 1000
	done &
	# With the loop on its CPU, lprobe would run only between the interrupts.
	taskset -p 1 $!
	taskset 6 lprobe contention --json --type spinlock -- \
		bash -c 'until grep -qP "\"interrupt\": *{\"calls\": *\d{3}" /proc/waits; do :; done' >r.json
	: >over
	wait
	holds 'lock("plain_spinlock").waits > 0' 'none(.tasks[]; .comm == "lprobe")'
}

# The command has lprobe's name while it searches the PATH, here in a directory that others keep locked.
@test "the command's waits before its exec are not lprobe's" {
	local busy path

	command load dir 600 4 &
	wait_until 60 compgen -G '/dev/shm/load.*'
	busy=$(echo /dev/shm/load.*)
	path=$(printf "$busy/none%s:" {1..500})
	PATH=$path$PATH lprobe contention --json --type rwsem -- sleep 0.2 >r.json
	kill $!
	wait
	rm -r "$busy"
	holds 'any(.tasks[]; .comm == "load")' 'none(.tasks[]; .comm == "lprobe")'
}
