#!/usr/bin/env bats
# modules: holds
# kernels: k612

BATS_TEST_TIMEOUT=1200

load ../holds

# Mounts a new XFS on ./xfs.
mount_xfs() {
	modprobe -a xfs loop
	truncate -s 320M disk
	mkfs.xfs -q disk
	mkdir xfs
	mount -o loop disk xfs
}

teardown() {
	! mountpoint -q xfs || umount xfs
	lprobe del --all
}

churn_files() {
	while ((SECONDS < $2)); do
		mkdir "xfs/$1"
		for name in {1..20}; do
			echo "$name" >"xfs/$1/$name"
		done
		sync -f xfs
		rm -r "xfs/$1"
	done
}

@test "contention detaches from every site of xfs and nf_conntrack within a few seconds" {
	mount_xfs
	start_conntrack
	lprobe add -m xfs --locks
	lprobe add -m nf_conntrack --locks
	mkfifo go
	lprobe contention --json -- cat go >run.json &
	exec 3>go
	churn_files one $((SECONDS + 2))
	(($(grep -vc DISABLED /sys/kernel/debug/kprobes/list) > 1000))
	local start=${EPOCHREALTIME/./}
	exec 3>&-
	wait_until 10 sh -c '! grep -qv DISABLED /sys/kernel/debug/kprobes/list'
	echo "# detached in $(((${EPOCHREALTIME/./} - start) / 1000)) ms"
	wait $!
	check run.json 'any(.probes[]; .object == "xfs" and .hold_count > 0)'
}

@test "each source's top lock is among the other's top three, for every workload" {
	local mode

	use_cpus 4
	start_conntrack
	for mode in mmap fork signal dir pipe futex epoll socket clash; do
		lprobe contention --source tracepoint -o tracepoint.json -- \
			lprobe contention --source kprobe -o kprobe.json -- load $mode 10 4 >/dev/null
		jq -sc 'map([.locks[:3][].name | gsub("\\[[0-9]+\\]"; "[*]")])' {tracepoint,kprobe}.json >top.json
		echo "# $mode $(<top.json)"
		assert_json top.json '. as [$a, $b] | any($a[]; . == $b[0]) and any($b[]; . == $a[0])'
	done
}

# kernels: k510 k612
@test "five minutes of mixed load on three probed modules leave the kernel's log clean" {
	local module

	use_cpus 4
	load_module holds
	mount_xfs
	start_conntrack
	for module in xfs nf_conntrack holds; do
		lprobe add -m $module --locks
	done
	export -f churn_files
	# shellcheck disable=SC2016
	lprobe contention --source kprobe --json -- bash -c '
		churn_files one 300 &
		churn_files two 300 &
		load clash 300 2 &
		while ((SECONDS < 300)); do
			for job in mutex writer reader rtmutex irqsave spin write_lock read_lock busy; do
				echo "$job 50 50 4" >/proc/holds
			done
		done &
		while ((SECONDS < 300)); do
			for mode in mmap fork signal dir pipe futex epoll socket; do
				load $mode 2 3
			done
		done
		wait' >run.json
	echo "# $(jq -c '{duration_ns, total, losses}, (.probes | group_by(.object)[] |
		{object: .[0].object, calls: map(.calls) | add, missed: map(.missed) | add})' run.json)"
	check run.json '.duration_ns >= 3e11 and .total.waits > 0 and
		([.probes[] | select(.hold_count > 100).object] | unique) == ["holds", "nf_conntrack", "xfs"]'
	assert_equal "$(kernel_complaints)" ""
}
