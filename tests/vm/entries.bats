#!/usr/bin/env bats
# Where the calls of the kernel's own functions start.
# kernels: k612
# shellcheck disable=SC2154 # start_waiting sets it

load probing
load user

teardown() {
	clear_probes
}

@test "an inlined spin_unlock that the compiler duplicated is hit once a call" {
	skip_on_arm64 "the kernel allows no probe so soon after the atomic instruction that takes the lock"
	lprobe add --json spin_unlock@kernel/sys.c >plan.json
	assert_json plan.json '.skipped == [] and (.probes | map(select(.symbol == "do_prlimit")) | length > 1)'
	start_waiting "$BUILD/fixtures/prlimits" 40
	: >"$TRACEFS/trace"
	counting finish_waiting >calls
	assert_equal "$(<calls)" 200
	assert_equal "$(grep -c -- "-$waiting .* spin_unlock: " "$TRACEFS/trace")" 200
}
