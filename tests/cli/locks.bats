#!/usr/bin/env bats
# `add -n --locks` on the files of real kernels, without root or those kernels.

load common
load ../lock_calls

module_file() {
	find "$(kernel_tree "$1")/usr/lib/debug" -name "$2.ko"
}

vmlinux_file() {
	echo "$(kernel_tree "$1")"/usr/lib/debug/boot/vmlinux-*
}

@test "the calls found in nf_conntrack and xfs are those that objdump shows" {
	local kernel module file

	for kernel in k510 k61 k612 k73; do
		for module in nf_conntrack xfs; do
			file=$(module_file $kernel $module)
			calls_by_objdump "$file" >"$BATS_TEST_TMPDIR/expected"
			(($(wc -l <"$BATS_TEST_TMPDIR/expected") > 80))
			lprobe add -n --json -m "$file" --locks | calls_by_lprobe |
				diff "$BATS_TEST_TMPDIR/expected" -
		done
	done
}

@test "every paravirtual unlock that Linux 5.10 compiles inline is found" {
	local file

	file=$(module_file k510 nf_conntrack)
	lprobe add -n --json -m "$file" --locks >"$BATS_TEST_TMPDIR/plan"
	# pahole gives 0x288 for pv_ops.lock.queued_spin_unlock.
	assert_json "$BATS_TEST_TMPDIR/plan" --argjson n "$(objdump -dr "$file" | grep -c 'pv_ops+0x288')" \
		'$n > 10 and $n == ([.probes[] | select(.role == "unlock" and .call == null)] | length)'
}

@test "a call is listed with its lock, at the line that takes it" {
	run -0 lprobe add -n -k "$(vmlinux_file k61)" --locks pipe_read
	assert_matches "$output" 'pipe_read\+[0-9]+ +mutex_lock +pipe\.c:[0-9]+  pipe_inode_info\.mutex'
	assert_lacks "$output" spinlock.h
}

@test "a lock that its function keeps is followed to the unlocks elsewhere" {
	lprobe add -n --json -m "$(module_file k612 xfs)" --locks xfs_ilock >"$BATS_TEST_TMPDIR/plan"
	assert_json "$BATS_TEST_TMPDIR/plan" '
		any(.probes[]; .symbol == "xfs_iunlock" and .call == "up_write" and .followed) and
		all(.probes[] | select(.role == "lock"); .followed | not)'
}

@test "a source file and a glob each give one set" {
	local file

	file=$(module_file k612 nf_conntrack)
	run -1 lprobe add -n -m "$file" --locks nf_conntrack_labels.c
	assert_contains "$output" "nf_conntrack_labels.c: it takes no spinlock"
	lprobe add -n --json -m "$file" --locks 'nf_ct_expect_*' tcp=nf_conntrack_proto_tcp.c \
		>"$BATS_TEST_TMPDIR/plan"
	assert_json "$BATS_TEST_TMPDIR/plan" '
		([.probes[].set] | unique) == ["nf_ct_expect_all__locks", "tcp"] and
		all(.probes[] | select(.set == "tcp" and .role == "lock"); .file | endswith("_tcp.c"))'
}

@test "the locking and probing code itself is refused" {
	local function

	for function in rwsem_down_write_slowpath register_kprobe; do
		run -1 lprobe add -n -k "$(vmlinux_file k61)" --locks $function
		assert_contains "$output" "could recurse or deadlock"
	done
}

@test "what --locks cannot mean is a usage error" {
	local file

	file=$(module_file k612 nf_conntrack)
	run -2 lprobe add -n --locks
	run -2 lprobe add -n -k "$(vmlinux_file k61)" --locks '*'
	run -2 lprobe add -n -m "$file" --locks nf_conntrack_lock%return
	run -2 lprobe add -n -m "$file" --locks 'nf_conntrack_lock lock'
}
