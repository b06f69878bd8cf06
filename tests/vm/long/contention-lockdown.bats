#!/usr/bin/env bats
# kernels: k61
# boot: lockdown=integrity

load ../waits

@test "integrity lockdown changes nothing, and confidentiality is explained" {
	hide_debug_files
	lprobe contention --json -- load dir 1 4 >r.json
	holds 'lock("inode.i_rwsem").waits > 0'
	mountpoint -q /sys/kernel/security || mount -t securityfs none /sys/kernel/security
	echo confidentiality >/sys/kernel/security/lockdown
	run -1 lprobe contention -- true
	assert_matches "$output" "lockdown \(confidentiality\).*lockdown=integrity"
	umount /sys/kernel/security
	run -1 lprobe contention -- true
	assert_contains "$output" "lockdown"
}
