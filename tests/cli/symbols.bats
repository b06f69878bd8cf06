#!/usr/bin/env bats
# Planning from files alone: formats, debug files, damaged input, and perf probe's forms.
# shellcheck disable=SC2016 # $params and the like are lprobe's, not the shell's

load common

SOURCE=$PROJECT/tests/fixtures/layout/module.c

# build_module FILE [FLAG]...: two units with an inlined helper each. $COMPILER and $VERSION vary it.
build_module() {
	local entry

	for entry in first second; do
		"${COMPILER:-gcc}" -O2 -g -ffunction-sections -DENTRY=$entry -DVERSION="${VERSION:-1}" "${@:2}" -c -o "$1-$entry.o" "$SOURCE"
	done
	ld -r --build-id -o "$1" "$1"-{first,second}.o
}

# build_library FILE [FLAG]...
build_library() {
	build_module "$1.o" -fPIC "${@:2}"
	gcc -shared -Wl,--build-id -o "$1" "$1".o-{first,second}.o
}

# finds_helper OPTION...: both inlined copies, with their argument and line.
finds_helper() {
	lprobe add -n --json "$@" 'helper point->y' >plan.json
	assert_json plan.json '(.probes | map(.symbol)) == ["first", "second"] and
		all(.probes[]; .inlined and (.file | endswith("layout/module.c")) and (.definition | test(" y=\\+4\\(%\\w+\\):s32$")))'
}

strip_into() {
	objcopy --only-keep-debug "$1" "$2"
	objcopy --strip-debug "$1"
}

build_id_path() {
	readelf -n "$1" | sed -nE 's|.*Build ID: (..)(.*)|usr/lib/debug/.build-id/\1/\2.debug|p'
}

kernel_file() {
	find "$(kernel_tree "$1")/usr/lib/debug" -name "$2" -print -quit
}

@test "a module is read plain, or packed with xz, zstd or gzip" {
	build_module m.ko
	xz -k m.ko
	zstd -q m.ko
	gzip -k m.ko
	for file in m.ko m.ko.xz m.ko.zst m.ko.gz; do
		finds_helper -m "$file"
	done
}

@test "DWARF 4 and 5 from gcc and clang are read, also from compressed sections" {
	for COMPILER in gcc clang-19; do
		for version in 4 5; do
			build_module m.ko -gdwarf-$version
			finds_helper -m m.ko
			compare_searches m.ko 3
			compare_lines m.ko 500
		done
	done
	for method in zlib zlib-gnu zstd; do
		objcopy --compress-debug-sections=$method m.ko packed.ko
		finds_helper -m packed.ko
	done
}

@test "a debug file is found by debuglink, by build id and under --symfs" {
	build_module m.ko
	strip_into m.ko apart.debug
	run -1 lprobe add -n -m m.ko helper
	mkdir -p "root/$(dirname "$(build_id_path m.ko)")"
	cp apart.debug "root/$(build_id_path m.ko)"
	finds_helper -m m.ko --symfs root
	objcopy --add-gnu-debuglink=apart.debug m.ko
	finds_helper -m m.ko
}

@test "a debug file of another build is refused by its build id" {
	build_module m.ko
	VERSION=2 build_module other.ko
	objcopy --strip-debug m.ko
	cp other.ko m.ko.debug
	run -1 lprobe add -n -m m.ko first:2
	assert_matches "$output" "no debug data for m.*m.ko.debug is of another build: its build id is [0-9a-f]{40}, not"
}

@test "dwz companions, split DWARF and LTO are followed" {
	build_library a.so
	cp a.so b.so
	dwz -m "$PWD/common.debug" a.so b.so
	finds_helper -x ./a.so
	rm common.debug
	run -1 lprobe add -n -x ./a.so helper
	assert_contains "$output" "common.debug is missing"
	build_library split.so -gsplit-dwarf
	finds_helper -x ./split.so
	gcc -O2 -g -flto -fPIC -shared -o lto.so "$SOURCE"
	assert_contains "$(lprobe add -n -x ./lto.so helper)" "1 place"
}

@test "debuginfod is asked when DEBUGINFOD_URLS is set" {
	build_module m.ko
	mkdir served
	strip_into m.ko served/m.debug
	port=$((20000 + RANDOM % 20000))
	# The server listens on every address, so it gets a network with only loopback.
	export -f finds_helper assert_json json_is_true fail wait_until
	export STRICT_JQ_DIRECTORY
	DEBUGINFOD_CACHE_PATH=$PWD/cache unshare -rn bash -ec '
		ip link set lo up
		debuginfod -d index -p "$1" -F served >server.log 2>&1 3>&- &
		trap "kill $!" EXIT
		export DEBUGINFOD_URLS=http://127.0.0.1:$1
		ready() { rm -rf cache && debuginfod-find debuginfo m.ko >/dev/null 2>&1; }
		wait_until 60 ready
		rm -r cache
		finds_helper -m m.ko' - "$port"
}

@test "a module with more than 65,279 sections has every function in its own" {
	awk 'BEGIN { for (i = 0; i < 66000; i++)
		printf ".section .text.f%d,\"ax\"\n.type f%d,@function\nf%d: nop\nret\n.size f%d,2\n", i, i, i, i }' | as -o many.ko
	lprobe add -n --json -m many.ko f0 f65276 f65300+1 f65999 >plan.json
	assert_json plan.json '(.probes | map(.section)) == [".text.f0", ".text.f65276", ".text.f65300", ".text.f65999"]'
	assert_equal "$(lprobe funcs -m many.ko | wc -l)" 66000
}

@test "a value that is optimised out is refused by name" {
	build_module m.ko
	line=$(grep -n 'line: after its last use' "$SOURCE" | cut -d : -f 1)
	run -1 lprobe add -n -m m.ko "module.c:$line spent"
	assert_contains "$output" "spent is optimised out here"
	lprobe vars --json --all -m m.ko "module.c:$line" >vars.json
	assert_json vars.json '.places[0].variables | map([.name, .type, .readable]) ==
		[["point", "const struct point *", true], ["spent", "int", false]]'
	run -1 lprobe add -n -m m.ko first spent
	assert_contains "$output" "quote it with its probe: 'first spent'"
}

@test "lines shows the source and marks what add accepts" {
	build_module m.ko
	lprobe lines --json -m m.ko first >lines.json
	assert_json lines.json '.lines | (first.text | startswith("int ENTRY(")) and last.text == "}" and (map(select(.probeable)) | length > 3)'
	mapfile -t specs < <(jq -r '.lines[] | select(.probeable) | "first:\(.relative)"' lines.json)
	lprobe add -n -m m.ko "${specs[@]}"
	run -1 lprobe add -n -m m.ko first:99
	assert_contains "$output" "past the function's last line"
}

@test "a cut-off, malformed or oversized file gets a clear error" {
	build_module m.ko
	head -c 2000 m.ko >cut.ko
	xz -c m.ko | head -c 500 >cut.ko.xz
	echo text >text.ko
	mkfifo pipe.ko
	{ head -c 64 m.ko && head -c 600M /dev/zero; } | zstd -q -1 -o bomb.ko.zst
	for case in 'cut.ko=cut off' 'cut.ko.xz=damaged or cut off' 'text.ko=not an ELF file' \
		'pipe.ko=not a regular file' 'bomb.ko.zst=limit of 512 MiB' 'none.ko=No such file'; do
		run -1 "$BUILD/lprobe" add -n -m "${case%=*}" first
		assert_matches "$output" "${case%=*}: .*${case#*=}"
	done
}

@test "a file of SPECs reads the same with comments, Windows line ends or UTF-16" {
	build_module m.ko
	printf '# a comment\n\n-m m.ko first%%return $retval  # another\n  helper point->x\n' >plain
	lprobe add -n -m m.ko --from plain >expected
	assert_equal "$(grep -c ' [pr][0-9]*:lprobe/' expected)" 3
	{ printf '\xef\xbb\xbf' && sed 's/$/\r/' plain; } | lprobe add -n -m m.ko --from - | cmp - expected
	iconv -t UTF-16 plain | lprobe add -n -m m.ko --from - | cmp - expected
	echo 'first+' >>plain
	run -2 lprobe add -n -m m.ko --from plain
	assert_contains "$output" "plain, line 5: malformed SPEC"
}

@test "every .text.unlikely function of xfs is found where the symbol table has it" {
	module=$(kernel_file k61 xfs.ko)
	objdump -t -j .text.unlikely "$module" | awk '$3 == "F" && $NF !~ /\.cold/ { print $NF }' | sort >expected
	[ -s expected ]
	lprobe funcs --json --all -m "$module" | jq -r '.functions[] | select(.section == ".text.unlikely").name' | sort | cmp - expected
}

@test "a .part that gcc shared with another function is not taken for a call" {
	lprobe add -n --json -m "$(kernel_file k612 tun.ko)" group_show owner_show >plan.json
	assert_json plan.json '.probes | map([.function, .symbol]) == [["group_show", "group_show"], ["owner_show", "owner_show"]]'
}

@test "the forms in perf probe's manual work on today's source" {
	vmlinux=$(kernel_file k612 'vmlinux-*')
	line=$(lprobe lines --json -k "$vmlinux" vfs_read | jq -r '[.lines[] | select(.probeable)][3] | "\(.relative) \(.line)"')
	lprobe add -n --json -k "$vmlinux" schedule 'update_curr*' "vfs_read:${line% *} count" "fs/read_write.c:${line#* } count" \
		'g:e=vfs_read@read_write.c+4 %di:x64 $stack' 'vfs_read%return r=$retval:s32' 'all=vfs_write $vars' \
		'do_sys_openat2 filename:ustring how->flags:x bits=dfd:b4@2/32 $comm' 'vfs_open path->dentry->d_name.name:string jiffies_64' \
		>plan.json
	assert_json plan.json '.probes | map(.definition) |
		any(test("^p:lprobe/vfs_read_L\\d+ vfs_read\\+\\d+ count=%\\w+:u64$")) and
		index("p:g/e vfs_read+4 di=%di:x64 stack=$stack") and index("r4096:lprobe/vfs_read__return vfs_read+0 r=$retval:s32") and
		index("p:lprobe/do_sys_openat2 do_sys_openat2+0 filename=+0(%si):ustring flags=+0(%dx):x64 bits=%di:b4@2/32 comm=$comm") and
		any(endswith("jiffies_64=@jiffies_64+0:u64")) and any(contains("file=%di:x64 buf=%si:x64 count=%dx:u64 pos=%cx:x64"))'
	assert_json plan.json '[.probes[] | select(.event | startswith("lprobe/vfs_read_L"))] | length == 1'
	run -1 lprobe add -n -k "$vmlinux" '*'
	assert_contains "$output" "more places than the limit of 32768"
}

@test "skimming a real kernel finds what a plain walk finds" {
	compare_searches "$(kernel_file k73 'vmlinux-*')" 30
	compare_searches "$(kernel_file k612 nf_conntrack.ko)" 100
}

@test "files and lines in a real kernel are those that libdw reads" {
	compare_lines "$(kernel_file k73 'vmlinux-*')" 600
	compare_lines "$(kernel_file k61 nf_conntrack.ko)" 20000
}
