#!/usr/bin/env bats
# arm64's files, read on this machine. binutils says what is in them.
load common

setup_file() {
	local files=("$(kernel_tree karm)"/usr/lib/debug/boot/vmlinux-*)

	export VMLINUX=${files[0]}
}

# assert_decoded FILE LEAST: all of its raw code is decoded as objdump has it.
assert_decoded() {
	list_insns <"$1" >decoded
	run -0 /usr/bin/python3 -B "$BATS_TEST_DIRNAME/insn_facts.py" "$1" decoded
	assert_matches "$output" '^[0-9]+ checked, 0 wrong$'
	((${output%% *} >= $2))
}

# disassemble FUNCTION
disassemble() {
	local start size

	read -r start size _ < <(aarch64-linux-gnu-nm -S "$VMLINUX" | grep " $1\$")
	aarch64-linux-gnu-objdump -d --start-address="0x$start" \
		--stop-address="$(printf %#x $((0x$start + 0x$size)))" "$VMLINUX" | grep -P '^\w+:\t'
}

@test "the kernel's instructions are decoded as objdump has them" {
	aarch64-linux-gnu-objcopy -O binary -j .text "$VMLINUX" text
	head -c 400000 text >code
	assert_decoded code 90000
}

@test "so are random words" {
	/usr/bin/python3 -c "import random, sys; random.seed(${SEED:-1}); sys.stdout.buffer.write(random.randbytes(400000))" >code
	assert_decoded code 30000
}

@test "a function is probed before ftrace's nops, with its own line and its arguments' registers" {
	lprobe add -n --json -k "$VMLINUX" 'vfs_read file count' 'vfs_read%return $retval' >plan.json
	assert_json plan.json '.probes | length == 2 and all(.offset == 0 and .file == "fs/read_write.c") and
		(.[0].definition | test("vfs_read\\+0 file=%x0:\\w+ count=%x2:u64$"))'
}

@test "--locks probes each call of a mutex, and counts the inline spinlocks that it cannot time" {
	local calls

	calls=$(disassemble pipe_write | grep -c 'bl.*<mutex_lock>')
	lprobe add -n --json -k "$VMLINUX" --locks pipe_write >plan.json
	assert_json plan.json --argjson calls "$calls" '[.probes[] | select(.event | endswith("__lock"))] | length == $calls'
	calls=$(disassemble __lock_sock | grep -c 'bl.*<queued_spin_lock_slowpath>')
	run -1 lprobe add -n -k "$VMLINUX" --locks __lock_sock
	assert_matches "$output" "inline, in $calls place.* no probe can time a hold.*lprobe contention"
}

@test "a function with weak aliases is shown under the name that was asked for" {
	run -0 lprobe add -n -k "$VMLINUX" cpu_show_not_affected
	assert_contains "$output" "1 place:"
	assert_contains "$output" "cpu_show_not_affected+0  .text"
}
