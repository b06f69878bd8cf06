#!/usr/bin/env bats
# `report` and `diff`, on a recording whose figures were invented to be easy to check.
# shellcheck disable=SC2016,SC2154 # jq has variables too; `run` sets stderr
load common

INVENTED=$PROJECT/tests/recordings/invented.json

# refused FILE PIECE: reading fails with that piece in the message, and prints no result.
refused() {
	run -1 --separate-stderr lprobe report "$1"
	assert_contains "$stderr" "$2"
	assert_equal "$output" ""
}

@test "the table reads from the time lost down to callers and holders" {
	run -0 lprobe report --limit 1 "$INVENTED"
	assert_contains "$output" "Linux 6.12.122, 16 CPUs, 10.0 s
Sleeping on locks  49.6 s   5.0 tasks blocked on average
Spinning on locks   6.3 s   3.9% of all CPU time

STUCK for 8.4 s: jbd2/sda1-8 (412) on journal_s.j_checkpoint_mutex,
                 held by kworker/u32:1 (977)
"
	assert_contains "$output" "    1 of 37 instances has 96%
    waits     61%  do_unlinkat (write)           fs/namei.c:4521
              39%  path_openat (read)            fs/namei.c:3688
    held by   88%  rsync (2210) in do_unlinkat   fs/namei.c:4547
              12%  unknown
  31%  14.7 s  in 3 more locks (--limit 0 shows all)"
	assert_contains "$output" "Named 98%. Lost 0. Not seen here: the first waiter of a spinlock."
}

@test "a quiet machine gets a sentence, and losses are shown with their cure" {
	jq '{format, version, duration_ns, locks: [], total: {lost: 5},
	     losses: [{kind: "stacks", count: 3, what: "waits have no stack", cure: "raise it"}]}' \
		"$INVENTED" >quiet.json
	run -0 lprobe report quiet.json
	assert_contains "$output" "No lock was contended."
	assert_contains "$output" $'Lost 5.\n  3 waits have no stack: raise it.\n  2 were lost.'
}

@test "--sort and --by change the ranking" {
	first() { lprobe report --format csv "$@" "$INVENTED" | sed -n 2p | cut -d , -f 1; }
	assert_equal "$(first)" inode.i_rwsem
	assert_equal "$(first --sort waits)" 'nf_conntrack_locks[*]'
	assert_equal "$(first --sort max)" pipe_inode_info.mutex
	assert_equal "$(first --by caller)" do_unlinkat
	assert_equal "$(first --by task)" postgres
	assert_equal "$(first --by cgroup --sort waits)" /web
	assert_equal "$(first --by probe)" lprobe/do_unlinkat
}

@test "folded stacks add up to the total, for waiters and for holders" {
	for by in lock holder task; do
		lprobe report --format folded --by $by "$INVENTED" >"$by.folded"
		assert_equal "$(awk '{ sum += $NF } END { printf "%.0f", sum }' "$by.folded")" 47500000000
	done
	grep -qx '__x64_sys_unlink;do_unlinkat;inode.i_rwsem 20008000000' lock.folded
	grep -qx 'rsync;__x64_sys_unlink;do_unlinkat;inode.i_rwsem 28864000000' holder.folded
}

@test "jq, Windows line ends, byte-order marks, gzip and a pipe change nothing" {
	lprobe report -o saved.json -o saved.json.gz --hist --stack "$INVENTED" >expected
	[ -s expected ]
	gzip -dc saved.json.gz >saved.json
	jq -Sc . saved.json >sorted
	sed 's/$/\r/' saved.json >crlf
	printf '\357\273\277' | cat - crlf >bom
	iconv -t UTF-16 crlf >wide
	(head -c 100 bom | gzip && tail -c +101 bom | gzip) >members
	sed 's/: 32800000000,/: 3.28e+10,/' saved.json >exponent
	jq 'walk(if type == "object" then .from_the_future = {a: [1, null]} else . end)' saved.json >extra
	for file in saved.json.gz sorted crlf bom wide members exponent extra; do
		lprobe report --hist --stack $file | cmp - expected
	done
	gzip <bom | lprobe report --hist --stack - | cmp - expected
}

@test "a recording with only the basic keys is read, with the percentiles that it states" {
	cat >basic.json <<-'JSON'
		{"format": "lprobe-contention", "version": 1, "duration_ns": 1000000000,
		 "total": {"waits": 10, "wait_ns": 5000000, "named_wait_ns": 5000000, "lost": 0},
		 "locks": [{"name": "a.lock", "named_by": "slab", "type": "spinlock", "waits": 10,
		   "wait_ns": 5000000, "max_ns": 900000, "p50_ns": 400000, "p99_ns": 800000,
		   "callers": [{"function": "f", "file": "a.c", "line": 3, "waits": 6, "wait_ns": 4000000}],
		   "holders": [{"function": "g", "comm": "sh", "pid": 9, "waits": 5, "wait_ns": 2500000}]}]}
	JSON
	run -0 lprobe report basic.json
	assert_contains "$output" "Spinning on locks  5.0 ms"
	assert_contains "$output" " 100%  5.0 ms      10  800 us  900 us  a.lock (spinlock)"
	assert_matches "$output" "waits +80%  f +a.c:3"
	assert_matches "$output" "held by +50%  sh \(9\) in g"
}

@test "a newer, cut-off, damaged or foreign file is called what it is" {
	jq '.version = 2 | .locks = "rearranged"' "$INVENTED" >newer
	refused newer "version 2 recording"
	head -c 900 "$INVENTED" >short
	refused short "cut off"
	gzip <"$INVENTED" | head -c 500 >short.gz
	refused short.gz "cut off"
	: >empty
	refused empty "empty"
	printf 'PERFILE2\0\0' >perf.data
	refused perf.data "perf.data file"
	refused "$BUILD/lprobe" "ELF file"
	echo '{"probes": []}' >other
	refused other "not an lprobe recording"
	cat "$INVENTED" "$INVENTED" >twice
	refused twice "more follows"
	jq '.locks[1].waits = -1' "$INVENTED" >negative
	refused negative 'in locks[1]: "waits" is not a number'
	jq '.locks[0].paths[0].stack = [99]' "$INVENTED" >frame
	refused frame 'names a frame that is not'
	refused absent "No such file"
	refused . "Is a directory"
}

@test "files past the limits of size, nesting and count are refused" {
	truncate -s 257M huge
	refused huge "limit of 256 MiB"
	head -c 16M /dev/zero | gzip -1 >piece
	for _ in {1..17}; do cat piece; done >bomb.gz
	refused bomb.gz "limit of 256 MiB"
	{ printf '{"a":' && head -c 100000 /dev/zero | tr '\0' '['; } >deep
	refused deep "limit of 64"
	{ printf '{"a":[' && yes '{},' | head -n 1000001; } >many
	refused many "limit of 1000000 objects"
}

@test "a write that fails leaves the old file, and the result is still printed" {
	echo old >kept.json
	run -1 bash -c 'trap "" XFSZ; ulimit -f 1; lprobe report -o kept.json "$1" | cat; exit "${PIPESTATUS[0]}"' - "$INVENTED"
	assert_contains "$output" "cannot write kept.json"
	assert_contains "$output" "inode.i_rwsem"
	assert_equal "$(cat kept.json)" old
	assert_equal "$(echo kept*)" kept.json
	run -1 bash -c 'lprobe report "$1" >/dev/full' - "$INVENTED"
}

@test "merging adds up waits, time and CPUs, and joins the elements of an array" {
	jq '.host.name = "db2" | .host.cpus = 48 | .locks[2].name = "nf_conntrack_locks[9]"' \
		"$INVENTED" >second.json
	lprobe report -o both.json "$INVENTED" second.json >table
	assert_json both.json '.duration_ns == 20e9 and .total.wait_ns == 95e9 and
		(.locks | length) == 4 and .locks[2].name == "nf_conntrack_locks[*]" and
		.locks[0].holders[0].wait_ns == 57728e6 and .locks[0].callers[0].waits == 22000 and
		.probes[0].calls == 1064 and [.parts[].host.name] == ["db1", "db2"] and .host.name == null'
	grep -q '12.6 s   2.0% of all CPU time' table
	lprobe report both.json | cmp - table
}

@test "filters keep what matches, and the totals follow" {
	total() { lprobe report --json "$@" "$INVENTED" | jq .total.wait_ns; }
	assert_equal "$(total --type mutex,spinlock)" 14700000000
	assert_equal "$(total --lock 'inode.*')" 32800000000
	assert_equal "$(total --lock nf_conntrack_locks)" 5100000000
	assert_equal "$(total --lock 'nf_conntrack_locks[*]')" 5100000000
	assert_equal "$(total --lock 0xffff888100fe0040)" 1000000000
	assert_equal "$(total --caller do_filp_open)" 12792000000
	assert_equal "$(total --pid 200)" 21392000000
	assert_equal "$(total --tid 201 --type rwsem)" 12792000000
	assert_equal "$(total --cgroup /system.slice)" 41400000000
	assert_equal "$(total --cgroup /system)" 0
}

@test "a filter that the file cannot answer is refused" {
	for filter in '--cpu 1' '--pid 200 --caller path_openat' '--pid 200 --by holder' \
		'--caller path_openat --by task' '--lock nf_conntrack_locks[3]' '--lock 0xffff888100001000'; do
		read -ra words <<<"$filter"
		run -1 lprobe report "${words[@]}" "$INVENTED"
		assert_contains "$output" "cannot answer"
	done
	jq '.locks[0].tasks |= .[1:]' "$INVENTED" >partial.json
	run -1 lprobe report --pid 200 partial.json
	jq '.filters = [{name: "cpu", value: "1"}]' "$INVENTED" >one-cpu.json
	run -0 lprobe report --cpu 1 one-cpu.json
	run -2 lprobe report --type mutx "$INVENTED"
}

@test "colour goes only to a terminal, and not with NO_COLOR" {
	on_terminal() { env TERM=xterm "$@" script -qec "lprobe report '$INVENTED'" /dev/null </dev/null; }
	assert_contains "$(on_terminal NO_COLOR=)" $'\e[1m'
	run -0 on_terminal NO_COLOR=1
	assert_contains "$output" inode.i_rwsem
	assert_lacks "$output" $'\e'
	run -0 lprobe report "$INVENTED"
	assert_lacks "$output" $'\e'
}

@test "diff compares per second, and matches locks across indexes, types and addresses" {
	jq '.duration_ns *= 2 | .locks[1].wait_ns *= 6 | .locks[2] += {name: "nf_conntrack_locks[5]", type: "rtmutex"} |
	    .locks[2].wait_ns *= 2 | .locks[3].name = "0xffff999900000000" | .locks[3].wait_ns *= 2' \
		"$INVENTED" >after.json
	lprobe diff --json "$INVENTED" after.json >diff.json
	assert_json diff.json '[.locks[] | [.name, .verdict, .change_percent]] == [
		["pipe_inode_info.mutex", "worse", 200], ["inode.i_rwsem", "better", -50],
		["nf_conntrack_locks[*]", "same", 0], ["unnamed mutex", "same", 0]]'
	run -0 lprobe diff "$INVENTED" after.json
	assert_matches "$output" $'Worse\n +860 ms +2.6 s +\\+1.7 s +\\+200%  pipe_inode_info.mutex'
}

@test "--fail-over fails on growth past the limit, even where another lock hides it" {
	jq '.locks[1].wait_ns *= 1.5 | .locks[0].wait_ns -= 4300000000' "$INVENTED" >after.json
	run -1 lprobe diff --fail-over 49 "$INVENTED" after.json
	assert_contains "$output" "most of all for pipe_inode_info.mutex"
	run -0 lprobe diff --fail-over 50 "$INVENTED" after.json
	run -0 lprobe diff --fail-over 49 --noise 500ms "$INVENTED" after.json
	run -0 lprobe diff --fail-over 0 "$INVENTED" "$INVENTED"
	run -2 lprobe diff --fail-over much "$INVENTED" after.json
	jq '.duration_ns = 0' "$INVENTED" >instant.json
	run -1 lprobe diff "$INVENTED" instant.json
}

assert_read_whole() {
	lprobe report --json "$1" >again.json
	assert_json again.json --slurpfile sample "$1" \
		'. as $again | $sample[0] | [paths(scalars | true) as $at | getpath($at) == ($again | getpath($at))] | all'
}

# These files were recorded in guests, by the first release and the second. They must never be made again.
@test "a real version 1 recording is read without the loss of one value" {
	sample=$PROJECT/tests/recordings/v1-linux-7.3.json
	assert_read_whole "$sample"
	run -0 lprobe report "$sample"
	assert_matches "$output" 'STUCK for over 3.4 s: stuck \(151\) on stuck_mutex.*held by keep \(147\)'
	assert_matches "$output" '838 ms +89 .* plain_mutex.*job_mutex +90 .*in job_writer.* 40 +35 +688 ms +334 ms'
}

@test "so is one of the second release, which claims nothing that it did not measure" {
	sample=$PROJECT/tests/recordings/v1-linux-6.12.json
	assert_read_whole "$sample"
	assert_json again.json '.total.other_wait_ns == null and .timeline_step_ns == null'
	run -0 lprobe report "$sample"
	assert_matches "$output" 'logger \(202\) in __f_unlock_pos.*accounts_lock \(pthread-mutex.*vfs_write +60 '
	assert_lacks "$output" "Blocked elsewhere"
	assert_lacks "$output" explained
	run -0 lprobe report --type folio "$sample"
	assert_matches "$output" 'could not be seen.*\sfolio\.'
}
