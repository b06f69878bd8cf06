#!/usr/bin/env bats
# Five-level paging, and an arm64 processor with 48 bits of address and no signed pointers.
# kernels: (k612)
# machine: other width
# shellcheck disable=SC2016 # jq's variables

load naming

@test "the machine has the other width" {
	if [ "$HOSTTYPE" = aarch64 ]; then
		run -1 grep -qw paca /proc/cpuinfo
	else
		grep -qw la57 /proc/cpuinfo
	fi
}

@test "locks in slabs and in pages have their names" {
	use_cpus 4
	assert_workloads_named dir pipe mmap
}

@test "a stack goes on into the program, which is read through its page tables" {
	lprobe contention --json -- "$(type -P load)" dir 3 8 >r.json
	assert_json r.json '.frames as $frames | any(lock("inode.i_rwsem").paths[].stack[]; $frames[.].function == "dir_step")'
}
