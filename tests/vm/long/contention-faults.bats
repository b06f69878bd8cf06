#!/usr/bin/env bats
# modules: waits
# shellcheck disable=SC2016 # jq's variables

load ../waits

setup_file() {
	load_module waits
	hide_debug_files
}

teardown() {
	sysctl -q kernel.kptr_restrict=0
	[ ! -d "$TRACEFS/events/lprobe" ] || lprobe del --all
}

# kernels: k612
@test "when the tables fill, the totals stay right and the message names the flag that helps" {
	measure --no-holders 'job many 32 220 200'
	holds '.total.lost > 0 and any(.losses[]; .kind == "rows" and (.cure | test("--map-scale")))' \
		'any(.locks[]; .name == "(many addresses)")'
	times_hold '.total.wait_ns - ([.locks[] | select(.type != "mutex").wait_ns] | add // 0) | near(15; $own.many.wait_ns)'
}

# kernels: k61
@test "CPUs may go offline and come online during a run" {
	lprobe add -m waits job_mutex
	export -f use_cpus
	measure 'use_cpus 3; job mutex 3 10 8000; use_cpus 1; job mutex 3 10 8000; use_cpus 2; job mutex 3 10 8000'
	holds 'probe("job_mutex").calls == 90'
	times_hold 'lock("plain_mutex").wait_ns | as_timed($own.mutex.wait_ns)'
}

# kernels: k61 k73
@test "with kptr_restrict=2 waits and calls are counted, and the missing names are explained" {
	lprobe add -m waits job_mutex
	sysctl -q kernel.kptr_restrict=2
	measure 'job mutex 3 10 8000; load mmap 1 4'
	holds 'probe("job_mutex").calls == 30' \
		'lock("mm_struct.mmap_lock").named_by == "known"' \
		'any(.notes[]; tostring | test("kptr_restrict"))'
	times_hold 'probe("job_mutex").wait_ns + $spinning >= 0.9 * $own.mutex.wait_ns'
}

# kernels: k612
@test "without BTF or root it says why, and without tracefs it still measures waits" {
	run -1 unshare -m sh -c 'mount -t tmpfs none /sys/kernel/btf && lprobe contention -- true'
	assert_contains "$output" CONFIG_DEBUG_INFO_BTF
	run -1 setpriv --reuid 65534 --clear-groups lprobe contention -- true
	assert_contains "$output" sudo
	unshare -m bash -c 'umount -l /sys/kernel/tracing /sys/kernel/debug
		lprobe contention --json -- bash -c "job mutex 3 5 3000"' >r.json
	holds 'lock("plain_mutex").waits > 0'
}

# kernels: k612
@test "a pattern, process or cgroup that does not exist is refused" {
	run -1 lprobe contention --probes nothing -- true
	assert_contains "$output" "no placed probe matches nothing"
	run -1 lprobe contention --pid 4000000 -- true
	assert_contains "$output" "no such task"
	run -1 lprobe contention --cgroup nowhere -- true
	assert_contains "$output" "no cgroup nowhere"
	run -1 lprobe contention --spin-holders -- true
	assert_contains "$output" contended_release
}
