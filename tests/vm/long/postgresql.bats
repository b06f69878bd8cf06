#!/usr/bin/env bats
# kernels: k61 k73
# shellcheck disable=SC2016 # jq's variables

load ../declared

DATABASE=$PROJECT/tests/fixtures/declared/database

setup_file() {
	hide_debug_files
}

teardown() {
	"$DATABASE" stop "$DECLARED/postgresql" || rm -rf /tmp/database
}

# The three largest waits of each have shares within 10 points of the other's. The third is often a close call.
assert_as_sampled() {
	assert_json report --slurpfile sampled sampled '
		def shares: add as $all | map_values(. / $all);
		def largest: to_entries | sort_by(-.value)[:3] | map(.key);
		($sampled[0] | shares) as $theirs |
		([.locks[] | select(.type == "declared") | { (.name): .wait_ns }] | add | shares) as $ours |
		($ours | largest[:2]) == ($theirs | largest[:2]) and
		all($theirs, $ours | largest[]; ($ours[.] // 0) - ($theirs[.] // 0) | fabs <= 0.1) and
		([.locks[] | select(.user)][0].type == "declared")'
}

@test "PostgreSQL's waits are those of pg_stat_activity, with their modes, relations and callers" {
	"$DATABASE" start "$DECLARED/postgresql"
	lprobe contention --user -o report -- sh -c "$DATABASE bench $DECLARED/postgresql 30 >sampled" >/dev/null
	assert_as_sampled
	assert_json report --arg oid "$("$DATABASE" sql "$DECLARED/postgresql" "select 'pgbench_branches'::regclass::oid")" '
		.locks | map({ (.name): . }) | add | .transactionid.instances[0].what == "ShareLock" and
		(.tuple.instances | any(.what == "ExclusiveLock of relation " + $oid)) and
		.WALWrite.callers[0].function == "XLogFlush"'
}

@test "a wait that lock_timeout ends is counted, and is not left open" {
	"$DATABASE" start "$DECLARED/postgresql"
	"$DATABASE" sql "$DECLARED/postgresql" 'select pg_advisory_lock(1), pg_sleep(600)' &>/dev/null &
	wait_until 60 sh -c "$DATABASE sql $DECLARED/postgresql 'table pg_locks' | grep -q advisory"
	lprobe contention --user -o report -- "$DATABASE" sql "$DECLARED/postgresql" \
		"set lock_timeout = '2s'; select pg_advisory_lock(1)" &>/dev/null
	assert_json report '[.locks[] | select(.name == "advisory")] | length == 1 and
		(.[0] | .waits == 1 and .wait_ns > 1.9e9)'
}

@test "the same holds for a server in a container" {
	modprobe overlay
	mkdir empty tree
	unshare -m -p -i -f --mount-proc sh -c "mount -t overlay -o lowerdir=empty:$DECLARED/postgresql none tree &&
		$DATABASE start tree && touch started && sleep 1000" &
	wait_until 300 test -e started
	lprobe contention --user -o report -- sh -c "$DATABASE bench $DECLARED/postgresql 30 >sampled" >/dev/null
	assert_as_sampled
	"$DATABASE" sql "$DECLARED/postgresql" 'select 1'
	kill -9 "$(pgrep -P $!)"
	rm -r /tmp/database
}
