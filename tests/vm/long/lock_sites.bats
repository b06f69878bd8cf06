#!/usr/bin/env bats
# --locks on real modules.
# kernels: k612

load ../holds

# Prints how many of the probes on a module are armed.
armed() {
	grep " $1 " /sys/kernel/debug/kprobes/list | grep -vc DISABLED || true
}

@test "the clash workload names nf_conntrack_locks and its sites" {
	use_cpus 4
	start_conntrack
	lprobe add -m nf_conntrack --locks
	lprobe contention --json -- load clash 2 4 >clash.json
	stop_conntrack
	check clash.json '[.probes[] | select(.calls > 0 and (.lock // "" | startswith("nf_conntrack_locks[")))] |
		length > 0 and all(.[]; .hold_count > 0 and (.file | endswith("nf_conntrack_core.c")))'
	assert_equal "$(armed nf_conntrack)" 0
	lprobe del nf_conntrack__locks
}
