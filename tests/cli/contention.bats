#!/usr/bin/env bats
# `contention` refuses a wrong command line before it touches the kernel.
load common

# refused PIECE ARGUMENT...
refused() {
	run -2 lprobe contention "${@:2}"
	assert_contains "$output" "$1"
}

@test "a filter that can match nothing is wrong usage" {
	refused "no process is called me" --pid 1,me
	refused "not 7-3" --cpu 7-3
	refused "--caller needs a value" --caller ,
	refused "the types are spinlock, rwlock, mutex" --type mutexx
	refused "names or addresses" --lock 0x10,inode.i_rwsem
}

@test "options that contradict each other or are out of range are wrong usage" {
	refused "contradict" --no-holders --spin-holders
	refused "none takes no other" --probes none,xfs_ilock
	refused "from 1 to 64" --map-scale 65
	refused "-- COMMAND" sleep 1
}
