#!/usr/bin/env bats
# --locks on three whole modules at once.
# modules: holds
# kernels: k612

export BATS_TEST_TIMEOUT=900

load ../holds

# The kernel interrupts every other CPU three times to arm or disarm one probe, which under
# emulation waits for the host's scheduler. So one CPU is online, except under the load.
setup_file() {
	use_cpus 1
	hide_debug_files
	export XFS=$BATS_FILE_TMPDIR/xfs
	load_module holds
	modprobe -a xfs loop
	truncate -s 320M "$XFS.disk"
	mkfs.xfs -q "$XFS.disk"
	mkdir "$XFS"
	mount -o loop "$XFS.disk" "$XFS"
	start_conntrack
	for module in xfs nf_conntrack holds; do
		lprobe add -m $module --locks
	done
}

teardown_file() {
	umount "$XFS"
	lprobe del --all
}

# churn_files FOLDER SECONDS
churn_files() {
	local end=$((SECONDS + $2)) name

	while ((SECONDS < end)); do
		mkdir "$XFS/$1"
		for name in {1..20}; do
			echo "$name" >"$XFS/$1/$name"
		done
		sync -f "$XFS"
		rm -r "${XFS:?}/$1"
	done
}

@test "five minutes of mixed load on three probed modules leave the kernel's log clean" {
	export -f churn_files use_cpus
	# shellcheck disable=SC2016
	lprobe contention --source kprobe --json -- bash -c '
		use_cpus 3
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
		wait
		use_cpus 1' >run.json
	echo "# $(jq -c '{duration_ns, total, losses}, (.probes | group_by(.object)[] |
		{object: .[0].object, calls: map(.calls) | add, missed: map(.missed) | add})' run.json)"
	check run.json '.duration_ns >= 3e11 and .total.waits > 0 and
		([.probes[] | select(.hold_count > 100).object] | unique) == ["holds", "nf_conntrack", "xfs"]'
	assert_equal "$(kernel_complaints)" ""
}

@test "contention detaches from every site of xfs and nf_conntrack within a few seconds" {
	local list=/sys/kernel/debug/kprobes/list milliseconds

	export -f churn_files
	# shellcheck disable=SC2016
	lprobe contention --json -- bash -c 'churn_files brief 1
		grep -vc DISABLED "$1" >armed; echo "${EPOCHREALTIME/./}" >end' bash $list >run.json
	milliseconds=$(((${EPOCHREALTIME/./} - $(<end)) / 1000))
	echo "# $(<armed) probes detached and reported in $milliseconds ms"
	(($(<armed) > 1000 && milliseconds < 10000))
	assert_equal "$(grep -vc DISABLED $list)" 0
	check run.json 'any(.probes[]; .object == "xfs" and .hold_count > 0)'
}
