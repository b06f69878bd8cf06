#!/usr/bin/env bats
# modules: bits
# kernels: (k510) (k61) k612 (krt) (k73)
# The waits that fire no lock tracepoint.
# shellcheck disable=SC2016 # jq's variables

load hooks

setup_file() {
	load_module bits
	hide_debug_files
}

teardown() {
	remove_disk
}

queue_on_everything() {
	local lock kind

	for kind in flock posix ofd; do
		file_lockers $kind $kind.lock >$kind.json &
	done
	for lock in folio buffer bit socket percpu; do
		bits take $lock
		block_on $lock $lock
	done
	for lock in folio buffer bit socket; do
		block_on $lock $lock-2
	done
	sleep 0.5
	for lock in folio buffer bit socket percpu; do
		bits give $lock
	done
	wait
}

# kernels: k510 k612 (k61 krt k73)
@test "bits, sockets, a percpu-rwsem's writer and file locks have the waits that the waiters timed" {
	# Timing it puts an fexit trampoline beneath the function.
	lprobe add __lock_sock
	play queue_on_everything
	lprobe del __lock_sock
	cat /proc/bits flock.json posix.json ofd.json | jq -s add >own.json
	sees 'none(.losses[]; .kind != "begins") and none(.stuck[]; .type == "file-lock")' \
		'.sources | .folio == "kprobe" and .journal == "kprobe" and ."file-lock" == "kprobe"' \
		'lock("folio.PG_locked").callers[0].waits == 2' \
		'waits_of("buffer_head.BH_Lock") == {"buffer": 1, "buffer-2": 1}' \
		'waits_of("busy_word bit 5") == {"bit": 1, "bit-2": 1}' \
		'waits_of("sock.sk_lock") == {"socket": 1, "socket-2": 1}' \
		'waits_of("gate") == {"percpu": 1}' \
		'("flock", "posix", "ofd") as $kind | waits_of($kind) == {($kind): 3} and
			(lock($kind) | .type == "file-lock" and (.wait_ns | near(15; $own[$kind].wait_ns)) and
				([.paths[] | select(.mode == "read").waits] | add) == 1)' \
		'({folio: "folio.PG_locked", buffer: "buffer_head.BH_Lock", bit: "busy_word bit 5",
			socket: "sock.sk_lock", percpu: "gate"} | to_entries[]) as {key: $own_name, value: $name} |
			lock($name).callers[0] | (.function | IN("want_\($own_name)", "bits_write")) and
			(.wait_ns | near(10; $own[$own_name].wait_ns))' \
		'[lock("folio.PG_locked", "buffer_head.BH_Lock", "busy_word bit 5", "sock.sk_lock", "gate").type] ==
			["folio", "buffer", "bit-lock", "socket", "percpu-rwsem"]'
}

# kernels: (k510 k61 k612 krt k73)
@test "those that have waited since before the run are stuck, and a frozen file system's writer too" {
	local lock

	add_disk
	mount_ext4
	fsfreeze -f disk
	block frozen percpu touch disk/file
	exec 7>file
	flock 7
	block flock 'lock_inode_wait' flock file true 7>&-
	for lock in folio buffer bit socket; do
		bits take $lock
		block_on $lock $lock
	done
	lprobe contention --json --duration 1 >r.json
	for lock in folio buffer bit socket; do
		bits give $lock
	done
	exec 7>&-
	fsfreeze -u disk
	wait
	cat /proc/bits >own.json
	sees '[.stuck[] | select(.before_start) | {(.comm): [.lock, .mode]}] | add == {
		folio: ["folio.PG_locked", null], buffer: ["buffer_head.BH_Lock", null],
		bit: ["busy_word bit 5", null], socket: ["sock.sk_lock", null], flock: ["flock", "write"],
		frozen: ["sb_writers.rw_sem[0]", "read"]}' \
		'all(.stuck[] | select(.before_start); .address != null)'
}

share_a_stalled_disk() {
	local name

	for name in overwritten lone; do
		dd if=/dev/zero of=disk/$name bs=4k count=1 conv=notrunc status=none
	done
	stall_disk
	for name in first second third; do
		block $name-read 'wait_bit|wait_on_page|_read' dd if=disk/cold of=/dev/null count=1 status=none
		block $name-sync 'wait_bit|wait_on_page' sync -d disk/overwritten
		block $name-stat 'ext4_find_entry' test ! -e disk/folder/$name
	done
	block lone-read 'wait_bit|wait_on_page|_read' dd if=disk/private of=/dev/null count=1 status=none
	block lone-direct 'dio' dd if=disk/private of=/dev/null bs=4k skip=200 count=1 iflag=direct status=none
	block lone-write 'dio|direct' dd if=/dev/zero of="$DISK" bs=4k seek=8000 count=1 oflag=direct status=none
	block lone-sync 'wait_bit|wait_on_page' sync -d disk/lone
	sleep 0.5
	resume_disk
	wait
}

@test "whoever waits for a disk is blamed on no lock, and those queued behind them are" {
	local file

	add_disk 65536
	mount_ext4 -O ^has_journal
	mkdir disk/folder
	for file in cold private overwritten lone; do
		dd if=/dev/zero of=disk/$file bs=4k count=256 status=none
	done
	umount disk
	mount -o noatime "$DISK" disk
	stat disk/* >/dev/null
	play share_a_stalled_disk
	sees 'waits_of("folio.PG_locked") | ."second-read" == 1 and ."third-read" == 1' \
		'waits_of("folio.PG_writeback") == {"second-sync": 1, "third-sync": 1}' \
		'waits_of("buffer_head.BH_Lock") | ."second-stat" >= 1 and ."third-stat" >= 1' \
		'blamed("second-read", "second-sync", "second-stat") > 500e6' \
		'blamed("first-read", "first-sync", "first-stat", "lone-read", "lone-direct", "lone-write",
			"lone-sync") < 250e6'
}

# kernels: k612 (krt) (k73)
@test "without kprobes, what they would count is said not to be seen" {
	play true --source tracepoint
	sees '.types_not_seen | contains(["folio", "buffer", "bit-lock", "socket", "journal", "file-lock"])' \
		'none(.types[]; . == "folio") and .sources.mutex == "tracepoint"' \
		'any(.not_seen[]; test("file-lock.*kprobes"))'
}
