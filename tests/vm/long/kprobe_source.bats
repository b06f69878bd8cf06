#!/usr/bin/env bats
# modules: holds
# kernels: k612

export BATS_TEST_TIMEOUT=600

load ../holds

JOBS=('mutex 8 20000 3' 'writer 8 20000 3' 'rtmutex 8 20000 3')

setup_file() {
	load_module holds
}

@test "each source's top lock is among the other's top three, for every workload" {
	local mode

	use_cpus 4
	start_conntrack
	for mode in mmap fork signal dir pipe futex epoll socket clash; do
		lprobe contention --source tracepoint -o tracepoint.json -- \
			lprobe contention --source kprobe -o kprobe.json -- load $mode 5 4 >/dev/null
		jq -sc 'map([.locks[:3][].name | gsub("\\[[0-9]+\\]"; "[*]")])' {tracepoint,kprobe}.json >top.json
		echo "# $mode $(<top.json)"
		assert_json top.json '. as [$a, $b] | any($a[]; . == $b[0]) and any($b[]; . == $a[0])'
	done
}

# Each run has its own waiting, so the two sources watch the same one.
@test "both sources give the same totals for sleeping locks" {
	# shellcheck disable=SC2016
	lprobe contention --source tracepoint -o tracepoint.json -- \
		lprobe contention --source kprobe -o kprobe.json -- \
		sh -c 'for job; do echo "$job" >/proc/holds; done' sh "${JOBS[@]}" >/dev/null
	jq -s '{locks: .[0].locks, other: .[1], probes: []}' kprobe.json tracepoint.json >both.json
	check both.json '. as $run | all("held_mutex", "held_rwsem", "held_rtmutex"; . as $name |
		$run | lock($name).wait_ns | near(15; $run.other | lock($name).wait_ns))'
}

# kernels: k510
@test "without tracepoints it is the default, also without debug files and beside another run" {
	hide_debug_files
	lprobe contention -o outer.json -- lprobe contention -o inner.json -- \
		sh -c 'echo mutex 8 5000 3 >/proc/holds' >/dev/null
	jq -s '{locks: .[0].locks, source: .[0].source, other: .[1], probes: []}' inner.json outer.json >both.json
	check both.json '.source == "kprobe" and lock("held_mutex").waits > 0 and
		lock("held_mutex").waits == (.other | lock("held_mutex").waits)'
	run -1 lprobe contention --source tracepoint --duration 1
	assert_contains "$output" "no lock contention tracepoints"
}
