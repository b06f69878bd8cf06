#!/usr/bin/env bats
# modules: causes
# kernels: k612 (k510 k61 krt k73)
# The sampler: causes, chains, deadlocks and other waits.

load causes

setup_file() {
	load_module causes
}

@test "blocked time in no lock is listed by kind, and idling is not" {
	measure 'play blocker block 1000'
	holds "[.other_waits[] | select(.comm == \"blocker\") | [.kind, .function]] | unique ==
		[[\"io\", \"hold_in_io\"], [\"uninterruptible\", \"hold_sleeping\"]]"
	times_hold "all(.other_waits[] | select(.comm == \"blocker\");
		.wait_ns / \$own.blocked[.kind] - 1 | fabs < 0.25)"
}

# kernels: k61 (k510 k612 krt k73)
@test "a chain and a cycle from before the run are followed, also past the filters" {
	echo links 5 >/proc/causes
	play last link 0 &
	play middle link 1 0 &
	play first link 2 1 &
	play ping link 3 4 &
	play pong link 4 3 &
	for comm in middle first ping pong; do wait_until 30 is_queued $comm; done
	lprobe contention --json --duration 1 >r.json
	holds "$FRAMES .stuck[] | select(.comm == \"first\").cause |
		.comm == \"last\" and .state == \"sleeping\" and $(has sleep_at_the_end) and
		(.through | map([.comm, .lock])) == [[\"middle\", \"link_mutexes[0]\"]]" \
		'.deadlocks | map(.tasks | map([.comm, .lock]) | sort) ==
		[[["ping", "link_mutexes[4]"], ["pong", "link_mutexes[3]"]]]' \
		'none(.other_waits[]; .comm | IN("middle", "first", "ping", "pong"))'
	lprobe contention --json --duration 2 --pid "$(pid_of first)" >r.json
	holds '.stuck | map([.comm, .cause.comm]) == [["first", "last"]]' \
		'.deadlocks == []' '.other_waits == []'
	echo end >/proc/causes
	kill -KILL "$(pid_of ping)"
	wait
}

# kernels: (k510 k61 k612 krt k73)
@test "a cycle that is longer than a chain stays in the report though its tasks are killed" {
	measure 'echo links 10 >/proc/causes
		for i in {0..9}; do play ring$i link $i $(((i + 1) % 10)) & done
		for i in {0..9}; do until is_queued ring$i; do sleep 0.1; done; done
		sleep 1.5; kill -KILL $(pid_of ring0); wait'
	holds '.deadlocks | map(.tasks | length) == [10]' 'none(.stuck[]; .comm | startswith("ring"))' \
		"$FRAMES all(.deadlocks[0].tasks[]; .lock == \"link_mutexes[\\((.comm[4:] | tonumber + 1) % 10)]\" and
			$(has link))"
}

@test "pthread mutexes: an old deadlock is found, a timed one is none, and a chain is followed" {
	local mode pids=()

	for mode in deadlock timed chain; do
		start_diners $mode
		pids+=("$diners")
		rm ready
	done
	lprobe contention --json --user --duration 3 >r.json
	kill "${pids[@]}"
	holds ".deadlocks | map(.tasks | map([.pid, .comm, .lock]) | sort) ==
		[[[${pids[0]}, \"left\", \"knife_lock\"], [${pids[0]}, \"right\", \"fork_lock\"]]]" \
		"[.stuck[] | select(.pid == ${pids[0]}) | [.lock, .holder.comm, .before_start]] | sort ==
		[[\"fork_lock\", \"left\", true], [\"knife_lock\", \"right\", true]]" \
		"$FRAMES lock(\"fork_lock\").causes[0] | .comm == \"cook\" and .state == \"sleeping\" and
		$(has simmer) and (.through | map([.comm, .lock])) == [[\"waiter\", \"knife_lock\"]]"
}
