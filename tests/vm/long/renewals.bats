#!/usr/bin/env bats
# kernels: k510 k612
# modules: known
# shellcheck disable=SC2154 # start_export sets it

export BATS_TEST_TIMEOUT=900

load ../known
load ../waits

setup_file() {
	load_module known
	hide_debug_files
}

teardown() {
	end_known_test
}

# The memory that is its own, in KiB. The tables have a fixed size.
memory() {
	awk '$1 == "RssAnon:" { print $2 }' "/proc/$exporter/status"
}

# Each round has new processes, new heap locks and a new cgroup, and its waits go on all the time.
keep_waiting() {
	until [ -e enough ]; do
		mkdir -p /sys/fs/cgroup/known/round
		known_in known/round turn 20 "$1"
		known_in known/round flood "$2"
		rmdir /sys/fs/cgroup/known/round 2>/dev/null || true
	done
}

counters_did_not_fall() {
	cp m.prom now.prom
	awk '/^#/ || !/_(total|count|sum|bucket)[{ ]/ { next }
		{ value = $NF; $NF = "" }
		FILENAME == "before.prom" { before[$0] = value; next }
		$0 in before && value + 0 < before[$0] + 0 { print "fell:", $0, before[$0], value; fell = 1 }
		END { exit fell }' before.prom now.prom
	mv now.prom before.prom
}

# watch_until RENEWALS: sets $least to the least memory meanwhile. Naming takes more for a moment.
watch_until() {
	local now

	least=$(memory)
	until has_renewed "$1"; do
		await_renewals 1
		counters_did_not_fall
		now=$(memory)
		least=$((now < least ? now : least))
	done
}

@test "export counts a module's waits exactly through 50 renewals, in flat memory" {
	local before early late descriptors slow busy

	start_export --renew 500ms --by task --map-scale 1
	cp m.prom before.prom
	before=$(turns)
	known gate &
	(until [ -e enough ]; do known turn 5 150; done) &
	slow=$!
	keep_waiting 1 300 &
	busy=$!
	await_renewals 10
	descriptors=$(find "/proc/$exporter/fd" | wc -l)
	watch_until 30
	early=$least
	watch_until 50
	late=$least
	(($(find "/proc/$exporter/fd" | wc -l) <= descriptors + 4))
	touch enough
	wait $slow $busy
	known open
	wait_until 20 gate_has 0
	stop_export
	counters_did_not_fall
	echo "$(renewals) renewals; $(waits_for turnstile) waits of $(($(turns) - before));" \
		"$(metric lprobe_waits_total) in all; $early KiB from 10 to 30, $late KiB from 30 to 50"
	assert_equal "$(waits_for turnstile)" $(($(turns) - before))
	assert_equal "$(waits_for gate)" 1
	((late <= early + early / 10))
}

# kernels: k612
@test "a global lock has its row when heap locks and a global array have filled the tables" {
	lprobe contention --json --map-scale 1 --type semaphore,rwsem -- bash -c 'known flood 6000; known array 8192; known turn 7' >r.json
	holds 'lock("turnstile").waits == 7' '.total.waits >= 14199'
}

# kernels: k612
@test "export --user names the lock of each new program through renewals, and lets go of their files" {
	local round

	start_export --user --renew 1s --map-scale 1 --type pthread-mutex
	for round in 1 2 3 4; do
		cp "$BUILD/fixtures/user/fight" "fight$round"
		LD_LIBRARY_PATH=$BUILD/fixtures/user "./fight$round" global >"own$round"
		await_renewals 1
	done
	await_renewals 3
	assert_equal "$(cat <(ls -l "/proc/$exporter/fd") "/proc/$exporter/maps" | grep -c fight1)" 0
	stop_export
	for round in 1 2 3 4; do
		assert_json "own$round" "($(metric "lprobe_lock_wait_seconds_total{lock=\"fight$round:cache.shards[*].lock\"") * 1e9) as \$seen |
			\$seen > .global / 4 and \$seen <= .global"
	done
}
