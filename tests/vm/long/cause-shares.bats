#!/usr/bin/env bats
# modules: causes
# kernels: k61 k612 k73
# clock: instructions
# The shares of a holder's states. On this clock, a hold of 200 µs stays one whatever the host's load.

load ../causes

setup_file() {
	load_module causes
	hide_debug_files
}

@test "a holder's running, sleeping and I/O get their shares, for holds of 100 ms" {
	assert_shares 3000 100000
}

@test "a holder's running, sleeping and I/O get their shares, for holds of 200 µs" {
	assert_shares 3000 200
}
