#!/usr/bin/env bats
# kernels: k510 (k612) k73
# shellcheck disable=SC2016 # jq's variables

load user

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	hide_debug_files
	lprobe add -x "$USER/endings" yield wander leap descend hand_on nap point_at stay
	lprobe add -x libc wmemchr
	lprobe contention -o recording -- sh -c "
		$USER/endings >accounts 2>&1; echo \$? >status; cat $TRACEFS/uprobe_events >placed" >/dev/null
	remove_uprobes
}

# scope NAME FILTER: of its entry in the report, with the program's own account of it as $own.
scope() {
	assert_json "$BATS_FILE_TMPDIR/recording" --arg name "$1" --slurpfile all "$BATS_FILE_TMPDIR/accounts" '
		($all | add[$name]) as $own | .probes[] | select(.event == "lprobe/" + $name) |
		def as_measured: .calls == $own.calls and .time_ns >= $own.least and .time_ns <= $own.most;
		'"$2"
}

@test "a program that switches stacks in a scope ends well, and has no return probe" {
	assert_equal "$(<"$BATS_FILE_TMPDIR/status")" 0
	assert_equal "$(cut -c1 "$BATS_FILE_TMPDIR/placed" | sort -u)" p
}

@test "each coroutine's call has its own time, also when it ends on another thread" {
	scope yield 'as_measured and .missed == 0'
	scope wander 'as_measured and .missed == 0'
}

@test "a call that longjmp ends has no time, and the report says so" {
	scope leap 'as_measured and .missed == 3 and (.note | contains("longjmp"))'
}

@test "a recursion's time counts once" {
	scope descend 'as_measured and .missed == 0'
}

@test "the time of a tail call is inside, in the same file or in a library" {
	scope hand_on 'as_measured and .missed == 0'
	scope nap 'as_measured and .missed == 0'
}

@test "a tail call whose end cannot be seen gives no time" {
	scope point_at '.calls == 3 and .time_ns == null and (.note | contains("tail call"))'
}

@test "a function of a stripped library is timed, though only its unwind data gives its end" {
	scope wmemchr '.calls == 3 and .time_ns > 0 and .time_ns <= $own.most and .missed == 0'
}

@test "a call that still goes on counts until the run ends" {
	scope stay '.calls == 1 and .missed == 0 and .time_ns >= ($all | add.yield.least / 3)'
}
