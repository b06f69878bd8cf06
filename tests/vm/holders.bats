#!/usr/bin/env bats
# modules: holding
# kernels: k612 (k61 k73)
# Holders of locks that have no owner field, and stacks that go on into programs.
# shellcheck disable=SC2016 # jq's variables

load holders

setup_file() {
	load_module holding
}

@test "a reader of mmap_lock is the cause though the lock names another, and waits show the program" {
	measure 'holding mmap 150 4 visit'
	keeper_is_cause rwsem sleeping with_mmap
	holds "$ASKED"' | (.paths | map(.wait_ns) | add) == .wait_ns and (.paths | map(.waits) | add) == .waits'
	for function in early late; do
		times_hold ".frames as \$frames | [$ASKED.paths[] | select(any(\$frames[.stack[]]; .function == \"ask_$function\"))] |
			map(.wait_ns) | add | near(30; \$own.${function}_ns)"
	done
}

@test "with an mmap_lock held for good, the report comes and names the reader" {
	stall mmap idle visit
	report
	keeper_is_stuck_cause with_mmap
	report --user
	keeper_is_stuck_cause with_mmap
	end_stall
}

@test "an OFD lock's holder is found by its open file, and given its cgroup" {
	mkdir /sys/fs/cgroup/keepers
	measure 'echo 0 >/sys/fs/cgroup/keepers/cgroup.procs; holding ofd 150 4'
	keeper_is_cause file-lock sleeping keep_lock
	rmdir /sys/fs/cgroup/keepers
	holds "$ASKED.holders[0].cgroup == \"/keepers\""
}
