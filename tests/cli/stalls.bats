#!/usr/bin/env bats
# Causes, other waits, worst waits and deadlocks in every view, on a recording with invented figures.
# shellcheck disable=SC2016,SC2154 # jq has variables too; `run` sets stderr
load common
load ../browser

STALLS=$PROJECT/tests/recordings/invented-stalls.json
RELEASED=$PROJECT/tests/recordings/v1-linux-6.12.json

# edited FILTER OPTION...: the report of the recording as jq leaves it.
edited() {
	jq "$1" "$STALLS" >edited.json
	run -0 lprobe report "${@:2}" edited.json
}

NO_WAITS='.locks = [] | .worst = [] | .stuck = [] | .tasks = [] | .total = {other_wait_ns: 0}'

@test "the table says which lock, who held it, why and when" {
	run -0 lprobe report "$STALLS"
	assert_contains "$output" "Blocked elsewhere  12.0 s   mostly disk I/O (--by other shows it)
Asleep in futexes  50.0 s"
	assert_contains "$output" "    96% on /var/spool/queue
    waits    100%  do_unlinkat                   fs/namei.c:4521
    from     100%  deliver                       mailer.c:88
    held by   90%  backup (2210) in iterate_dir  fs/readdir.c:110
               5%  batch (31) of /a in iterate_dir  fs/readdir.c:110
               3%  batch (32) of /b in iterate_dir  fs/readdir.c:110
               2%  unknown
    because   80%  backup (2210) was throttled by cpu.max of /batch.slice
              12%  backup (2210) waited for disk I/O in ext4_bread
               8%  unknown
    when           ▁▁▁█▅▁▁▁▆▁"
	assert_matches "$output" 'ps \(4102\) waited for folio.PG_locked, held by kworker/u32:1\s+\(88\), which waited for disk I/O'
	# Three quarters of its running were beneath that function, and no more than half in any callee.
	assert_contains "$output" "because  100%  web (2 tasks) was running in tcp_sendmsg_locked"
	assert_contains "$output" "WORST  480 ms at 12:00:03.2 UTC, mailer (813) on inode.i_rwsem"
	assert_contains "$output" "Named 100%, explained 94%."
	assert_lacks "$output" "not the problem"
}

@test "holders of different names are never one line" {
	edited '.locks[0].holders[2] += {comm: "restore", cgroup: "/a"}'
	assert_matches "$output" '5%  batch \(31\) in iterate_dir.*3%  restore \(32\) in iterate_dir'
}

@test "when more time goes elsewhere, locks are not the problem, unless a filter hides some" {
	edited '.other_waits[1].wait_ns = 41e9'
	assert_matches "$output" $'Locks are not the problem: more time went to disk I/O.\n.*41.0 s  dd waited for disk I/O in filemap_read.*LOCK'
	run -0 lprobe report --type socket edited.json
	assert_lacks "$output" "not the problem"
	edited '.other_waits[0].wait_ns = 1e12'
	assert_lacks "$output" "not the problem"
}

@test "a deadlock comes first, with each task's lock and stack, and open waits are in the headline" {
	edited "$NO_WAITS"' | .other_waits = [] |
		.deadlocks = [{tasks: [{comm: "left", tid: 5, lock: "b_lock", stack: [0, 1]}, {comm: "right", tid: 6, lock: "a_lock", stack: [4]}]}] |
		.stuck = [.deadlocks[0].tasks[] + {type: "mutex", wait_ns: 10e9, before_start: true}]'
	assert_matches "$output" '^Linux[^D]*DEADLOCK: 2 tasks.*left \(5\) has waited over 10.0 s for b_lock, held by right \(6\)\s+do_unlinkat.*__x64_sys_unlink.*right \(6\) .* a_lock, held by left \(5\)\s+iterate_dir'
	assert_contains "$output" "Sleeping on locks  20.0 s   2.0 tasks blocked"
	assert_lacks "$output" "No lock was contended"
	lprobe report --json edited.json edited.json --lock a_lock >merged.json
	assert_json merged.json '[.deadlocks[].tasks[].lock] == ["b_lock", "a_lock"]'
}

@test "standbys make way for real stalls, and raise no alert" {
	edited '.stuck = [range(30) as $i | .stuck[0] + {tid: $i, what: "/run/\($i)"}] +
		[range(9) as $i | {comm: "cp", tid: (100 + $i), lock: "sb_writers.rw_sem[0]", type: "percpu-rwsem", mode: "read",
		  what: "/srv", wait_ns: 2e9, cause: {state: "stopped", comm: "snapshot", tid: 7}}]'
	first_screen=$(head -n 24 <<<"$output" | tr -s ' \n' ' ')
	assert_contains "$first_screen" "cp (100) and 8 more on sb_writers.rw_sem[0] (frozen file system /srv) because snapshot (7) was stopped"
	assert_contains "$first_screen" "was throttled"
	assert_lacks "$first_screen" standby
	assert_matches "$output" 'standby.*28 more tasks were still waiting'
	lprobe report --format prometheus edited.json >metrics
	grep -qx 'lprobe_stuck_tasks 9' metrics
	grep -qx 'lprobe_longest_open_wait_seconds 2.000000000' metrics
}

@test "no lock is called uncontended that could not be seen" {
	edited "$NO_WAITS | .other_waits = []"
	assert_contains "$output" "No lock was contended."
	for blind in '.types -= ["socket"]' '.types_not_seen = ["socket"]'; do
		edited "$NO_WAITS | $blind"
		assert_lacks "$output" "No lock was contended"
		assert_contains "$output" "Sleeping on locks       ?"
		assert_matches "$output" 'could not be seen, or not wholly:\ssocket'
		run -0 lprobe report --type mutex edited.json
		assert_contains "$output" "No lock was contended within these filters."
	done
	edited "$NO_WAITS"' | .probes = [{event: "e", kind: "site", calls: 9, waits: 3, wait_ns: 5}]'
	assert_lacks "$output" "No lock was contended"
}

@test "each new grouping ranks in CSV, and its folded stacks add up" {
	first() { lprobe report --format csv --by "$1" "$STALLS" | sed -n 2p; }
	sum() { lprobe report --format folded --by "$1" "$STALLS" | tee "$1.folded" | awk '{ sum += $NF } END { printf "%.0f", sum }'; }
	assert_matches "$(first cause)" '^throttled,backup,2210,2210,/batch.slice,.*,24000000000,inode.i_rwsem$'
	assert_matches "$(first what)" '^/var/spool/queue,18000,28800000000,'
	assert_equal "$(first other)" 'io,dd,filemap_read,mm/filemap.c,2650,,9000000000'
	assert_matches "$(first worst)" '^inode.i_rwsem,rwsem,/var/spool/queue,2026-03-01T12:00:03.200Z,3300000000,480000000,mailer,'
	assert_equal "$(sum cause) $(sum what) $(sum other) $(sum worst)" "40000000000 40000000000 62000000000 892000000"
	grep -qx 'io;backup;iterate_dir;ext4_readdir;ext4_bread;inode.i_rwsem 3600000000' cause.folded
	lprobe report --format prometheus "$STALLS" >metrics
	grep -qx 'lprobe_cause_seconds_total{state="io"} 9.600000000' metrics
	grep -qx 'lprobe_lock_cause_seconds_total{lock="inode.i_rwsem",type="rwsem",state="throttled"} 24.000000000' metrics
	grep -qx 'lprobe_blocked_elsewhere_seconds_total{kind="io"} 9.000000000' metrics
}

@test "causes add up to their lock's wait time, whatever the file says" {
	edited '.locks[0].causes |= .[:1] | .locks[1].causes[0].wait_ns *= 3 | .locks[2].causes[0].state = "dreaming"' --json
	echo "$output" >read.json
	assert_json read.json 'all(.locks[]; ([.causes[].wait_ns] | add) == .wait_ns) and
		.total.explained_wait_ns == 24e9 + 6e9 + 2400e6 and .total.other_wait_ns == 12e9'
}

@test "damage in the new keys is named" {
	for damage in '.locks[0].causes = 5' '.locks[0].causes[0].through = [1]' '.locks[0].timeline[0] = -1' \
		'del(.timeline_step_ns)' '.worst[0].start_ns = "noon"' '.worst[0].cause.stack = [99]' '.sources = []' \
		'.deadlocks = [{tasks: {}}]' '.other_waits[0].wait_ns = "long"' '.types = [range(300) | tostring]'; do
		jq "$damage" "$STALLS" >damaged.json
		run -1 --separate-stderr lprobe report damaged.json
		assert_matches "$stderr" 'damaged.*"(causes|through|timeline|start_ns|stack|sources|tasks|wait_ns|types)"'
	done
}

@test "a merge adds causes up, and puts its parts one after the other" {
	jq '.started = "2026-03-02T08:00:00Z" | .worst[0].wait_ns = 1e9 | .types -= ["journal"]' "$STALLS" >next.json
	lprobe report --json "$STALLS" next.json >both.json
	assert_json both.json '.locks[0].causes[0].wait_ns == 48e9 and .total.other_wait_ns == 24e9 and
		.locks[0].timeline == ([0, 0, 0, 14e9, 7e9, 0, 0, 0, 9e9, 0] | . + .) and .types_not_seen == ["journal"] and
		.worst[0].start_ns == 13300e6 and .worst[0].started == "2026-03-02T08:00:04.200Z"'
	lprobe report --json "$STALLS" "$RELEASED" >mixed.json
	assert_json mixed.json '.timeline_step_ns == null and any(.notes[]; test("not all, have causes"))'
}

@test "filters narrow the worst waits, and refuse a view that the file cannot split" {
	lprobe report --json --pid 977 "$STALLS" >one.json
	assert_json one.json '[.worst[].comm] == ["postgres"] and .locks[0].causes[0].state == "io" and .total.other_wait_ns == null'
	run -1 lprobe report --pid 977 --by other "$STALLS"
	assert_contains "$output" "cannot answer"
}

@test "diff judges only what both could see, and passes nothing as cured that AFTER could not" {
	jq '.locks |= .[:2] | .total.wait_ns = 36e9 | .total.waits = 19102' "$STALLS" >cured.json
	run -0 lprobe diff --fail-over 10 "$STALLS" cured.json
	assert_matches "$output" 'gone  sock.sk_lock.*cause before 100%  web'
	for blind in '.types -= ["socket"]' '.types_not_seen = ["socket"]' '.filters = [{name: "type", value: "rwsem,file-lock"}]'; do
		jq "$blind" cured.json >blind.json
		run -1 --separate-stderr lprobe diff --fail-over 10 "$STALLS" blind.json
		assert_contains "$stderr" "AFTER could not see: socket"
		assert_matches "$output" 'same  all locks compared.*Not compared.*400 ms +\? +sock.sk_lock'
		assert_lacks "$output" gone
		run -0 lprobe diff "$STALLS" blind.json
		run -0 lprobe diff --fail-over 10 blind.json "$STALLS"
	done
}

@test "diff compares causes, and works against a recording of the last release" {
	jq '.locks[0].causes[0] += {state: "preempted", pid: 9, tid: 9}' "$STALLS" >after.json
	lprobe diff --json --by cause "$STALLS" after.json >causes.json
	assert_json causes.json '[.causes[] | select(.verdict != "same") | [.verdict, (.name | test("throttled"))]] | sort == [["gone", true], ["new", false]]'
	jq '.types += ["pthread-mutex"] | .locks = [.locks[2]] | .total = {}' "$STALLS" >newer.json
	lprobe diff --json --fail-over 1 "$RELEASED" newer.json >old.json
	assert_json old.json '(.failed | not) and [.not_compared[] | [.name, .not_seen_in]] == [["sock.sk_lock", "before"]] and
		any(.locks[]; .name == "inode.i_rwsem" and .verdict == "gone")'
	run -1 lprobe diff --by cause "$RELEASED" "$STALLS"
	assert_contains "$output" "nothing to compare --by cause"
}

@test "the trace has each worst wait beside its chain of holders, and no slices that cross" {
	lprobe report --format trace "$STALLS" >trace.json
	assert_json trace.json '[.traceEvents[] | select(.ph == "X")] |
		any(.[]; .tid == 813 and .ts == 3300000 and .dur == 480000 and .args.what == "/var/spool/queue") and
		([.[] | select(.tid == 2210) | [.ts, .ts + .dur]] == [[3300000, 3780000], [3780000, 3900000]]) and
		[.[] | select(.ts == 7000000) | .name] ==
			["waits for mm_struct.mmap_lock", "holds mm_struct.mmap_lock: lock", "holds folio.PG_locked: io"]'
	assert_json trace.json '[.traceEvents[] | select(.ph == "C" and (.name | test("i_rwsem"))) | .args.tasks] == [0, 0, 0, 14, 7, 0, 0, 0, 9, 0, 0]'
}

@test "in Chromium the page has a timeline and a flame graph of causes, and paths stay text" {
	jq 'walk(if . == "backup" or . == "inode.i_rwsem" or . == "/var/spool/queue" then "</title></svg></script><img src=x>" + . else . end)' \
		"$STALLS" | lprobe report --format html - >page.html
	cat >>page.html <<-'HTML'
		<script>
		const level = depth => [...document.querySelectorAll("#causes .frame")]
			.filter(frame => frame.style.top === `${18 * depth}px`);
		const bars = [...document.querySelectorAll("#timeline rect.layer0")].map(bar => bar.getBoundingClientRect());
		const chart = document.querySelector("#timeline svg").getBoundingClientRect();

		level(1)[0].click();
		document.documentElement.textContent = JSON.stringify({
			scripts: document.scripts.length, images: document.images.length,
			states: level(2).map(frame => [frame.textContent, frame.style.width]),
			task: encodeURI(level(3)[0].textContent),
			seconds: bars.map(bar => Math.round(10 * (bar.left - chart.left) / chart.width)),
			ratio: Math.round(bars[0].height / bars[1].height),
			worst: document.querySelectorAll("#timeline rect.worst").length,
			elsewhere: document.querySelector("#elsewhere").textContent,
		});
		</script>
	HTML
	browse page.html | grep -o '{.*}' >seen.json
	assert_json seen.json '.scripts == 3 and .images == 0 and (.task | test("script.*backup$")) and
		.states == [["throttled", "80%"], ["io", "12%"], ["unknown", "8%"]] and
		.seconds == [3, 4, 8] and .ratio == 2 and .worst == 3 and (.elsewhere | test("dd.*filemap_read"))'
}
