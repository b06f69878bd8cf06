#!/usr/bin/env bats
# Split DWARF, and files that are packed or large.

load common
load lines

# build_split COMPILER [FLAG]...: in obj/, a program of two units that runs put() five times.
build_split() {
	rm -rf obj && mkdir obj
	printf 'extern volatile int sink;\nstatic inline void put(int n)\n{\n\tsink = n;\n}\n' >put.h
	printf '#include "put.h"\nvolatile int sink;\nvoid (*volatile hook)(int) = put;\nvoid b(int);\nint main(void) { put(1); hook(2); b(3); }\n' >a.c
	printf '#include "put.h"\nvoid b(int n) { put(n); put(n + 1); put(9); }\n%s\n' "${MORE:-}" >b.c
	for unit in a b; do
		"$@" -O2 -g -gsplit-dwarf -c -o obj/$unit.o $unit.c
	done
	"$1" -o obj/program obj/{a,b}.o
}

# finds_all PROGRAM [OPTION]...
finds_all() {
	assert_hits 5 "$1" put "${@:2}"
	assert_hits 5 "$1" put.h:4 "${@:2}"
	lprobe add -n --json -x "./$1" "${@:2}" 'b n' >plan.json
	assert_json plan.json '.probes[0].definition | endswith(" n=%di:s32")'
}

@test "a .dwp serves in place of the .dwo files, in GNU's form and in DWARF 5's" {
	for way in 'dwp gcc -gdwarf-4' 'llvm-dwp-19 gcc -gdwarf-4' 'llvm-dwp-19 clang-19 -gdwarf-4' \
		'llvm-dwp-19 clang-19 -gdwarf-5'; do
		echo "$way"
		# shellcheck disable=SC2086 # the words are a command
		build_split ${way#* }
		"${way%% *}" -o obj/program.dwp obj/{a,b}.dwo
		rm obj/*.dwo
		finds_all obj/program
	done
	objcopy --compress-debug-sections=zstd obj/program.dwp
	objcopy --only-keep-debug obj/program obj/program.debug
	objcopy --strip-debug --add-gnu-debuglink=obj/program.debug obj/program
	finds_all obj/program
}

@test "a .dwo is found where it was built, beside the program or under --symfs, also packed" {
	for compiler in gcc clang-19; do
		build_split $compiler -ffile-prefix-map="$PWD"=/nowhere
		finds_all obj/program
		rm -rf root && mkdir root && mv obj/*.dwo root
		objcopy --compress-debug-sections=zstd root/a.dwo
		finds_all obj/program --symfs root
	done
}

@test "a missing or stale .dwo or .dwp is named, and what it hides is listed as skipped" {
	MORE='int older;' build_split clang-19
	llvm-dwp-19 -o old.dwp obj/b.dwo
	mv obj/b.dwo old.dwo
	build_split clang-19
	rm obj/b.dwo
	for state in 'true=b.dwo is missing' 'cp old.dwp obj/program.dwp=program.dwp is of another build' \
		'cp old.dwo obj/b.dwo=b.dwo is of another build' 'truncate -s 99 obj/b.dwo=b.dwo: it is cut off'; do
		${state%=*}
		for spec in put put.h:4; do
			assert_equal "$(hits obj/program $spec)" 2
			assert_contains "$(jq -r '.skipped[].reason' plan.json)" "${state#*=}"
		done
	done
	run -1 lprobe add -n -x obj/program 'b n'
	assert_contains "$output" b.dwo
}

@test "a module is read from several frames, streams or members, and after a skippable frame" {
	echo 'int serve(void) { return 1; }' | gcc -O2 -g -xc -c -o m.ko -
	for packer in gzip xz zstd; do
		{ head -c 700 m.ko | $packer && tail -c +701 m.ko | $packer; } >m.ko.$packer
	done
	pzstd -q -o m.ko.pzstd m.ko
	zstd -q --long=30 <m.ko >m.ko.long
	for file in m.ko.*; do
		lprobe add -n --json -m "./$file" serve >plan.json
		assert_json plan.json '.probes | map(.symbol) == ["serve"]'
	done
}

@test "compressed sections may unpack to as much as memory allows, but not to more than they can" {
	echo 'int twice(int number) { return number * 2; } int main(void) { return twice(0); }' >a.c
	gcc -g a.c
	objcopy --dump-section .debug_str=strings a.out
	truncate -s 800M strings
	objcopy --update-section .debug_str=strings a.out
	objcopy --compress-debug-sections=zstd a.out
	assert_contains "$("$BUILD/lprobe" add -n -x ./a.out 'twice number')" number=
	# The size is the third field of the section's header.
	offset=$(objdump -h a.out | awk '$2 == ".debug_str" { print $6 }')
	printf '\x01' | dd of=a.out bs=1 seek=$((0x$offset + 8 + 5)) conv=notrunc status=none
	run -1 lprobe add -n -x ./a.out 'twice number'
	assert_contains "$output" ".debug_str is damaged"
}
