#!/usr/bin/env bats
# Where a function's probe goes: one hit for each call, and return probes only on true entries.
# shellcheck disable=SC2153 # common sets BUILD

load common
load lines

SOURCES=$PROJECT/tests/fixtures/entries

@test "an inlined body is hit once a call, however it was duplicated" {
	local build name calls

	for build in 'gcc -O0' 'gcc -O2' 'gcc -O3' 'gcc -Os' 'clang-19 -O2' 'clang-19 -Os'; do
		$build -g -o copies "$SOURCES/copies.c"
		./copies >counts
		assert_equal "$(wc -l <counts)" 7
		while read -r name calls; do
			assert_equal "$build $name $(hits copies "$name")" "$build $name $calls"
		done <counts
	done
}

@test "a function that starts with a loop gets no return probe, and no false argument" {
	gcc -Os -g -o copies "$SOURCES/copies.c"
	run -1 lprobe add -n -x ./copies leading_loop%return
	assert_contains "$output" "jumps back to its first instruction"
	run -1 lprobe add -n -x ./copies 'leading_loop turns'
	assert_contains "$output" "starts with a loop"
	assert_hits 45 copies leading_loop+0
}

@test "folded functions are refused with each other's names, and aliases are not" {
	local build icf='-ffunction-sections -Wl,--icf=all'

	for build in 'gcc -DLINKAGE=static' "gcc -fno-ipa-icf $icf -fuse-ld=gold" \
		"gcc -DLINKAGE=static -fno-ipa-icf $icf -fuse-ld=gold" "clang-19 $icf -fuse-ld=lld"; do
		$build -O2 -g -o folded "$SOURCES/folded.c"
		run -1 lprobe add -n -x ./folded credit
		assert_contains "$output" "folded with debit"
		run -1 lprobe add -n -x ./folded debit
		assert_contains "$output" "folded with credit"
		assert_hits 2 folded review
	done
	assert_hits 2 folded debit+0
}

@test "a function is not folded with the wrappers that call it" {
	gcc -O2 -g -DCALLEE -c -o callee.o "$SOURCES/wrappers.c"
	gcc -O2 -g -o wrappers "$SOURCES/wrappers.c" callee.o
	assert_hits 3 wrappers dispose
}

@test "a function is found whatever its symbol is called" {
	gcc -O2 -g -o names "$SOURCES/names.c"
	assert_hits 3 names renamed
	clang-19 -O2 -g -funique-internal-linkage-names -o names "$SOURCES/names.c"
	assert_hits 3 names only_inlined
	clang-19 -O2 -g -flto -fuse-ld=lld -fvisibility=hidden -fsanitize=cfi-icall \
		-fno-sanitize-ignorelist -o names "$SOURCES/names.c"
	assert_hits 3 names hooked
}

@test "a return probe goes only where the unwind data shows an entry" {
	local name

	gcc -o fragments "$SOURCES/fragments.S"
	lprobe add -n --json -x ./fragments 'part_*%return' >plan.json
	assert_json plan.json '[.probes[].symbol] == ["part_called_entry", "part_tail_called_entry"]'
	for name in part_in_frame part_described_wrongly part_not_described; do
		run -1 lprobe add -n -x ./fragments "$name%return"
		assert_matches "$output" "not called|another function's frame|no unwind data"
	done
}

@test "a glob leaves out the parts of a split function, whatever they are called" {
	local suffix

	gcc -O2 -g -o copies "$SOURCES/copies.c"
	assert_contains "$(nm copies)" dispatch.cold
	for suffix in .warm .cold.1 .__part.2 _moved; do
		objcopy --redefine-sym "dispatch.cold=dispatch$suffix" copies split
		lprobe add -n --json -x ./split 'dispatch*' 'dispatch*%return' >plan.json
		assert_json plan.json '[.probes[].symbol] == ["dispatch", "dispatch"]'
	done
}

@test "a Rust function of the kernel is found by its name or its path" {
	local name vmlinux=("$(kernel_tree k73)"/usr/lib/debug/boot/vmlinux-*)

	for name in call_printk kernel::print::call_printk; do
		"$BUILD/lprobe" add -n --json -k "${vmlinux[0]}" "$name" >plan.json
		assert_json plan.json 'any(.probes[]; .symbol | endswith("5print11call_printk"))'
	done
}
