#!/usr/bin/env bats
# lprobe killed at any moment, and many at once.
# kernels: k61
# modules: shapes

load ../probing

export BATS_TEST_TIMEOUT=3000
FUNCTIONS=(scalars members locals looping consume call_copies)

setup() {
	hide_debug_files
	load_module shapes
	echo 'p:theirs/scalars shapes:scalars' >>"$TRACEFS/kprobe_events"
}

teardown() {
	clear_probes
}

foreign_state() {
	grep -v ':lprobe/' "$TRACEFS/kprobe_events"
	cat "$TRACEFS"/{tracing_on,current_tracer,set_event,trace_options,buffer_size_kb}
}

start() {
	case $1 in
	0) exec lprobe add -m "$KMOD/shapes/shapes.ko" "${FUNCTIONS[@]}" ;;
	1) exec lprobe del --all ;;
	2) exec lprobe trace -m "$KMOD/shapes/shapes.ko" -d 100ms "${FUNCTIONS[@]}" ;;
	3) exec lprobe contention -d 100ms ;;
	esac
}

milliseconds() {
	echo $((${EPOCHREALTIME/./} / 1000))
}

@test "after each of 200 kills the next command works, no add is half done, and nothing foreign has changed" {
	before=$(foreign_state)
	for command in 0 2 3 1; do
		began=$(milliseconds)
		(start $command) >/dev/null 2>&1
		lengths[command]=$(($(milliseconds) - began))
	done
	RANDOM=1
	for ((round = 0; round < ${KILLS:-200}; round++)); do
		command=$((round % 4))
		# del and contention need probes to work on, and add needs none to be there.
		((command == 0)) && : >"$TRACEFS/kprobe_events" && echo 'p:theirs/scalars shapes:scalars' >>"$TRACEFS/kprobe_events"
		((command % 2 == 0)) || for name in "${FUNCTIONS[@]}"; do
			[ -d "$TRACEFS/events/lprobe/$name" ] || echo "p:lprobe/$name shapes:$name" >>"$TRACEFS/kprobe_events"
		done
		start $command >/dev/null 2>&1 &
		# Half the kills come at any moment; the rest, as soon as probes begin to appear.
		if ((round % 8 < 4 || command == 1)); then
			delay=$((RANDOM % lengths[command]))
			sleep "$((delay / 1000)).$(printf %03d $((delay % 1000)))"
		else
			until [[ -d $TRACEFS/events/lprobe_$! || ($command == 0 && -d $TRACEFS/events/lprobe) || ! -d /proc/$! ]]; do :; done
		fi
		kill -KILL $! 2>/dev/null || true
		wait $! 2>/dev/null || true
		[ ! -e /run/lprobe/pending ] || interrupted=$((${interrupted:-0} + 1))
		lprobe del nothing_of_this_name 2>&1 | grep -q 'no probe of'
		assert_equal "$(foreign_state)" "$before"
		placed=$(grep -c ':lprobe/' "$TRACEFS/kprobe_events" || true)
		((command || placed == 0 || placed == ${#FUNCTIONS[@]})) || fail "round $round left $placed probes of an add"
	done
	((${interrupted:-0} > 0)) || fail "no kill came in the middle of an add"
	echo "# $interrupted kills came in the middle of an add" >&3
}

@test "eight at once, beside perf probe, lose none of each other's probes" {
	for worker in {1..8}; do
		for name in scalars members; do
			lprobe add -m shapes "w${worker}_$name=$name" "gone${worker}=locals" && lprobe del "gone$worker" || exit
		done >"log$worker" 2>&1 &
		workers+=($!)
	done
	for name in vfs_read vfs_write vfs_open; do
		perf probe -q --add "$name" --add "gone=$name" && perf probe -q --del probe:gone
	done
	for pid in "${workers[@]}"; do
		wait "$pid" || fail "$(cat log*)"
	done
	lprobe list --all --json >list.json
	assert_json list.json '.probes | map(.event) | sort ==
		([range(1; 9) | "lprobe/w\(.)_members", "lprobe/w\(.)_scalars"] +
		["probe/vfs_open", "probe/vfs_read", "probe/vfs_write", "theirs/scalars"])'
}
