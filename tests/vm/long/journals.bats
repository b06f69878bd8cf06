#!/usr/bin/env bats
# kernels: all
# Journals that are full or stalled, and those whose module is loaded during the run.
# shellcheck disable=SC2016 # jq's variables

load ../hooks

setup_file() {
	hide_debug_files
}

teardown() {
	[ ! -d "$TRACEFS/events/truth" ] || echo 0 >"$TRACEFS/events/truth/enable"
	: >"$TRACEFS/kprobe_events"
	remove_disk
}

# delay_writes MILLISECONDS
delay_writes() {
	dmsetup reload stalling --table "0 $(blockdev --getsz "$DISK") delay /dev/ram0 0 0 /dev/ram0 0 $1"
	stall_disk
	resume_disk
}

# count_calls FUNCTION...: until own_counts, which puts them in own.json.
count_calls() {
	local name

	for name; do
		echo "p:truth/$name $name" >>"$TRACEFS/kprobe_events"
	done
	echo 1 >"$TRACEFS/events/truth/enable"
}

own_counts() {
	echo 0 >"$TRACEFS/events/truth/enable"
	awk '{ print "{\"" $1 "\": " $2 "}" }' "$TRACEFS/kprobe_profile" | jq -s add >own.json
}

# make_folders COUNT: by each of three tasks.
make_folders() {
	local task

	for task in a b c; do
		mkdir disk/$task
		seq -f "disk/$task/%g" "$1" | xargs mkdir &
	done
	wait
}

fill_jbd2() {
	count_calls wait_transaction_locked __jbd2_log_wait_for_space
	make_folders 700
	own_counts
}

@test "waits for a jbd2 transaction and for space are those that the kernel made" {
	modprobe ext4
	add_disk
	mount_ext4 -J size=4 -N 4096
	delay_writes 100
	play fill_jbd2
	sees 'lock("journal_s.j_wait_transaction_locked").waits == $own.wait_transaction_locked' \
		'lock("journal_s.j_free") | .waits <= $own.__jbd2_log_wait_for_space and .max_ns > 50e6' \
		'lock("journal_s.j_free", "journal_s.j_wait_transaction_locked").callers[0].function |
			test("add_transaction_credits|start_this_handle")'
}

fill_xfs() {
	count_calls xlog_grant_head_wait
	# A long link's text goes through the log.
	perl -e 'symlink "x" x 1000, "disk/$_" or die for 1 .. 9000'
	own_counts
}

@test "waits for space in XFS's log are those that the kernel made" {
	modprobe xfs
	add_disk 200000
	# With these, mkfs.xfs makes a log that is small enough to fill. Its own device is fast.
	TEST_DIR=1 TEST_DEV=1 QA_CHECK_FS=1 mkfs.xfs -qfK -m reflink=0,rmapbt=0 -l logdev=/dev/ram1,size=8m "$DISK"
	mkdir disk
	mount -o logdev=/dev/ram1 "$DISK" disk
	delay_writes 4000
	play fill_xfs
	sees '[.locks[] | select(.name | test("^xlog.l_(reserve|write)_head$")).waits] | add |
		. == $own.xlog_grant_head_wait and . > 0'
}

commit_in_xfs() {
	load_and_await_hooks xfs 1
	mount "$DISK" disk
	echo new >disk/file
	sync disk/file
	sync disk/file
	: >disk/empty
	stall_disk
	block committer xfs_log_force sync disk/empty
	sleep 0.5
	resume_disk
	wait
}

@test "a force of XFS's log is counted, though its module is loaded during the run" {
	[ ! -d /sys/module/xfs ] || rmmod xfs
	add_disk 700000
	mkfs.xfs -qfK "$DISK"
	mkdir disk
	play commit_in_xfs
	sees 'waits_of("xlog_in_core.ic_force_wait") | .committer == 1 and (.sync // 0) <= 1' \
		'lock("xlog_in_core.ic_force_wait") | .type == "journal" and .max_ns > 500e6 and
			(.callers[0].function | test("^xfs_(file_fsync|fsync_flush_log)"))' \
		'any(.notes[]; test("xfs was loaded during the run"))'
}

commit_in_ext4() {
	load_and_await_hooks ext4 1
	mount_ext4
	: >disk/empty
	stall_disk
	block committer jbd2_log_wait_commit sync disk/empty
	resume_disk
	wait
	umount disk
	rmmod ext4 jbd2
	load_and_await_hooks ext4 2
	mount "$DISK" disk
	: >disk/another
	stall_disk
	block committer jbd2_log_wait_commit sync disk/another
	resume_disk
	wait
}

# kernels: krt
@test "jbd2 is hooked each time that it is loaded" {
	[ ! -d /sys/module/ext4 ] || rmmod ext4 jbd2
	add_disk
	play commit_in_ext4
	sees 'waits_of("journal_s.j_wait_done_commit").committer == 2'
}
