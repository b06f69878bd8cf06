#!/usr/bin/env bats
# top, export, doctor and completion on a live kernel.
# modules: waits
# kernels: k612
# shellcheck disable=SC2016,SC2154 # jq has variables too; `run` sets stderr

setup_file() {
	load_module waits
	hide_debug_files
}

setup() {
	# shellcheck source=tests/screen.bash
	. "$PROJECT/tests/screen.bash"
}

teardown() {
	screen_stop
}

# sample FILE SERIES: its value.
sample() {
	awk -v series="$2" '$1 == series { print $2 }' "$1"
}

# kernels: k612 (k73)
@test "top shows waits as they come, holds still while paused, and reports when it ends" {
	screen_start 80 40 'lprobe top --interval 300ms -o top.json'
	screen_shows 'lprobe top'
	screen_keys t
	echo mutex 3 20 2000 >/proc/waits
	screen_shows 'since the start.*plain_mutex \(mutex'
	screen_keys p
	screen_shows PAUSED
	paused=$(screen_text)
	echo writer 3 20 2000 >/proc/waits
	sleep 1
	assert_equal "$(screen_text)" "$paused"
	screen_keys p
	screen_shows plain_rwsem
	screen_keys q
	screen_shows 'exit status 0.*terminal restored'
	assert_json top.json '[.locks[].name] | contains(["plain_mutex", "plain_rwsem"])'
}

# kernels: k73 (k612)
@test "export keeps counting in bounded series, also after its tables have been emptied" {
	local waits='lprobe_lock_waits_total{lock="plain_mutex",type="mutex"}' first pid

	has_waits_over() { (($(sample m.prom "$waits") + 0 > $1)); }
	lprobe export --textfile m.prom --interval 300ms --limit 4 --renew 4s -v 2>log &
	pid=$!
	wait_until 120 test -e m.prom
	echo mutex 3 20 2000 >/proc/waits
	wait_until 120 has_waits_over 0
	first=$(sample m.prom "$waits")
	wait_until 120 grep -q 'have been emptied' log
	echo mutex 3 20 2000 >/proc/waits
	wait_until 120 has_waits_over "$first"
	kill $pid
	wait $pid
	(($(grep -c '^lprobe_lock_waits_total' m.prom) <= 5))
	assert_equal "$(echo m.prom*)" m.prom
}

@test "a full disk leaves the last recording as it was" {
	mkdir small
	mount -t tmpfs -o size=8k none small
	echo old >small/night.json
	head -c 4096 /dev/zero >small/filler
	run -1 lprobe report -o small/night.json "$PROJECT/tests/recordings/invented.json"
	left=$(cat small/night.json && ls small)
	umount small
	assert_contains "$output" "No space left on device"
	assert_equal "$left" $'old\nfiller\nnight.json'
}

@test "doctor passes a good machine, and each cure that it names mends its lack" {
	lprobe doctor --json >before.json
	assert_json before.json --arg kernel "$KERNEL" '.ready and (.checks | INDEX(.name) |
		.bpf.status == "ok" and .kprobes.status == "ok" and .kallsyms.status == "ok" and
		(.["spin-holders"].status == "ok") == ($kernel == "k73") and
		(.["kernel-debug"] | .status == "limited" and (.cure | test("linux-image-.*-dbg"))))'
	echo 2 >/proc/sys/kernel/kptr_restrict
	echo 0 >/sys/kernel/debug/kprobes/enabled
	run --separate-stderr lprobe doctor --json
	cures=$(jq -r '.checks[] | select(.name == "kallsyms" or .name == "kprobes").cure' <<<"$output")
	sysctl() { /bin/busybox sysctl -w "$@"; }
	eval "$cures" || true
	mended=$(cat /proc/sys/kernel/kptr_restrict /sys/kernel/debug/kprobes/enabled)
	echo 0 >/proc/sys/kernel/kptr_restrict
	echo 1 >/sys/kernel/debug/kprobes/enabled
	assert_equal "$status" 1
	assert_equal "$mended" $'1\n1'
}

@test "doctor tells a user who is not root to use sudo" {
	cp "$BUILD/lprobe" /tmp/lprobe-for-anyone
	run -1 setpriv --reuid 65534 --regid 65534 --clear-groups /tmp/lprobe-for-anyone doctor
	rm /tmp/lprobe-for-anyone
	assert_matches "$output" 'blocked +root +not running as root.*to mend: sudo lprobe doctor'
}

@test "completion offers loaded modules, their functions and placed events" {
	offered() {
		COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
		_lprobe || true
		echo "${COMPREPLY[*]}"
	}
	eval "$(lprobe completion)"
	lprobe add marker=do_unlinkat
	assert_equal "$(offered lprobe add -m wai)" waits
	assert_equal "$(offered lprobe add -m waits job_mut)" job_mutex
	assert_equal "$(offered lprobe add do_unlinka)" do_unlinkat
	assert_equal "$(offered lprobe del mar)" marker
	lprobe del marker
}
