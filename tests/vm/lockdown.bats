#!/usr/bin/env bats
# kernels: k61
# boot: lockdown=integrity

@test "probes work under integrity lockdown, and confidentiality is explained" {
	hide_debug_files
	mountpoint -q /sys/kernel/security || mount -t securityfs none /sys/kernel/security
	run -0 lprobe trace --filter 'count == 4321' 'vfs_read count' -- dd if=/dev/zero of=/dev/null bs=4321 count=3 status=none
	assert_contains "$output" "3 hits"
	run -1 lprobe add "$BLACKLISTED"
	assert_contains "$output" "blacklist"
	echo confidentiality >/sys/kernel/security/lockdown
	run -1 lprobe add vfs_read
	assert_matches "$output" "lockdown \(confidentiality\) forbids probes.*lockdown=integrity"
}
