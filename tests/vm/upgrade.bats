#!/usr/bin/env bats
# modules: holds
# kernels: k612 (k73)
# tests/state/v1.json is what the first release saved for the three commands of setup_file, less the
# two events of take_tail that have many places.

load user

setup_file() {
	skip_on_arm64 "the first release did not run"
	cd "$BATS_FILE_TMPDIR" || return
	hide_debug_files
	load_module holds
	mkdir /tmp/kept
	cp "$KMOD/holds/holds.ko" "$USER/calls-ld" /tmp/kept
	lprobe add -n --json -m /tmp/kept/holds.ko job_mutex try_once%return >kprobes
	lprobe add -n --json -m /tmp/kept/holds.ko --locks job_reader try_once attempt_once take_tail >sets
	lprobe add -n --json -x /tmp/kept/calls-ld plain >uprobes
	/usr/bin/python3 -BIS "$BATS_TEST_DIRNAME/restore-state.py" "$PROJECT/tests/state/v1.json" kprobes sets uprobes
}

teardown_file() {
	rm -rf /tmp/kept
}

@test "the first release's probes are listed with all that it knew of them" {
	lprobe list --json >listed
	assert_json listed '.probes | length == 14 and all(.state == "dormant" and .line > 0)'
	assert_json listed '.probes[] | select(.event == "lprobe/job_reader__lock") |
		[.set, .role, .call, .lock, .type, .mode, .followed] ==
		["job_reader__locks", "lock", "down_read", "held_rwsem", "rwsem", "read", false]'
}

# try_once and attempt_once also fail, which is no acquisition.
@test "the first release's probes are measured" {
	echo reset >/proc/holds
	# shellcheck disable=SC2016 # the inner shell expands it
	lprobe contention --json -- sh -ec '/tmp/kept/calls-ld >/dev/null
		for job in mutex reader try attempt tail; do echo "$job 10 1000" >/proc/holds; done' >run
	assert_json run '[.probes[] | {key: .event[7:], value: [.calls, .hold_count]}] | from_entries |
		.take_tail__lock[0] == 10 and del(.take_tail__lock) == {
		job_mutex: [10, null], try_once__return: [30, null], plain: [10, null],
		job_reader__lock: [10, 10], try_once__lock: [10, 10], attempt_once__lock: [10, 10]}'
	assert_json run '.probes[] | select(.function == "take_tail") | .note | contains("no probe saw")'
}

@test "the first release's probes are deleted, a set by its name, and nothing stays" {
	lprobe del try_once__locks plain
	lprobe list --json >listed
	assert_json listed '.probes | length == 10'
	lprobe del --all
	assert_equal "$(cat "$TRACEFS"/[ku]probe_events)" ''
	assert_equal "$(find /run -path '/run/lprobe/*')" ''
}
