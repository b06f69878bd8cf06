#!/usr/bin/env bats
# Runs the commands that docs/from-perf.md gives for bcc's tools, as they stand there.
# kernels: k510 k61 k73

load ../everyday

# in_place_of TOOL COMMAND...
in_place_of() {
	local line

	line=$(sed -n "s/^| \`$1[ \`][^|]*| \`\\(lprobe [^\`]*\\)\`.*/\\1/p" "$PROJECT/docs/from-perf.md")
	assert_matches "$line" '^lprobe '
	run -0 --separate-stderr bash -c "$line --children -- \"\$@\"" - "${@:2}"
}

@test "funclatency" {
	in_place_of funclatency clerk orders
	assert_matches "$output" ' 3 +[0-9.]+ m?s +[0-9.]+ m?s +do_nanosleep'
	assert_matches "$output" 'under +[0-9.]+ m?s +[1-3] +#'
}

@test "funcslower" {
	in_place_of funcslower clerk files
	assert_matches "$output" ' m?s vfs_read file=.* count=4242 retval=11'
}

@test "funccount" {
	in_place_of funccount clerk files
	assert_matches "$output" ' 1  vfs_mkdir'
}

@test "stackcount" {
	in_place_of stackcount clerk orders
	assert_matches "$output" ' 3  do_nanosleep
 +do_nanosleep\+0x[0-9a-f]+
 +hrtimer_nanosleep\+'
}

@test "argdist" {
	in_place_of argdist clerk files
	assert_matches "$output" ' 5  vfs_write +4242'
}

@test "klockstat" {
	use_cpus 2
	in_place_of klockstat load pipe 3 4
	assert_matches "$output" 'pipe_(read|write)'
}

@test "offwaketime" {
	use_cpus 2
	in_place_of offwaketime load dir 3 4
	assert_matches "$output" 'load \([0-9]+\)'
	assert_contains "$output" inode.i_rwsem
}
