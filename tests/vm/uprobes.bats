#!/usr/bin/env bats
# kernels: k61 (k73)
# shellcheck disable=SC2154 # start_waiting sets it

load user

setup_file() {
	hide_debug_files
}

teardown() {
	remove_uprobes
}

# unchanged COMMAND...: runs it without probes being read and with, and compares its output.
unchanged() {
	"$@" >expected
	while_read "$@" >actual
	assert_same "$(<actual)" "$(<expected)"
}

@test "hits equal calls whichever linker made the program, in each of its sections" {
	local link name expected=()

	for link in ld fixed static gold lld mold split; do
		for name in plain=10 mixed=20 rare=3 elsewhere=3 atomic_first=3 picked=3; do
			echo "-x $USER/calls-$link ${link}_${name%=*}=${name%=*}"
			expected+=("${link}_$name")
		done
	done >specs
	echo "-x $USER/calls-mini mini=plain" >>specs
	lprobe add --json --from specs >added
	assert_json added '.probes[] | select(.event == "lprobe/lld_rare") | .section == ".text.unlikely"'
	# shellcheck disable=SC2016 # the inner shell expands it
	unchanged sh -c 'for link; do "$0-$link"; done' "$USER/calls" ld fixed static gold lld mold split mini
	assert_hits "${expected[@]}" mini=10
}

@test "memcmp is probed in its implementations, and 100 calls are 100 hits" {
	start_waiting "$USER/calls-ld" wait
	lprobe add -x libc memcmp memset
	while_read finish_waiting >actual
	assert_same "$(<actual)" "$("$USER/calls-ld")"
	assert_equal "$(grep -c -- "-$waiting .* memcmp: " "$TRACEFS/trace")" 100
}

@test "a library is probed by version, also when it is stripped" {
	lprobe add -x libshop answer old=answer@V1 new=answer@@V2 hidden
	lprobe add -x "$USER/stripped/libshop.so.1" bare_old=answer@V1 bare=shared
	unchanged sh -c "$USER/client; LD_LIBRARY_PATH=$USER/stripped $USER/client"
	assert_hits answer=5 old=2 new=3 hidden=5 bare_old=2 bare=5
}

@test "C++ is probed by source name, and a signature picks one overload" {
	lprobe add -x "$USER/classes" shop::Till::add 'text=shop::Till::add(const char *)' \
		'string=Till::add(const std::string &, unsigned int)' shop::Till::ring shop::sweep \
		shop::twice 'long=shop::twice<long>' 'plus=shop::Till::operator+' \
		'minus=shop::Till::operator-' 'gone=shop::Till::~Till' label
	unchanged "$USER/classes"
	assert_hits shop_Till_add=7 text=2 string=1 shop_Till_ring=8 shop_sweep=8 shop_twice=3 long=2 \
		plus=1 minus=2 gone=1 label=1
}

@test "Rust is probed by source name" {
	skip_on_arm64 "there is no compiler for the Rust program here"
	lprobe add -x "$USER/crab" add=crab::shop::Till::add open=crab::shop::Till::open shop::larger
	unchanged "$USER/crab"
	assert_hits add=6 open=2 shop_larger=2
}

@test "under contention, Go grows its stack, exceptions pass, and other scopes have time inside" {
	local programs="./a\ program; $USER/classes; $USER/gopher"

	cp "$USER/calls-ld" "a program"
	lprobe add -x "a program" nap
	lprobe add -x "$USER/classes" shop::risky
	lprobe add -x "$USER/gopher" main.descend 'add=main.(*till).add'
	lprobe contention --type futex -o recording -- sh -c "($programs) >actual" >/dev/null
	assert_same "$(<actual)" "$(sh -c "$programs")"
	assert_json recording '.probes | map({ (.event | ltrimstr("lprobe/")): . }) | add |
		(.nap | .calls == 3 and .time_ns >= 60e6) and
		(.shop_risky | .calls == 4 and .time_ns >= 40e6) and
		(.main_descend | .calls == 600 and .missed == 0 and .time_ns > 0) and .add.calls == 3'
}

@test "markers have their arguments, and their semaphore is raised" {
	lprobe add -x "$USER/calls-ld" %shop:sold %shop:closing-time
	# shellcheck disable=SC2016 # it is lprobe's syntax
	lprobe add -x "$USER/calls-fixed" 'named=%shop:sold item=$arg2:string arg4'
	unchanged sh -c "$USER/calls-ld; $USER/calls-fixed"
	assert_hits shop_sold=3 shop_closing__time=1 named=3
	assert_matches "$(<"$TRACEFS/trace")" 'arg1=-2 arg2=[0-9]+ arg3=99 arg4=4242'
	assert_contains "$(<"$TRACEFS/trace")" 'item="tea" arg4=4242'
}

# kernels: k61 karm
@test "trace reads a program's arguments, globals and results" {
	# shellcheck disable=SC2016 # it is lprobe's syntax
	lprobe trace --json -x "$USER/calls-ld" 'plain number word:string limit motto' \
		'plain%return $retval' -- "$USER/calls-ld" >hits
	assert_json hits -s 'map(.args) | .[18:] ==
		[{ number: 9, word: "word", limit: 4242, motto: "open late" }, { retval: 18 }]'
}

@test "a program on a tmpfs that only its own mount namespace has is probed through its process" {
	mkdir private
	start_waiting unshare -m sh -c "mount -t tmpfs none private && cp $USER/calls-ld private/secret &&
		exec private/secret wait"
	run -1 lprobe add -x "$PWD/private/secret" plain
	lprobe add -p "$waiting" -x "$PWD/private/secret" plain
	lprobe add -p "$waiting" mixed
	lprobe list --json >listed
	assert_json listed '[.probes[] | [.function, .state]] | unique == [["mixed", "dormant"], ["plain", "dormant"]]'
	while_read finish_waiting >actual
	assert_same "$(<actual)" "$("$USER/calls-ld")"
	assert_hits plain=10 mixed=20
}

@test "a library that was replaced under a process is probed as the process has it" {
	cp "$USER/libshop.so.1" .
	start_waiting env LD_LIBRARY_PATH="$PWD" "$USER/client" wait
	rm libshop.so.1
	cp "$USER/calls-ld" libshop.so.1
	lprobe add -p "$waiting" -x libshop shared
	lprobe add -p "$waiting" -x "$PWD/libshop.so.1" hidden
	while_read finish_waiting >actual
	assert_same "$(<actual)" "$("$USER/client")"
	assert_hits shared=5 hidden=5
}

@test "odd paths and long names get valid, distinct events" {
	local deep

	printf -v deep "%0250d/" {1..16}
	mkdir -p "$deep" "two words #1"
	cp "$USER/calls-ld" "$deep/calls"
	cp "$USER/calls-ld" "two words #1/calls"
	lprobe add -x "$deep/calls" plain
	lprobe add -x "two words #1/calls" plain 'a_name_that_*'
	# shellcheck disable=SC2016 # the inner shell expands it
	unchanged sh -c '"$0"; "$0"; "$1"' "$deep/calls" "two words #1/calls"
	lprobe list --json >listed
	assert_json listed '[.probes[] | .hits] == [20, 10, 3, 1] and
		([.probes[].event] | unique | length) == 4 and .probes[1].binary == env.PWD + "/two words #1/calls"'
	lprobe del --all
	assert_equal "$(<"$TRACEFS/uprobe_events")" ""
}

@test "a probe in a program that was replaced or overwritten is stale, and is not read" {
	cp "$USER/calls-ld" replaced
	cp "$USER/calls-ld" overwritten
	cp "$USER/calls-ld" touched
	printf '%s\n' '-x replaced replaced=plain' '-x overwritten overwritten=plain' \
		'-x touched touched=plain' | lprobe add --from -
	cp --remove-destination "$USER/calls-ld" replaced
	cp "$USER/calls-lld" overwritten
	touch touched
	lprobe list --json >listed
	assert_json listed '[.probes[].state] == ["stale", "stale", "dormant"]'
	lprobe trace -- sh -c "./overwritten >actual; ./touched" >/dev/null
	assert_same "$(<actual)" "$("$USER/calls-lld")"
	assert_hits overwritten=0 touched=10
	lprobe add -x overwritten overwritten=plain
	unchanged ./overwritten
	assert_hits overwritten=10
}

# kernels: k61
@test "another tool's uprobe is listed with its function and line" {
	local address

	address=$(nm "$USER/calls-ld" | sed -n 's/ t plain$//p')
	echo "p:other/theirs $USER/calls-ld:0x$address" >>"$TRACEFS/uprobe_events"
	lprobe list --all --json >listed
	assert_json listed --argjson line "$(sed -n '/long plain(/=' "$PROJECT/tests/fixtures/user/calls.c")" \
		'.probes[0] | .symbol == "plain" and .line == $line'
}
