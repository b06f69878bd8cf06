#!/usr/bin/env bats
# Latency, slow calls, counts, readable values, stacks and families, against a program's own figures.
# shellcheck disable=SC2016,SC2154 # $retval is lprobe's; start_waiting sets $waiting
# kernels: k61 (k510 k73)

load everyday
load probing
load user

teardown() {
	clear_probes
	remove_uprobes
}

@test "a slow call in a program comes with its duration, its arguments at entry and its result" {
	traced --slower 300ms -x "$CLERK" 'serve id pace label:string order->done $retval:errno' hop 'descend depth' -- clerk orders shapes
	assert_json hits.json -s --slurpfile own own.json '
		map(select(.event == "lprobe/serve")) as $hits |
		($hits | all(.duration_ns >= ([$own[.args.id].least_ns, 300000000] | max) and .duration_ns <= $own[.args.id].most_ns)) and
		($hits | map(select(.args.pace == 7) | [.args.id, .args.label, .args.done, .args.retval, .readable.pace])) ==
			[[3, "order 3", 0, "-ENOENT", "PACE_SLOW"], [10, "order 10", 0, 20, "PACE_SLOW"], [17, "order 17", 0, "-ENOENT", "PACE_SLOW"]]'
	assert_json hits.json -s 'map(select(.event != "lprobe/serve" and .duration_ns >= 400000000) | [.event, .args.depth]) ==
		[["lprobe/hop", null], ["lprobe/descend", 0], ["lprobe/descend", 1], ["lprobe/descend", 2]]'
	assert_contains "$(<told)" "Lost 0. Timed 24 calls."
	assert_nothing_left
}

@test "the kernel's return probe has the arguments of its call, and files and dentries are paths" {
	traced --children --filter 'count == 4242 || comm == "none"' 'vfs_write%return file count $retval' -- clerk files
	assert_json hits.json -s --arg path "$PWD/made/ledger" \
		'length == 5 and all(.readable.file == $path and .args.count == 4242 and .args.retval == 4242 and (.args.file | startswith("0xff")))'
}

@test "count adds up by argument, caller and task, in a program and in the kernel" {
	counted -x "$CLERK" tick --by key,word:string,caller,task -- clerk ticks 50
	assert_json counts.json '.counts | (map([.key[:3], .hits]) | sort) ==
		[[[1, "left", "from_left"], 50], [[1, "left", "from_left"], 50], [[2, "cold", "from_right"], 150], [[2, "cold", "from_right"], 150]]'
	assert_json counts.json '.counts | (map(.tid) | unique | length) == 2 and (map(.pid) | unique | length) == 1'
}

@test "--children takes in old and new children and orphans" {
	start_waiting clerk family
	counted -p "$waiting" --children %syscalls:sys_enter_getpgid --by pid -- bash -c "clerk flood 9; echo >&7; cat <&8"
	assert_counts "[range(1; 5) | [$MARK + ., .]]"
	assert_contains "$(<told)" "-p chose the process, and no file: only the hits of clerk ($waiting) and its descendants count."
}

@test "a stack goes on from the kernel into a program that has no frame pointers" {
	traced --stack --filter "nr == $((MARK + 1))" 'find_task_by_vpid nr=vnr' -- clerk ticks 1
	assert_json hits.json -s 'length == 2 and all(.stack | map(sub("\\+0x[0-9a-f]+"; "")) |
		.[0] == "find_task_by_vpid" and index(["syscall [libc.so.6]", "from_left [clerk]", "make_ticks [clerk]"]) > 1 and
		none(.[]; startswith("0x")))'
	assert_json hits.json -s 'map(.stack | any(startswith("main+"))) | sort == [false, true]'
}

# kernels: (k510 k61 k73)

@test "a probe's time has percentiles and a histogram, in a program and in the kernel" {
	lprobe add -x "$CLERK" serve
	lprobe add hrtimer_nanosleep
	lprobe contention --children -o run.json -- clerk orders >told
	grep '^{' told >own.json
	assert_json run.json --slurpfile own own.json '($own | map(.most_ns) | sort) as $most |
		.probes[] | select(.event == "lprobe/serve") |
		.calls == 20 and (.time_histogram | map(.[2]) | add) == 20 and
		.time_p50_ns > 0 and .time_p50_ns <= $most[9] * 1.25 and .time_p99_ns >= 400000000 and .time_p99_ns <= $most[19]'
	assert_json run.json --slurpfile own own.json '.probes[] | select(.event == "lprobe/hrtimer_nanosleep") |
		.calls == 3 and (.time_histogram | map(.[2]) | add) == 3 and .time_p50_ns >= 400000000 * 0.8 and
		.time_p99_ns <= ($own | map(.most_ns) | max)'
	assert_matches "$(lprobe report --by probe run.json)" 'P50 +P99'
	assert_contains "$(lprobe report --by probe --format csv run.json)" time_p99_ns
}

@test "a slow call in the kernel is shown, and a quick one is not" {
	traced --slower 300ms --children --filter 'count == 4242' 'vfs_read count $retval' -- clerk files
	assert_json hits.json -s --slurpfile own own.json '
		all(.duration_ns >= 300000000 and .duration_ns <= $own[.args.retval - 10].most_ns) and last.args == { count: 4242, retval: 11 }'
}

@test "a slow call in Go is timed though its stack moves" {
	traced --slower 1us -x "$USER/gopher" 'main.descend depth' -- "$USER/gopher"
	assert_json hits.json -s 'map(.args.depth) == [range(3) | range(1; 201)]'
}

@test "a placed return probe names its arguments, and reads what they point to as it returns" {
	lprobe add -x "$CLERK" 'serve%return id order->done $retval'
	traced -- clerk orders
	assert_json hits.json -s 'map(.args) == [range(20) | { id: ., done: 1, retval: (if . % 2 == 1 then -2 else . * 2 end) }]'
	counted --by 'done' -- clerk orders
	assert_counts '[[1, 20]]'
}

@test "errors, addresses, ports, enums and dentries are readable in the kernel" {
	traced --children 'do_sys_openat2%return filename:ustring $retval:errno' 'security_inode_mkdir dentry' 'hrtimer_nanosleep mode' \
		'tcp_connect to=sk->__sk_common.skc_daddr:ip port=sk->__sk_common.skc_dport:port' -- clerk files dial
	assert_json hits.json -s 'map(select(.args.filename == "made/missing") | .args.retval) == ["-ENOENT", "-ENOENT", "-ENOENT"]'
	assert_json hits.json -s --arg made "$PWD/made" 'map(.readable // empty) == [{ dentry: $made }, { mode: "HRTIMER_MODE_REL" }]'
	assert_json hits.json -s --slurpfile own own.json 'last.args == { to: "127.0.0.1", port: $own[2].port }'
}

@test "without a BPF program, addresses and enums are readable too, in text" {
	run -0 lprobe trace -x "$CLERK" 'dial peer->sin_addr:ip peer->sin_port:port other:ip' 'serve pace pace:s' -- clerk dial orders
	assert_contains "$output" "sin_addr=127.0.0.1 sin_port=$(grep '^{"port' <<<"$output" | jq .port) other=2001:db8::7"
	assert_equal "$(grep -c 'pace=PACE_QUICK pace_1=-1$' <<<"$output")" 17
}

@test "a filter tests a path, and count takes one as a key" {
	counted 'vfs_write file' --by file --filter 'file ~ "*/m[a-c]de/l?dger" && !(comm != clerk)' -- clerk files
	assert_counts "[[\"$PWD/made/ledger\", 5]]"
}

@test "count loses none of a flood" {
	counted --children find_task_by_vpid --by vnr,caller -- clerk flood 200000
	assert_json counts.json ".counts | map([.key[0] - $MARK, .hits]) | sort == [range(4) | [., 100000]]"
	assert_json counts.json '.lost == 0 and (.counts | all(.key[1] | test("getpgid")))'
	counted --children '%syscalls:sys_e*_getpgid' -- taskset -c 0 clerk flood 30000
	assert_counts '[[null, 60000], [null, 60000]]'
	assert_nothing_left
}

@test "count says when keys find no room, and still counts their hits" {
	counted --children '%syscalls:sys_enter_getpgid pid' --by pid,pid:ustring,pid:string --limit 1 -- clerk spread 30000
	assert_json counts.json '.counts | length == 1 and .[0].no_room'
	assert_contains "$(<told)" "30000 hits. Lost 0. Of $((30001 - $(jq '.counts[0].hits' counts.json))) rows"
	assert_contains "$(<told)" "found no room"
}

@test "the caller is found from a line, from a return and in a stripped program" {
	local line

	line=$(grep -n 'line: in tick' "$PROJECT/tests/fixtures/clerk.c" | cut -d : -f 1)
	counted -x "$CLERK" "clerk.c:$line" tick%return --by caller -- clerk ticks 5
	assert_counts '[["from_left", 10], ["from_left", 10], ["from_right", 30], ["from_right", 30]]'
	counted -x "$CLERK-stripped" "0x$(address_of tick)" --by caller -- clerk-stripped ticks 5
	assert_counts "[[\"clerk-stripped+0x$(address_of from_left)\", 10], [\"clerk-stripped+0x$(address_of from_right)\", 30]]"
}

@test "a kernel function's caller is the same at its entry and its return, and in a glob" {
	counted --children 'do_nanoslee[p]' do_nanosleep%return --by caller -- clerk orders
	assert_counts '[["hrtimer_nanosleep", 3], ["hrtimer_nanosleep", 3]]'
}

@test "a marker with a semaphore is counted by a text that it passes" {
	counted -x "$USER/calls-ld" %shop:sold --by '$arg2:string' -- "$USER/calls-ld"
	assert_counts '[["tea", 3]]'
}

@test "a stack under a uprobe has its program's names" {
	traced --stack -x "$CLERK" from_right -- clerk ticks 1
	assert_json hits.json -s 'length == 6 and all(.stack[0] == "from_right+0x0 [clerk]" and (.stack[1] | startswith("make_ticks+")) and none(.stack[]; startswith("0x")))'
}

@test "trace takes a thread, a CPU and a cgroup" {
	local fields=(%syscalls:sys_enter_getpgid --filter "pid >= $MARK")

	use_cpus 2
	traced --cpu 1 "${fields[@]}" -- bash -c 'taskset -c 0 clerk flood 2; taskset -c 1 clerk flood 3'
	assert_json hits.json -s 'length == 6 and all(.cpu == 1 and .event == "syscalls/sys_enter_getpgid" and .comm != null)'
	mkdir groups && mount -t cgroup2 none groups && mkdir -p groups/office
	traced --cgroup /office "${fields[@]}" -- bash -c 'clerk flood 2; echo $$ >groups/office/cgroup.procs; exec clerk flood 4'
	rmdir groups/office && umount groups
	assert_json hits.json -s 'length == 8'
	start_waiting clerk family
	traced --tid "$waiting" "${fields[@]}" -- bash -c 'echo >&7; cat <&8'
	assert_json hits.json -s "map([.tid, .args.pid]) == [[$waiting, $MARK + 1]]"
}

@test "a tracepoint gives its fields, texts among them" {
	traced --children %sched:sched_process_exec '%syscalls:sys_enter_mkdirat pathname:ustring' -- "$CLERK" files
	assert_json hits.json -s --arg clerk "$CLERK" 'length == 2 and .[0].args.filename == $clerk and .[0].args.pid == .[0].pid and .[1].args == { pathname: "made" }'
	run -1 lprobe trace %sched:sched_swich
	assert_contains "$output" "did you mean %sched:sched_switch?"
}

@test "-p says that it chose both a file and a process, and refuses a name that two have" {
	start_waiting clerk family
	run -1 lprobe trace -p clerk rest
	assert_contains "$output" "2 processes are called clerk"
	traced -p "$waiting" syscall -- bash -c 'clerk flood 2; echo >&7; cat <&8'
	assert_contains "$(<told)" "-p chose both the file to probe and the process: only the hits of clerk ($waiting) count."
	assert_json hits.json -s "map(.pid) == [$waiting]"
	cp "$(command -v sleep)" the-only-one-of-its-name
	./the-only-one-of-its-name 1000 &
	wait_until 60 grep -q the-only "/proc/$!/comm"
	traced -p the-only-one-of-its-name vfs_read -- true
	assert_contains "$(<told)" "-p chose the process, and no file: only the hits of the-only-one-of ($!) count."
}

@test "contention and top follow a process's children" {
	lprobe add find_task_by_vpid
	start_waiting clerk family
	lprobe contention --json -p "$waiting" --children -- bash -c 'clerk flood 9; echo >&7; cat <&8' >run.json
	assert_json run.json '.probes[0].calls == 10'
	(while :; do clerk flood 9; done) &
	lprobe top --children -o top.json -- clerk flood 7 >/dev/null
	assert_json top.json '.probes[0].calls == 14'
}
