#!/usr/bin/env bats
# add, list, del and trace on Debian's own kernels.
# shellcheck disable=SC2016 # $retval is lprobe's, not the shell's
# kernels: k510 k61 k612 k73

load probing

teardown() {
	clear_probes
}

# The main job, beside a kprobe written by hand.
check_main_job() {
	start_conntrack
	lprobe add --json -m nf-conntrack nf_ct_resolve_clash >plan.json
	echo 'p:hand/by_hand nf_ct_resolve_clash' >>"$TRACEFS/kprobe_events"
	echo 1 >"$TRACEFS/events/hand/enable"
	lprobe contention --json -- bash -c 'for _ in {1..20}; do load clash 1 4
		! grep -q "by_hand  *[1-9]" "$TRACEFS/kprobe_profile" || break; done' >report.json
	echo 0 >"$TRACEFS/events/hand/enable"
	stop_conntrack
	hits=$(kprobe_hits by_hand)
	((hits > 0)) || fail "the workload made no clash"
	lprobe list --json >list.json
	assert_json list.json --argjson hits "$hits" --slurpfile report report.json \
		'(.probes | map(.event, .hits)) == ["lprobe/nf_ct_resolve_clash", $hits] and $report[0].probes[0].calls == $hits'
	case $KERNEL in
	k510 | k61) section=.text.unlikely ;;
	kclang) section=.text.unlikely.nf_ct_resolve_clash ;;
	*) section=.text ;;
	esac
	assert_json plan.json --arg section "$section" '.probes | map(.module, .section, .definition) ==
		["nf_conntrack", $section, "p:lprobe/nf_ct_resolve_clash nf_conntrack:nf_ct_resolve_clash+0"]'
}

# kernels: k510 k61 k73 karm (k612 kclang)
@test "the main job counts what a kprobe written by hand counts" {
	check_main_job
	assert_json list.json '.probes[0] | (.file | test("(^|/)net/netfilter/nf_conntrack_core.c$")) and .line > 900'
}

# kernels: k61 (k612 k73 kclang)
@test "the main job needs no debug files" {
	hide_debug_files
	check_main_job
}

# kernels: k612 (k61 k73)
@test "clones, twins and globs come to exactly the kernel's own copies" {
	hide_debug_files
	cat /proc/kallsyms >symbols
	cold=$(awk '$3 ~ /^tcp_[a-z_]+\.cold$/ { print substr($3, 1, length($3) - 5); exit }' symbols)
	cold=${cold:-tcp_sendmsg} # Debian's 6.12 has no .cold pieces
	lprobe add --json finish_task_switch load_elf_phdrs "$cold" "by_glob=*${cold%?}[${cold: -1}]" \
		"do_[${BLACKLISTED:3:1}s][${BLACKLISTED:4:1}y][${BLACKLISTED:5:1}n][${BLACKLISTED:6:1}c]*" >plan.json
	assert_json plan.json '(.skipped | map(select(.reason | contains("blacklist")).symbol) | index(env.BLACKLISTED)) and
		(.probes | map(.symbol) | all(startswith("__pfx") or endswith(".cold") | not))'
	for name in 'finish_task_switch[.].*0' load_elf_phdrs "$cold"; do
		# With IBT a probe is 4 bytes in, and functions are aligned: compare all but the last digit.
		assert_same "$(awk -v name="^${name}[+]0x[04]\$" '$3 ~ name { print substr($1, 1, 15) }' /sys/kernel/debug/kprobes/list | sort -u)" \
			"$(awk -v name="^$name\$" '$3 ~ name { print substr($1, 1, 15) }' symbols | sort)"
	done
	assert_json plan.json --arg cold "$cold" '[.probes[] | select(.symbol == $cold)] | length == 2'
}

# kernels: k61 k73
@test "a return probe sees 200 threads wake" {
	hide_debug_files
	lprobe trace --json --filter 'comm == "nappers"' 'do_nanosleep%return $retval' -- nappers 200 >hits.json
	assert_json hits.json -s 'length == 200 and (map(.tid) | unique | length) == 200 and all(.args.retval == 0)'
}

# kernels: k61 k73
@test "a unique name is probed under kptr_restrict=2, and twins are refused with the reason" {
	hide_debug_files
	echo 2 >/proc/sys/kernel/kptr_restrict
	run lprobe trace --json --filter 'count == 4321' 'vfs_read count' -- dd if=/dev/zero of=/dev/null bs=4321 count=3 status=none
	traced=$output
	run lprobe add load_elf_phdrs
	echo 0 >/proc/sys/kernel/kptr_restrict
	assert_contains "$traced" "3 hits. Lost 0."
	assert_matches "$status $output" "^1 .*addresses are hidden.*kptr_restrict"
}

# kernels: k61
@test "adding twice places one probe, and other tools' probes are left alone" {
	modprobe nf_conntrack
	echo 'p:theirs/nf_ct_delete nf_conntrack:nf_ct_delete' >>"$TRACEFS/kprobe_events"
	before=$(cat "$TRACEFS"/{kprobe_events,tracing_on,current_tracer,set_event,trace_options})
	lprobe add -m nf_conntrack nf_ct_delete 'mine/named=nf_ct_delete%return'
	assert_contains "$(lprobe add -f -m nf_conntrack nf_ct_delete)" "Already there: lprobe/nf_ct_delete"
	run -1 lprobe add -m nf_conntrack "nf_ct_delete+$PAST_HOOK"
	assert_contains "$output" "is already the name of another probe"
	assert_contains "$(lprobe add -f -m nf_conntrack "nf_ct_delete+$PAST_HOOK")" "Added lprobe/nf_ct_delete_1"
	lprobe list --all --json >list.json
	assert_json list.json '(.probes | map(.event)) == ["theirs/nf_ct_delete", "lprobe/nf_ct_delete", "mine/named", "lprobe/nf_ct_delete_1"] and
		.probes[0].file == "net/netfilter/nf_conntrack_core.c"'
	lprobe list --specs >specs
	run -1 lprobe del 'theirs/*'
	lprobe del --all
	assert_equal "$(cat "$TRACEFS"/{kprobe_events,tracing_on,current_tracer,set_event,trace_options})" "$before"
	assert_equal "$(ls /run/lprobe)" ""
	lprobe add -f --from specs
	assert_same "$(lprobe list --specs)" "$(<specs)"
	rm -r /run/lprobe
	lprobe del 'nf_ct_*' theirs/nf_ct_delete mine/named
	assert_equal "$(<"$TRACEFS/kprobe_events")" ""
}

# kernels: k61
@test "when the kernel refuses one probe, the others are taken back" {
	hide_debug_files
	run -1 lprobe add vfs_read vfs_write 'vfs_open %nothing'
	assert_matches "$output" "the kernel refused it \(Invalid register name\).*nothing was added"
	assert_equal "$(<"$TRACEFS/kprobe_events")$(ls /run/lprobe)" ""
}

# kernels: k61
@test "a killed trace is cleared up, a living one is named by del, and lost hits are counted" {
	hide_debug_files
	lprobe add vfs_write
	lprobe trace --buffer 4 --probes vfs_write --filter 'comm == "dd"' vfs_read >hits 2>log &
	wait_until 60 grep -q Tracing log
	run -1 lprobe del vfs_write
	assert_contains "$output" "lprobe (pid $!) is reading it"
	kill -KILL $!
	wait $! || true
	assert_matches "$(lprobe list)" "vfs_write +dormant"
	assert_lacks "$(<"$TRACEFS/kprobe_events")" lprobe_
	run -0 lprobe trace --json --stack --buffer 4 --filter 'comm == "dd"' -- \
		bash -c 'kill -STOP $PPID; dd if=/dev/zero of=/dev/null count=500 status=none; kill -CONT $PPID'
	assert_matches "$output" '"stack":\["vfs_write\+0x[0-9a-f]+","ksys_write'
	assert_matches "$output" '([0-9]+) hits. Lost ([1-9][0-9]*): '
	assert_equal $((BASH_REMATCH[1] + BASH_REMATCH[2])) 500
}

refused() {
	run -1 lprobe add "${@:2}"
	assert_matches "$output" "$1"
}

# kernels: k61
@test "a refusal names its cause and its cure" {
	hide_debug_files
	modprobe nf_conntrack
	refused 'module btrfz is not loaded, and not installed.*did you mean btrfs' -m btrfz btrfs_lookup
	refused 'no such function.*did you mean nf_ct_resolve_clash\?' -m nf_conntrack nf_ct_resolv_clash
	refused 'is init code' -m nf_conntrack nf_conntrack_standalone_init
	refused 'offset 99999 is outside nf_ct_delete' -m nf_conntrack nf_ct_delete+99999
	refused 'inside an instruction.*\+0 .* and \+[45] ' vfs_read+2
	refused 'kprobe blacklist.*callers' "$BLACKLISTED"
	refused 'notrace function.*callers' sched_clock
	refused 'no debug data for nf_conntrack.*apt install linux-image-6.1.*-dbg' -m nf_conntrack nf_ct_delete:3
	run -1 setpriv --reuid 65534 --regid 65534 --clear-groups "$(cp "$BUILD/lprobe" /tmp/copy && echo /tmp/copy)" add vfs_read
	assert_matches "$output" "only root may use probes.*sudo"
	run -1 unshare -m bash -c 'umount -R /sys/kernel/tracing /sys/kernel/debug && lprobe add vfs_read'
	assert_matches "$output" "tracefs is not mounted.*mount -t tracefs"
	run -1 unshare -m bash -c 'mkdir "$0/instances/bare" &&
		mount --bind "$0/instances/bare" "$0" && lprobe add vfs_read' "$TRACEFS"
	rmdir "$TRACEFS/instances/bare"
	assert_matches "$output" "has no kprobes.*CONFIG_KPROBE_EVENTS"
	assert_equal "$(<"$TRACEFS/kprobe_events")" ""
}

# kernels: k61
@test "tracefs under debugfs alone will do, and a /run/lprobe that is another's is not trusted" {
	echo 'p:lprobe/old vfs_read' >>"$TRACEFS/kprobe_events"
	unshare -m bash -c 'umount /sys/kernel/tracing && lprobe del old'
	assert_equal "$(<"$TRACEFS/kprobe_events")" ""
	modprobe nf_conntrack
	ln -s "$PWD" /run/lprobe
	refused 'is a link, or not root.s alone' -m nf_conntrack nf_ct_delete
	assert_equal "$(ls)" ""
}
