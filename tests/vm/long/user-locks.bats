#!/usr/bin/env bats
# kernels: k61 k73
# shellcheck disable=SC2016 # jq's variables

load ../user

setup_file() {
	hide_debug_files
}

measure() {
	lprobe contention --user --type pthread-mutex -o recording "$@"
}

@test "sysbench mutex has its own lock first" {
	measure -- sysbench mutex --threads=4 --mutex-num=1 --mutex-locks=1000000 --mutex-loops=0 run >said
	assert_contains "$(<said)" "total number of events"
	assert_json recording '.locks[0] | .object == "sysbench" and .instance_count == 1 and
		.holders[0].comm == "sysbench"'
}

@test "memcached under load has its own locks, held by its workers" {
	memcached -u root -l 127.0.0.1 -p 11211 -t 4 &
	measure --pid $! --limit 3 -- "$USER/memload" 11211 8
	assert_json recording '.locks[0] | .object == "memcached" and .holders[0].comm == "mc-worker"'
}

# kernels: k510 krt k61 k73
@test "a stack is followed through a frame that is too large to scan" {
	local rounds

	read -ra rounds <<<"$(printf 'global %.0s' {1..40})"
	measure -- "$USER/fight" "${rounds[@]}" >/dev/null
	assert_json recording '.frames as $frames | any(.locks[0].paths[];
		[$frames[.stack[]].function][:3] == ["update_shard", "global", "fighter"])'
}
