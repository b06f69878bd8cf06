#!/usr/bin/env bats
# kernels: k61 (k510 k612 krt k73)
# shellcheck disable=SC2154,SC2016 # start_waiting sets it; jq's variables

load user
load declared

# A busy host stretches what a goroutine times around its wait.
export LEAST_SHARE=0.4

# One run serves most tests. Both programs have ended by the time of the report.
setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	hide_debug_files
	lprobe contention --user --type declared,go-mutex,pthread-mutex,futex -x "$DECLARED/porter" \
		--wait 'await_turn queue:string' --wait 'desk=await_floor desk->floor' --wait climb \
		--wait 'label=await_floor desk->label' --wait take_counter --wait give_up \
		--wait 'line=%porter:queued..%porter:served arg1:string' -o report -- bash -c '
		cp "$DECLARED/bank-stripped" late; mkfifo later; ./late wait locks hang <>later >said &
		"$DECLARED/porter" serve queue contend leave >porter
		wait_for_probes $!; echo >later; wait' >/dev/null
	sed 1d said >bank
}

setup() {
	cp "$BATS_FILE_TMPDIR"/{report,bank,porter} .
}

@test "each value of a KEY has a row, with the count and the time that the program gives" {
	assert_as_accounted report porter
	assert_json report '[.locks[].name | select(startswith("label:"))] | sort == ["label:east", "label:up"]'
}

@test "a call's caller is who called it, and a marker's the function that has it" {
	assert_json report '.locks | map({ (.name): . }) | add | .lobby.callers[0].function == "serve" and
		.lobby.tasks[0].comm == "porter" and .["line:front"].callers[0].function == "stand_in_line"'
}

@test "a futex sleep inside a declared wait is not counted again" {
	assert_json report '[.locks[] | select(.name == "counter")] == []'
}

@test "a stripped Go program that starts later has its locks, callers, lines and holders" {
	assert_bank report bank late "lock in main.deposit" "^lock in main"
}

@test "waits that longjmp() or an exit has cut short are lost aloud, and are not stuck" {
	assert_json report '([.stuck[] | select(.type == "declared" or .type == "go-mutex")] == []) and (.losses | map({ (.kind): .count }) | add) == { ends: 5 }'
}

# kernels: k61 (k510 k612 krt k73)
@test "in the kernel, a function's calls are counted by their argument, and nothing is left behind" {
	lprobe contention --type declared --wait "nap=hrtimer_nanosleep $FIRST_REGISTER:s64" --json -- \
		sh -c 'sleep 0.123; sleep 0.123; sleep 0.234' >kernel
	assert_json kernel '.locks | map({ (.name): . }) | add |
		(.["nap:123000000"] | .waits == 2 and .wait_ns >= 246e6 and (.user | not) and
			(.callers[0].function | test("nsleep|nanosleep") and . != "hrtimer_nanosleep") and
			all(.tasks[]; .comm == "sleep")) and .["nap:234000000"].waits == 1'
	assert_equal "$(cat "$TRACEFS"/{k,u}probe_events)" ""
}

# kernels: (k61 k73)
@test "with --pid it looks in that process and then in the kernel, and a wait that goes on is stuck" {
	start_waiting "$DECLARED/porter" wait hang
	lprobe contention --pid "$waiting" --wait take_counter --wait do_futex --json -- \
		sh -c 'echo >&7; sleep 3' >stuck
	assert_json stuck --argjson pid "$waiting" '.stuck | map(.lock) == ["take_counter", "do_futex"] and
		all(.type == "declared" and .pid == $pid) and .[0].function == "hang"'
}

# kernels: (k61 k73)
@test "a running Go program's globals are named, and its goroutines that still wait are stuck" {
	start_waiting "$DECLARED/bank" wait locks hang wait
	lprobe contention --user --pid "$waiting" --json -- sh -c 'echo >&7; sed /ready/Q <&8 >account' >running
	assert_bank running account bank main.vault '^main.rates.guard$'
	assert_json running '[.stuck[] | select(.type == "go-mutex") | .lock, .function] | sort ==
		["main.deposit", "main.deposit", "main.deposit", "main.vault", "main.vault", "main.vault"]'
}

# kernels: (k61 k73)
@test "Go's strings and slices are cut to their lengths" {
	lprobe trace --json -x "$DECLARED/bank" 'main.queue branch coins tag:string coins[1]' -- \
		sh -c '"$DECLARED/bank" queues >/dev/null' >hits
	assert_json hits -s 'length == 6 and all(.args | [.branch, .coins, .tag, .coins_1] == ["harbour", [5, -10, 20], "si", -10])'
}
