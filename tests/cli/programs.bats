#!/usr/bin/env bats
# shellcheck disable=SC2016 # jq's variables
load common

FIXTURES=$BUILD/fixtures/user

# file_offset FILE SYMBOL: by binutils.
file_offset() {
	objdump -dF "$1" | sed -n "s/^[0-9a-f]* <$2> (File Offset: \(0x[0-9a-f]*\)):/\1/p"
}

@test "a function's place is its file offset, whichever linker made the file" {
	local link

	for link in ld fixed static gold lld mold; do
		lprobe add -n --json -x "$FIXTURES/calls-$link" rare >plan
		assert_json plan --argjson at $(($(file_offset "$FIXTURES/calls-$link" rare))) \
			'[.probes[] | [.kind, .file_offset]] == [["uprobe", $at]]'
	done
}

@test "an offset is taken where objdump starts an instruction, and nowhere else" {
	local starts first offset

	starts=$(objdump -d --no-show-raw-insn --disassemble=plain "$FIXTURES/calls-ld" |
		sed -n 's/^ *\([0-9a-f]*\):\t.*/\1/p')
	first=0x${starts%%$'\n'*}
	for offset in {0..15}; do
		run lprobe add -n -x "$FIXTURES/calls-ld" "plain+$offset"
		if grep -qx "$(printf %x $((first + offset)))" <<<"$starts"; then
			assert_equal "$status" 0
		else
			assert_contains "$output" "inside an instruction"
		fi
	done
}

@test "an instruction that the kernel would not step over is never probed" {
	lprobe add -n --json -x "$FIXTURES/calls-ld" atomic_first >plan
	assert_json plan '[.probes[].offset] == [4]'
}

@test "add accepts every name that funcs prints" {
	local program

	for program in classes guards crab gopher libshop.so.1; do
		lprobe funcs --json -x "$FIXTURES/$program" |
			jq -r '.functions | (length / 60 | ceil) as $step | .[range(0; length; $step)].name' >names
		[ -s names ]
		run -0 "$BUILD/lprobe" add -n -x "$FIXTURES/$program" --from names
	done
}

@test "an IFUNC is probed in the functions that its resolver can return" {
	lprobe add -n --json -x "$FIXTURES/calls-static" picked >plan
	assert_json plan '[.probes[].symbol] | sort == ["pick_large", "pick_small"]'
}

@test "libc is the loader's, and the resolver of its memcmp is not probed" {
	local libc resolver

	libc=$(realpath "$(ldd "$FIXTURES/calls-ld" | awk '/libc.so/ { print $3 }')")
	resolver=$(nm -D "$libc" | sed -n 's/ i memcmp@.*//p')
	[ -n "$resolver" ]
	lprobe add -n --json -x libc memcmp >plan
	assert_json plan --arg libc "$libc" --argjson resolver $((0x$resolver)) \
		'.probes | length > 1 and all(.binary == $libc and .file_offset != $resolver)'
}

@test "an IFUNC whose implementation is elsewhere is refused with the reason" {
	run -1 lprobe add -n -x libc gettimeofday
	assert_contains "$output" "is an IFUNC"
}

@test "a return probe is refused where it would break the program" {
	run -1 lprobe add -n -x "$FIXTURES/gopher" main.descend%return
	assert_contains "$output" "would crash a Go program"
	run -1 lprobe add -n -x "$FIXTURES/calls-ld" _start%return
	assert_matches "$output" "cannot probe _start%return: .*return"
	run -1 lprobe add -n -x libc _setjmp%return
	assert_contains "$output" "its own return address"
}

@test "a debug file leads to its program, or is refused" {
	lprobe add -n --json -x "$FIXTURES/calls-split.debug" plain >plan
	assert_json plan --arg program "$FIXTURES/calls-split" '[.probes[].binary] == [$program]'
	cp "$FIXTURES/calls-split.debug" lonely.debug
	cp "$FIXTURES/calls-lld" lonely
	run -1 lprobe add -n -x lonely.debug plain
	assert_contains "$output" "is a debug file"
}

@test "a name that could mean several functions, or no overload, version or marker, lists the choices" {
	run -1 lprobe add -n -x "$FIXTURES/classes" add
	assert_contains "$output" "shop::Shelf::add; shop::Till::add"
	run -1 lprobe add -n -x "$FIXTURES/classes" 'shop::Till::add(char *)'
	assert_contains "$output" "shop::Till::add(char const*)"
	run -1 lprobe add -n -x "$FIXTURES/libshop.so.1" answer@V3
	assert_contains "$output" V2
	run -1 lprobe add -n -x "$FIXTURES/calls-ld" %shop:bought
	assert_contains "$output" %shop:sold
}

@test "operators get events of their own" {
	lprobe add -n --json -x "$FIXTURES/classes" 'shop::Till::op*' >plan
	assert_json plan '[.probes[].event] | unique | length == 2'
}

@test "the first line of a C++ function is its entry" {
	local line

	line=$(sed -n '/void risky(/=' "$PROJECT/tests/fixtures/user/classes.cc")
	lprobe add -n --json -x "$FIXTURES/classes" "classes.cc:$line" >plan
	assert_json plan '[.probes[] | [.symbol, .offset]] == [["_ZN4shop5riskyEi", 0]]'
}

@test "what is no program is refused" {
	run -1 lprobe add -n -x no-such-program main
	run -1 lprobe add -n -x /etc/passwd main
	run -1 lprobe add -n -p 2147483647 main
	run -2 lprobe add -n -p 0 main
	run -2 lprobe add -n -x libc -m xfs main
}

@test "a line of a Go file is in its own function" {
	local line

	line=$(sed -n '/return 1$/=' "$PROJECT/tests/fixtures/user/gopher.go")
	lprobe add -n --json -x "$FIXTURES/gopher" "gopher.go:$line" >plan
	assert_json plan --argjson line "$line" '[.probes[] | [.symbol, .line]] == [["main.descend", $line]]'
	run -1 lprobe add -n -x "$FIXTURES/gopher" main.descend:11
}
