#!/usr/bin/env bats
# modules: holding
# kernels: k61 k612 k73
# The holder of each kind of lock that has no owner field, and uprobes beside a stuck process.
# shellcheck disable=SC2016 # jq's variables

load ../holders

setup_file() {
	load_module holding
}

@test "a reader that runs" {
	measure 'holding rwsem 150 4 run visit'
	keeper_is_cause rwsem running with_rwsem
}

@test "a semaphore's holder" {
	measure 'holding semaphore 150 4'
	keeper_is_cause semaphore sleeping with_semaphore
}

@test "a folio's holder, which sleeps as an idle task does" {
	measure 'holding folio 150 4 idle'
	keeper_is_cause folio sleeping with_folio
}

@test "a buffer's holder" {
	measure 'holding buffer 150 4'
	keeper_is_cause buffer sleeping with_buffer
}

@test "a percpu-rwsem's writer" {
	measure 'holding percpu-writer 150 4'
	keeper_is_cause percpu-rwsem sleeping with_percpu_writer
}

@test "a percpu-rwsem's reader" {
	measure 'holding percpu-reader 200 4'
	keeper_is_cause percpu-rwsem sleeping with_percpu_reader
}

@test "a POSIX lock's holder is the thread that releases it, not its process's first" {
	measure 'holding posix 150 4 threaded'
	keeper_is_cause file-lock sleeping keep_lock
	holds "none($ASKED.causes[]; .comm == \"bystander\" and .state != \"unknown\")"
}

@test "a flock whose taker has exited is held by whoever has the file open" {
	ln -s "$(command -v sleep)" heir
	measure '(flock 9; exec ./heir 2) 9>locked & until ! flock -n locked true; do :; done; holding flock 1 1'
	times_hold 'lock("flock").causes[0] | .comm == "heir" and .state == "sleeping"'
}

@test "a folio's holder that never lets go is known by its stack" {
	measure "$(declare -f asker_is_blocked)"'; holding folio 0 1 2>&1 >/dev/null & echo $! >pid
		until asker_is_blocked $!; do sleep 0.1; done; sleep 1'
	kill -9 "$(<pid)"
	keeper_is_stuck_cause with_folio
}

make_disk() {
	modprobe brd
	mkfs.ext4 -qF /dev/ram0 16M
	mkdir disk
	mount /dev/ram0 disk
}

@test "a journal's commit waits for a task that has a handle open" {
	make_disk
	measure 'for _ in 1 2 3; do touch disk/file; sync disk/file; done'
	echo "journal $(jq -r '.locks[] | select(.name == "journal_s.j_wait_done_commit").instances[0].address' r.json)" >/proc/holding
	measure 'holding handle 150 4'
	times_hold 'lock("journal_s.j_wait_done_commit").causes[0] | .comm == "keeper" and .state == "sleeping"'
	umount disk
}

@test "a frozen file system is held by the task that froze it and exited, not by the one that thaws it" {
	make_disk
	ln -s "$(command -v fsfreeze)" freezer
	measure './freezer -f disk; touch disk/file & sleep 2; fsfreeze -u disk; wait'
	umount disk
	holds '[.locks[] | select(.name | startswith("sb_writers"))][0] | .holders[0].comm == "freezer" and .causes[0].comm == "freezer"'
}

@test "a uprobe is not armed while a process that maps its file is stuck" {
	lprobe add -x "$BUILD/fixtures/holding" ask_late
	lprobe add -x "$BUILD/fixtures/load" main
	stall mmap
	report
	end_stall
	lprobe del ask_late main
	holds 'probe("ask_late").note | contains("stuck on its mmap_lock")' 'probe("main").note == null'
}

is_keeping() {
	grep -qsx lprobe-keeper /proc/[0-9]*/comm
}

has_left() {
	local stat

	! stat=$(grep -hs '(lprobe-keeper) [^Z]' /proc/[0-9]*/stat) && [ -z "$stat" ]
}

@test "a uprobe is disarmed only once a process that got stuck is free" {
	lprobe add -x "$BUILD/fixtures/holding" ask_early
	ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0 timeout -s KILL 120 lprobe contention --json -- bash -c \
		"$(declare -f asker_is_blocked)"'; holding mmap 0 1 >/dev/null 2>&1 & echo $! >pid; until asker_is_blocked $!; do sleep 0.1; done' \
		>r.json 2>errors
	holds 'probe("ask_early").calls == 1'
	assert_contains "$(<errors)" "probes stay armed"
	is_keeping
	kill -9 "$(<pid)"
	wait_until 60 has_left
	wait_until 60 lprobe del ask_early
}
