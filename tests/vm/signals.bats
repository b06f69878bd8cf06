#!/usr/bin/env bats
# Signals, readers that stall or leave, another command's lock, and CPUs that come and go.
# shellcheck disable=SC2016,SC2154 # the commands' shells have variables; `run` sets stderr
# modules: waits
# kernels: k612

load probing

WRITES=(--json --filter 'comm == "dd"' vfs_write)

setup_file() {
	hide_debug_files
}

teardown() {
	clear_probes
}

# start ARGUMENT...: lprobe in the background as $pid, with signals as at a terminal.
start() {
	env --default-signal lprobe "$@" 9<&- &
	pid=$!
}

has_ended() {
	! kill -0 "$pid" 2>/dev/null
}

# ends_with STATUS
ends_with() {
	local status=0

	wait_until 60 has_ended
	wait "$pid" || status=$?
	assert_equal "$status" "$1"
}

has_probes() {
	[ -n "$(<"$TRACEFS/kprobe_events")" ]
}

has_no_probes() {
	! has_probes
}

assert_nothing_left() {
	assert_equal "$(<"$TRACEFS/kprobe_events")$(ls -A /run/lprobe)" ""
}

# writes COUNT [CPU]
writes() {
	taskset -c "${2:-0}" dd if=/dev/zero of=/dev/null count="$1" status=none
}

# A FIFO that descriptor 9 keeps open and does not read.
stalled_pipe() {
	mkfifo pipe
	exec 9<>pipe
}

full_pipe() {
	stalled_pipe
	yes | head -c 65536 >pipe
}

hold_lock() {
	install -d -m 700 /run/lprobe
	exec 9</run/lprobe
	flock 9
}

# kernels: k510 k612 k73
@test "a CPU that is new or back is read, and the hits before that are owned up to" {
	local shown

	use_cpus 2
	start trace "${WRITES[@]}" >hits 2>log
	wait_until 60 grep -q Tracing log
	writes 7 1
	kill -STOP "$pid"
	use_cpus 1
	use_cpus 3
	writes 300 1
	kill -CONT "$pid"
	is_read() {
		taskset -c "$1" dd if=/dev/zero of=/dev/null count=1 status=none
		grep -q "\"cpu\":$1," hits
	}
	# The CPUs are opened in order.
	wait_until 60 is_read 2
	writes 50 1
	kill -INT "$pid"
	ends_with 0
	shown=$(grep -c '"cpu":1,' hits)
	assert_equal "$shown" 57
	assert_matches "$(<log)" 'Lost 0, and up to ([0-9]+) more while CPU 1, 2 went'
	((BASH_REMATCH[1] >= 300)) || fail "300 hits were missed: $(<log)"
}

@test "behind a stalled pipe, --duration removes the probe, and no hit is lost" {
	stalled_pipe
	start trace --duration 4 "${WRITES[@]}" -- \
		sh -c 'dd if=/dev/zero of=/dev/null count=2000 status=none; exec sleep 600' >pipe 2>log
	wait_until 60 grep -q Tracing log
	wait_until 60 has_no_probes
	exec 8<pipe 9<&-
	assert_equal "$(grep -c vfs_write <&8)" 2000
	ends_with 0
	assert_contains "$(<log)" "2000 hits. Lost 0."
}

@test "behind a stalled pipe, Ctrl-C ends trace, which counts the lines that it gave up" {
	stalled_pipe
	start trace "${WRITES[@]}" >pipe 2>log
	wait_until 60 grep -q Tracing log
	writes 2000
	kill -INT "$pid"
	ends_with 0
	assert_nothing_left
	exec 8<pipe 9<&-
	cat <&8 >hits
	assert_matches "$(<log)" 'the last ([0-9]+) lines were not written'
	assert_equal $(($(jq -s length hits) + BASH_REMATCH[1])) 2000
}

@test "a full pipe for both outputs holds back neither the recording nor the clearing up" {
	full_pipe
	start contention --source kprobe --type mutex -o saved.json -- \
		sh -c ': >started; exec sleep 600' >pipe 2>&1
	wait_until 120 test -e started
	has_probes
	kill -TERM "$pid"
	ends_with 1
	assert_nothing_left
	assert_json saved.json '.duration_ns > 0'
}

@test "a reader that has left leaves no probe behind" {
	stalled_pipe
	exec 8>pipe 9<&-
	start trace --duration 100ms vfs_write >&8 2>&8
	ends_with 0
	assert_nothing_left
}

@test "a wait for the lock names its holder, and a signal ends it before COMMAND is run" {
	hold_lock
	start contention -- touch started 2>log
	wait_until 60 grep -q "Waiting for .*holds the lock on /run/lprobe" log
	kill -INT "$pid"
	ends_with 130
	[ ! -e started ]
	start add vfs_read 2>add.log
	wait_until 60 grep -q "Waiting for" add.log
	kill -HUP "$pid"
	ends_with 1
	assert_nothing_left
}

@test "a run with --duration does not wait for the lock for ever, and add waits until it is free" {
	hold_lock
	start add vfs_read 2>log
	run -0 --separate-stderr timeout 100 lprobe trace --duration 100ms "${SYSCALL}sync"
	assert_contains "$stderr" "Going on without the lock"
	has_no_probes
	exec 9<&-
	ends_with 0
	has_probes
}

@test "a slow add tells how far it is, and Ctrl-C rolls it back" {
	start add 'tcp_*' 2>log
	wait_until 120 test -e /run/lprobe/pending
	until has_probes; do :; done
	kill -STOP "$pid"
	sleep 3.1
	kill -CONT "$pid"
	until [ -s log ] || has_ended; do :; done
	kill -INT "$pid"
	ends_with 1
	assert_matches "$(<log)" $'Placing probes: [0-9]+ of [0-9]+\\..*lprobe: interrupted\n  nothing was added'
	assert_nothing_left
}

@test "signal after signal does not cost the recording, even of a very long command" {
	start contention -o saved.json -- sh -c ': >started; exec sleep 600' "$(printf '%070000d' 0)" >report
	wait_until 120 test -e started
	while kill -INT "$pid" 2>/dev/null; do sleep 0.02; done
	ends_with 0
	assert_contains "$(<report)" "Linux"
	run -0 lprobe report saved.json
}

@test "the figures are saved before a command that will not end is waited for" {
	load_module waits
	start contention --probes none -o saved.json -- sh -c 'trap "kill -KILL $PPID" TERM
		echo semaphore 3 4 8000 >/proc/waits; : >started; while :; do sleep 0.1; done'
	wait_until 120 test -e started
	kill -INT "$pid"
	ends_with 137
	run -0 lprobe report saved.json
	assert_json saved.json 'any(.locks[]; .type == "semaphore") and any(.notes[]; test("[Nn]aming"))'
	lprobe list
}

@test "export serves a FIFO, and keeps to --duration when nothing reads it" {
	mkfifo metrics.prom
	start export --textfile metrics.prom --interval 200ms --duration 4 2>log
	cat metrics.prom >first
	assert_contains "$(<first)" lprobe_measured_seconds_total
	ends_with 0
	assert_contains "$(<log)" "nothing is reading it"
}

# lprobe is stopped while the program lives, so that /proc cannot stand in for the rings.
@test "--user names the lock of a program that ran only on CPUs that came online" {
	use_cpus 2
	export -f use_cpus
	LD_LIBRARY_PATH=$BUILD/fixtures/user lprobe contention --user --type pthread-mutex -o saved.json -- \
		bash -c 'rings() { grep -c perf_event /proc/$PPID/maps; }
			use_cpus 4
			until (($(rings) == 4 || SECONDS > 20)); do sleep 0.2; done
			kill -STOP $PPID; taskset -c 2,3 "$BUILD/fixtures/user/fight" global; kill -CONT $PPID' >report
	assert_json saved.json 'any(.locks[]; .name // "" | startswith("cache."))'
}
