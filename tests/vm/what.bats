#!/usr/bin/env bats
# modules: wrappers
# kernels: k612 (k510 k61 k73 krt)
# Which file, socket or process a lock guards, and which code wanted it.
# shellcheck disable=SC2016 # for the inner shell, and jq

load waits

# queue_on FILE [COMMAND]...: one wait for its flock, before which the command runs.
queue_on() {
	local held wanted inode

	exec {held}>>"$1" {wanted}>>"$1"
	inode=$(stat -c %i "$1")
	flock "$held"
	"${@:2}"
	flock "$wanted" {held}>&- &
	until grep -q -- "-> FLOCK.*:$inode " /proc/locks; do sleep 0.02; done
	exec {held}>&- {wanted}>&-
	wait $!
}

stage_files() {
	local deep=$PWD/deep index

	for index in 1 2 3 4 5 6; do
		queue_on "reused$index"
		rm "reused$index"
	done
	queue_on $'odd "name"\n'
	queue_on gone rm gone
	queue_on outer/inner/mounted
	queue_on bound/part
	deep+=$(printf '/%040d' {1..9})
	mkdir -p "$deep"
	queue_on "$deep/far"
	unshare -m bash -c 'mount -t tmpfs own private && queue_on private/inside'
}
export -f queue_on stage_files

teardown() {
	umount outer/inner outer bound 2>/dev/null || true
}

@test "a lock in a file has that file's path, however it is mounted and though its memory is reused" {
	mkdir outer private bound whole
	mount -t tmpfs outer outer
	mkdir outer/inner
	mount -t tmpfs inner outer/inner
	mount -t tmpfs whole whole
	mkdir whole/sub
	mount --bind whole/sub bound
	umount whole
	lprobe contention --json --type file-lock -- bash -c stage_files >r.json
	holds 'all(lock("flock").instances[]; .waits == 1)' \
		'[lock("flock").instances[].what | select(startswith("...") | not) | ltrimstr(env.PWD)] | sort ==
			["/bound/part", "/gone (deleted)", "/odd \"name\"\n", "/outer/inner/mounted", "/private/inside",
			 "/reused\(range(1; 7))"]' \
		'[lock("flock").instances[].what | select(test("^\\.\\.\\.(/0+[0-9]){6,}/far$"))] | length == 1'
}

@test "a wait that began before the run has its file too" {
	local held

	exec {held}>>early
	flock "$held"
	flock early true {held}>&- &
	wait_until 60 grep -q -- '-> FLOCK' /proc/locks
	lprobe contention --json --type file-lock --duration 1 >r.json
	holds '[.stuck[] | [.lock, .what, .before_start]] == [["flock", env.PWD + "/early", true]]'
}

# kernels: (k612 k510 k61 k73 krt)
@test "mmap_lock has its process, a directory's lock its path, and a socket's its inode" {
	lprobe contention -o r.json -- bash -c '
		load mmap 1 4 & echo "{\"pid\": $!}" >own.json; wait
		load dir 1 4; load socket 1 4' >/dev/null
	holds 'lock("mm_struct.mmap_lock").instances[0].what == "load (\($own.pid))"' \
		'lock("inode.i_rwsem").instances[0].what | test("^/dev/shm/load\\.[^/]+$")' \
		'lock("unix_sock.iolock").instances[0].what | test("^unix socket:\\[[0-9]+\\]$")' \
		'none(.locks[] | select(.named_by == "symbol").instances[]; .what)'
}

@test "a function that only takes or releases a lock for its caller is not shown as the caller" {
	load_module wrappers
	lprobe contention --json --type mutex --symfs "$KMOD/wrappers" -- bash -c '
		for round in 1 2 3; do echo >/proc/wrappers & echo >/proc/wrappers; wait; done' >r.json
	holds 'lock("plain", "jumped", "nested", "inlined", "retried", "pointed", "worked", "optional") |
			"wants_\(.name)" as $true | all(.callers[]; .function == $true)' \
		'lock("plain", "jumped", "nested", "inlined") | "wants_\(.name)" as $true |
			all(.holders[] | select(.function); .function == $true)'
}

# kernels: (k612 k510 k61 k73)
@test "the kernel's own wrappers are not callers" {
	modprobe -a brd xfs
	mkfs.xfs -qf /dev/ram1 -d size=16m --unsupported 2>/dev/null || skip "this mkfs.xfs makes no small file system"
	mkdir outer
	mount /dev/ram1 outer
	use_cpus 4
	lprobe contention -o r.json -- bash -c '
		for link in 1 2 3; do yes "link set lo up" | head -n 1500 | ip -batch - & done; wait
		for writer in 1 2 3; do dd if=/dev/zero of=outer/file bs=256k count=20 conv=notrunc status=none & done; wait
		load pipe 1 8' >/dev/null
	holds 'lock("rtnl_mutex").callers[0].function == "rtnetlink_rcv_msg"' \
		'lock("inode.i_rwsem").callers[0].function | test("^xfs_file_")' \
		'none(.locks[] | .callers[], .holders[] | .function // empty;
			test("^(__)?rtnl_(un)?lock|^xfs_i(un)?lock|^raw_spin_rq_(un)?lock"))'
}
