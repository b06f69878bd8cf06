#!/usr/bin/env bats
# kernels: k612

FTRACE=/proc/sys/kernel/ftrace_enabled
KPROBES=/sys/kernel/debug/kprobes/enabled

setup_file() {
	hide_debug_files
}

teardown() {
	echo 1 >"$FTRACE"
	echo 1 >"$KPROBES"
	echo 1 >"$TRACEFS/tracing_on"
	: >"$TRACEFS/set_event_pid"
	: >"$TRACEFS/kprobe_events"
}

assert_kprobes_fire() {
	lprobe trace --json do_mkdirat -- mkdir -p "$(mktemp -u XXXXXX)" >hits
	assert_json hits -s 'length == 1'
}

# refused_under FILE NAME
refused_under() {
	local command

	lprobe add do_mkdirat
	echo 0 >"$1"
	for command in 'add do_rmdir' 'trace do_rmdir -- true' 'trace -- true' 'contention -- true' \
		'top --duration 1' 'export --textfile metrics --duration 1 --user' doctor; do
		# shellcheck disable=SC2086 # its words
		run -1 lprobe $command
		assert_contains "$output" "$2"
	done
	assert_contains "$(lprobe list 2>&1)" "$2"
	lprobe del do_mkdirat
	run -1 lprobe contention --source kprobe -- true
	assert_contains "$output" "$2"
	echo 1 >"$1"
	assert_kprobes_fire
}

@test "without ftrace, whatever needs a kprobe is refused, and ftrace stays whole" {
	refused_under "$FTRACE" kernel.ftrace_enabled
}

@test "kprobes that are switched off are noticed, also where debugfs is not mounted" {
	echo 0 >"$KPROBES"
	run -1 unshare -m sh -c 'umount -l /sys/kernel/debug; lprobe trace do_rmdir -- true'
	assert_contains "$output" kprobes/enabled
}

@test "a program is still traced while kprobes are switched off" {
	echo 0 >"$FTRACE"
	lprobe trace --json -x "$BUILD/fixtures/user/tenant" visit -- "$BUILD/fixtures/user/tenant" >hits
	assert_json hits -s 'length == 5'
}

@test "a switch that is off for a moment of a run is named" {
	run -0 lprobe trace do_mkdirat -- sh -c "echo 0 >$FTRACE; mkdir a; echo 1 >$FTRACE"
	assert_contains "$output" "kernel.ftrace_enabled was set"
	lprobe add do_mkdirat
	lprobe contention --json -- sh -c "echo 0 >$KPROBES; mkdir b; echo 1 >$KPROBES" >report
	assert_contains "$(jq -r '.notes[]' report)" "kprobes/enabled was set"
}

@test "a run that ends while ftrace is off leaves it whole" {
	run -0 lprobe trace do_mkdirat -- sh -c "echo 0 >$FTRACE"
	assert_contains "$output" "kernel.ftrace_enabled was set to 0"
	echo 1 >"$FTRACE"
	assert_kprobes_fire
	assert_kprobes_fire
}

@test "ftrace's own tracing_on and set_event_pid hide nothing" {
	echo 0 >"$TRACEFS/tracing_on"
	echo 1 >"$TRACEFS/set_event_pid"
	assert_kprobes_fire
}
