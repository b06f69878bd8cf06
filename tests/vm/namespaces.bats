#!/usr/bin/env bats
# kernels: k612
# shellcheck disable=SC2154,SC2016 # start_tenant sets them; inner shells and jq expand

load user
load tenant

setup_file() {
	hide_debug_files
}

teardown() {
	remove_uprobes
}

# inside UNSHARE_OPTION... -- TEXT: runs it in new namespaces, with the functions of tenant.bash.
inside() {
	unshare -f "${@:1:$#-2}" bash -ec ". $PROJECT/tests/helpers.bash; . $BATS_TEST_DIRNAME/tenant.bash; ${*: -1}"
}

# The tenant's waits are in the report under the pid that it has for itself, and fit in its life.
assert_door() {
	assert_json report --slurpfile own account '$own[0] as $own | [.locks[] | select(.name == "door")] |
		length == 1 and (.[0] | .waits == 5 and .wait_ns <= $own.end - $own.start and
		.callers[0].function == "visit" and ([.tasks[].pid, .holders[].pid] | unique) == [$own.pid])'
}

assert_visits() {
	assert_json hits -s --slurpfile own account '$own[0] as $own | length == 5 and
		all(.pid == $own.pid and .comm == "tenant" and .time_ns > $own.start and .time_ns < $own.end)'
}

# kernels: k612 (k510)
@test "--user has the same answer in every namespace at once, and names the programs outside" {
	cp "$TENANT" neighbour
	start_tenant ./neighbour
	inside -p --mount-proc -u -n -i -C -T --monotonic 100000 -- '
		lprobe contention --user --json -- sh -c "$GO; $TENANT >account" >report'
	assert_door
	assert_contains "$(jq -r '.not_seen[]' report)" "outside this pid namespace: neighbour"
}

@test "--pid is lprobe's own number when /proc is the outer namespace's" {
	inside -p -T --monotonic -1 -- 'start_tenant "$TENANT"
		lprobe contention --user --pid "$tenant" --json -- sh -c "$GO" >report'
	assert_door
}

@test "so is -p, times are on lprobe's own clock, and the command keeps the user's mounts" {
	inside -p -T --monotonic 100000 -- 'start_tenant "$TENANT"
		readlink /proc/self/ns/mnt >expected
		lprobe trace --json -p "$tenant" visit -- sh -c "$GO; readlink /proc/self/ns/mnt >actual" >hits'
	assert_visits
	assert_same "$(<actual)" "$(<expected)"
}

@test "lprobe works from outside with the /proc of a container" {
	local container

	mkfifo up
	unshare -pf --kill-child --mount-proc sh -c 'echo >up; exec sleep 1000' &
	container=$!
	read -r <up
	start_tenant "$TENANT"
	nsenter -m -t "$container" -w"$PWD" lprobe trace --json -p "$tenant" visit -- sh -c "$GO" >hits
	assert_visits
}

@test "the hits of a task outside have no pid and no other task's name" {
	start_tenant "$TENANT"
	inside -p --mount-proc -- 'lprobe trace --json -x "$TENANT" visit -- sh -c "$GO" >hits 2>errors'
	assert_json hits -s 'length == 5 and all(.pid == 0 and .comm == null)'
	assert_contains "$(<errors)" "outside this pid namespace"
}

@test "a filter on the kernel's own pids is refused in a pid namespace" {
	run -2 unshare -pf --mount-proc lprobe trace --filter 'common_pid == 1' -x "$TENANT" visit -- true
	assert_contains "$output" "pid namespace"
}

@test "two runs with one pid and their own /run leave each other's probes, until one is killed" {
	local container=(unshare -pf --kill-child --mount-proc sh -c 'mount -t tmpfs none /run; exec "$@"' -) first

	mkfifo up
	"${container[@]}" lprobe trace -x "$TENANT" visit -- sh -c 'echo >up; exec sleep 1000' &
	first=$!
	read -r <up
	"${container[@]}" lprobe trace --json -x "$TENANT" visit -- \
		sh -c "$TENANT >account; cat $TRACEFS/uprobe_events >placed" >hits 2>errors
	assert_visits
	assert_equal "$(grep -c ':lprobe_1_' placed)" 2
	lprobe list 2>>errors
	assert_lacks "$(<errors)" "left for the next"
	assert_equal "$(grep -c . "$TRACEFS/uprobe_events")" 1
	kill -KILL "$first"
	wait_until 60 sh -c "lprobe list; ! grep -q . $TRACEFS/uprobe_events"
}

@test "del names a reader in a container by the pid that it has here" {
	local outer reader

	lprobe add -x "$TENANT" visit
	mkfifo up
	unshare -pf --kill-child --mount-proc lprobe trace -- sh -c 'echo >up; exec sleep 1000' &
	outer=$!
	read -r <up
	read -r reader _ <"/proc/$outer/task/$outer/children" || :
	run -1 lprobe del visit
	kill "$reader"
	wait "$outer"
	assert_contains "$output" "lprobe (pid $reader)"
}

@test "in a user namespace the refusal says why" {
	run -1 unshare -r lprobe contention -- true
	assert_contains "$output" "user namespace"
	run -1 unshare -r lprobe trace -x "$TENANT" visit -- true
	assert_contains "$output" "user namespace"
}
