#!/usr/bin/env bats
# Addresses, the types that give a number a meaning, and what trace and count refuse at once.
# shellcheck disable=SC2016 # $retval is lprobe's

load common

# planned FILE SPEC: the file offset and the arguments.
planned() {
	lprobe add -n --json -x "$BUILD/fixtures/$1" "$2" | jq -r '.probes[].definition | sub("^[^ ]* [^:]*:"; "")'
}

address_of() {
	nm "$BUILD/fixtures/clerk" | awk -v name="$1" '$3 == name { print "0x" $1 }'
}

@test "an address in a stripped program is the place that its name was, if it starts an instruction" {
	local starts address offset

	assert_same "$(planned clerk-stripped "$(address_of tick)")" "$(planned clerk tick)"
	assert_same "$(planned clerk-stripped "$(address_of serve)%return")" "$(planned clerk serve%return)"
	starts=$(objdump -d --no-show-raw-insn --disassemble=serve "$BUILD/fixtures/clerk" | cut -d : -f 1)
	for offset in {1..12}; do
		printf -v address %x $(($(address_of serve) + offset))
		if grep -qx " *$address" <<<"$starts"; then
			run -0 lprobe add -n -x "$BUILD/fixtures/clerk-stripped" "0x$address"
		else
			run -1 lprobe add -n -x "$BUILD/fixtures/clerk-stripped" "0x$address"
			assert_contains "$output" "inside an instruction"
		fi
	done
	run -1 lprobe add -n -x "$BUILD/fixtures/clerk-stripped" "$(address_of sink)"
	assert_contains "$output" "has no code at that address"
}

@test "an address is fetched at its own size, and what is none is refused" {
	assert_matches "$(planned clerk 'dial peer->sin_addr:ip other:ip')" 'sin_addr=\+4\(%di\):x32 other=\+0\(%si\):u8\[16\]$'
	run -1 lprobe add -n -x "$BUILD/fixtures/clerk" 'tick key:ip'
	assert_contains "$output" "is no IP address"
}

@test "trace and count refuse what cannot work before they touch the kernel" {
	run -2 lprobe trace --slower 1ms vfs_read:3
	assert_contains "$output" "only a function's calls can be timed"
	run -2 lprobe trace --children vfs_read
	assert_contains "$output" "--children needs --pid, or a command"
	run -2 lprobe count --by '$retval' vfs_read
	assert_contains "$output" "needs a %return probe"
	run -2 lprobe count --by 'a-b' vfs_read
	assert_contains "$output" "--by a-b: unexpected -"
}
