#!/usr/bin/env bats
# kernels: k61 k73
# shellcheck disable=SC2154,SC2016 # start_waiting sets it; jq's variables

load ../user
load ../declared

setup_file() {
	hide_debug_files
}

teardown() {
	remove_uprobes
}

@test "the newest Go, stripped or not, and a position-independent program that a C linker made" {
	for program in bank-new bank-new-stripped bank-pie-stripped; do
		lprobe contention --user -o $program -- "$DECLARED/$program" locks >$program.out
		grep '^{' $program.out >$program.account
	done
	assert_bank bank-new{,.account,} main.vault '^main.rates.guard$'
	assert_bank bank-new-stripped{,.account,} "lock in main.deposit" "^lock in main"
	assert_bank bank-pie-stripped{,.account,} "lock in main.deposit" "^lock in main"
}

@test "a Go function is timed for each goroutine while its stack moves, by a string" {
	for program in bank bank-new; do
		lprobe contention -x "$DECLARED/$program" --wait 'main.queue branch' -o report -- \
			sh -c "$DECLARED/$program queues >account" >/dev/null
		assert_as_accounted report account
	done
}

@test "two containers of one image share their probes, and no wait is counted twice" {
	modprobe overlay
	start_waiting in_container "$DECLARED/bank" wait locks
	mkfifo other
	in_container "$DECLARED/bank" wait <>other >other.said &
	wait_until 60 grep -q ready other.said
	lprobe contention --user --json -- sh -c 'echo >&7; cat <&8 >account' >report
	assert_bank report account app main.vault '^main.rates.guard$'
	assert_json report '.total.lost == 0'
}

@test "a program that is overwritten during the run loses its probes first, and the new one gets its own" {
	cp "$DECLARED/bank" app
	lprobe contention --user -o report -- bash -c 'mkfifo later
		./app wait <>later & wait_for_probes $!; echo >later; wait
		cp "$DECLARED/bank-new" app
		./app wait locks <>later >said & wait_for_probes $!; echo >later; wait' >/dev/null
	sed 1d said >account
	assert_bank report account app main.vault '^main.rates.guard$'
}

@test "top and export have declared waits, and filters apply to them" {
	start_waiting "$DECLARED/porter" wait serve wait
	lprobe export -x "$DECLARED/porter" --wait 'await_turn queue:string' --lock lobby --textfile metrics \
		--interval 1 7>&- &
	wait_until 120 test -s metrics
	echo >&7
	wait_until 60 grep -q '^lprobe_lock_waits_total{.*lobby.*} 5$' metrics
	assert_lacks "$(<metrics)" lift
}
