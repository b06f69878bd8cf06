#!/usr/bin/env bats
# kernels: k612
# modules: waits
# boot: mitigations=auto spectre_v2=retpoline retbleed=stuff,force
# The kernel makes every call lead into the padding before its function.
# shellcheck disable=SC2016 # jq's variables

load ../waits

setup_file() {
	dmesg | grep -q 'callthunks: Setting up call depth tracking'
	load_module waits
	hide_debug_files
}

teardown() {
	[ ! -d "$TRACEFS/events/lprobe" ] || lprobe del --all
}

@test "--locks finds the lock calls in code that is read from memory" {
	lprobe add --locks do_unlinkat
	lprobe add -m waits --locks job_outer
	touch victim
	measure 'rm victim; job outer 1 3 0'
	holds 'any(.probes[]; .function == "do_unlinkat" and .calls >= 1)' \
		'[.probes[] | select(.function == "job_outer").calls] == [3]'
}

@test "a holder that ends in a jump to the unlock is found from the call of it" {
	measure 'job long 1 20 20000 & job brief 2 20 2000; wait'
	holds 'any(lock("convoy_mutex").holders[]; .function == "hold_long")' \
		'none(lock("convoy_mutex").holders[]; .function == "job_long")'
}

@test "a plan from the patched code in memory is the plan from the file" {
	local places='[.probes[] | [.event, .symbol, .offset]]'

	lprobe add -n --json --locks do_unlinkat pipe_write >memory.json
	show_debug_files
	lprobe add -n --json --locks do_unlinkat pipe_write >file.json
	assert_same "$(jq -c "$places" memory.json)" "$(jq -c "$places" file.json)"
}
