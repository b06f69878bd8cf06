#!/usr/bin/env bats
# The files that lprobe writes, under limits and through links and pipes; and --from files.
# shellcheck disable=SC2016,SC2154 # other shells have variables too; `run` sets stderr
load common

INVENTED=$PROJECT/tests/recordings/invented.json

# is_copy FILE: it holds the invented recording.
is_copy() {
	assert_equal "$(jq .total.wait_ns "$1")" "$(jq '[.locks[].wait_ns] | add' "$INVENTED")"
}

# many_tasks COUNT: a recording in which each task has waited once.
many_tasks() {
	jq -n --argjson count "$1" '[range($count) | {comm: "cc", pid: (. + 1), tid: (. + 1), waits: 1, wait_ns: 1}] as $tasks |
		{format: "lprobe-contention", version: 1, duration_ns: 1000, $tasks,
		 locks: [{name: "gate", type: "mutex", waits: $count, wait_ns: $count, $tasks}]}'
}

@test "-o follows links, also relative, chained and dangling ones, and keeps the mode" {
	mkdir far
	echo old >far/target
	chmod 640 far/target
	ln -s target far/near
	ln -s far/near link
	ln -s far/new dangling
	run -0 lprobe report -o link "$INVENTED"
	run -0 lprobe report -o dangling "$INVENTED"
	is_copy far/target
	is_copy far/new
	assert_equal "$(find . -type l | wc -l) $(stat -c %a far/target)" "3 640"
	ln -s loop loop
	run -1 lprobe report -o loop "$INVENTED"
	assert_contains "$output" "cannot write loop: Too many levels"
	ln -s absent/file nowhere
	run -1 lprobe report -o nowhere "$INVENTED"
	assert_equal "$output" "lprobe: cannot write nowhere: No such file or directory"
}

@test "-o serves a FIFO, a descriptor, a device and a name of full length" {
	mkfifo fifo
	ln -s fifo link
	lprobe report -o link "$INVENTED" >table &
	cat fifo >piped
	wait $!
	is_copy piped
	lprobe report -o /dev/fd/5 "$INVENTED" 5>opened >table
	is_copy opened
	lprobe report -o /dev/stdout "$INVENTED" >both
	assert_equal "$(<both)" "$(cat opened table)"
	run -1 lprobe report -o /dev/full "$INVENTED"
	assert_contains "$output" "cannot write /dev/full: No space left"
	run -0 lprobe report -o "$(printf '%0255d' 0)" "$INVENTED"
}

@test "past ulimit -f, a write fails with a message and leaves no file" {
	mkdir out
	run -1 bash -c 'ulimit -f 1; exec env --default-signal lprobe report -o out/r.json "$1"' - "$INVENTED"
	assert_contains "$output" "cannot write out/r.json: File too large"
	assert_equal "$(ls -A out)" ""
}

@test "a recording that could not be read back is not written" {
	for half in 0 1; do
		jq -n --argjson half "$half" '{format: "lprobe-contention", version: 1, duration_ns: 1000,
			locks: [{name: "gate", type: "mutex", waits: 3000, wait_ns: 9000000,
			         histogram: [range(3000) | . + 3000 * $half | [., . + 1, 1]]}]}' >"$half.json"
		run -0 lprobe report -o copy.json "$half.json"
	done
	echo old >merged.json
	run -1 lprobe report -o merged.json 0.json 1.json
	assert_matches "$output" "merged.json is not written: .*limit of 4096"
	assert_equal "$(<merged.json)" old
	run -1 --separate-stderr lprobe report -o - 0.json 1.json
	assert_equal "$output" ""
}

# The sanitizers cannot run under ulimit -v.
@test "short of memory, report gives the whole result or names memory" {
	local works=0 fails=0

	many_tasks 5000 >in.json
	"$BUILD/lprobe" report --json in.json >expected
	for megabytes in {20..90..2}; do
		(ulimit -v "${megabytes}000" && "$BUILD/lprobe" --version &>/dev/null) || continue
		run --separate-stderr bash -c 'ulimit -v "$1"; exec "$2" report --json -o out.json.gz in.json >got' \
			- "${megabytes}000" "$BUILD/lprobe"
		if ((status)); then
			assert_matches "$status $stderr" '^1 lprobe: .*out of memory'
			fails=$((fails + 1))
		else
			cmp got expected
			zcmp out.json.gz expected
			works=$((works + 1))
		fi
	done
	((works && fails)) || fail "$works limits were enough, and $fails were not"
}

@test "a --from line spells its options and quotes as a command line does" {
	echo 'int main(int count) { return count; }' | gcc -g -x c -o 'a b' -
	cp 'a b' "it's"
	for line in '-x ./a\ b main' '-x./a\ b main' '--exec=./a\ b main' '--ex "./a b" main' \
		"--exec='./a b' 'main count'" "-x ./it's main"; do
		echo "$line" >specs
		lprobe add -n --json --from specs >plan.json
		assert_json plan.json '.probes | map(.symbol) == ["main"]'
	done
	run -2 lprobe add -n --from - <<<'--exec='
	assert_contains "$output" "line 1: --exec needs a value"
	run -2 lprobe add -n --from - <<<'--locks=yes main'
	assert_contains "$output" "--locks takes no value"
	run -2 lprobe add -n --from - <<<'--force main'
	assert_contains "$output" "--force cannot stand before a SPEC"
}

@test "a source file in UTF-16 is shown as text" {
	printf 'int main(void)\n{\n\treturn 0; /* gr\303\274n */\n}\n' >a.c
	gcc -g a.c
	iconv -f UTF-8 -t UTF-16 a.c >wide
	mv wide a.c
	run -0 lprobe lines -x ./a.out main
	assert_contains "$output" $'return 0; /* gr\303\274n */'
}

@test "a type or mode in capitals, xz and joined gzip members change nothing" {
	lprobe report --json "$INVENTED" >expected
	jq '(.. | objects | (.type, .mode) | strings) |= " \(ascii_upcase) "' "$INVENTED" >typed
	xz <"$INVENTED" >packed
	{ head -c 100 "$INVENTED" | gzip && tail -c +101 "$INVENTED" | gzip && head -c 512 /dev/zero; } >joined
	for file in typed packed joined; do
		lprobe report --json "$file" | cmp - expected
	done
}
