#!/usr/bin/env bats
# Every workload's known lock is named on every kernel.
# kernels: all

load ../naming

export BATS_TEST_TIMEOUT=1800
WORKLOADS=(mmap fork signal dir pipe futex epoll socket clash ng-dentry ng-sock ng-flock ng-sem-sysv ng-pthread)

setup() {
	use_cpus 4
	start_conntrack
}

teardown() {
	stop_conntrack
}

# kernels: k510 k61 k612 k73
@test "the workloads' locks are named with debug files" {
	assert_workloads_named "${WORKLOADS[@]}"
}

@test "the workloads' locks are named without debug files" {
	hide_debug_files
	assert_workloads_named "${WORKLOADS[@]}"
}
