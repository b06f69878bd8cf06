#!/usr/bin/env bats
# kernels: k612
# shellcheck disable=SC2154,SC2016 # start_tenant sets them; jq's variables

load user
load tenant

setup_file() {
	hide_debug_files
}

teardown() {
	remove_uprobes
}

# placed_visits TARGET_OPTION...: a placed probe stays good, and a later command reads it.
placed_visits() {
	lprobe add "$@" visit
	lprobe trace --json -- sh -c "$GO" >hits
	assert_json hits -s 'length == 5'
}

start_in_own_mount() {
	mkdir private
	start_tenant unshare -m sh -c "mount -t tmpfs none private && cp $TENANT private/ &&
		exec private/tenant \"\$@\"" - "$@"
}

@test "a file of another mount namespace is reached through /proc/PID/root" {
	start_in_own_mount
	placed_visits -x "/proc/$tenant/root$PWD/private/tenant"
}

@test "a deleted program is reached through /proc/PID/exe" {
	cp "$TENANT" .
	start_tenant ./tenant
	rm tenant
	placed_visits -x "/proc/$tenant/exe"
}

@test "a memfd is reached through a descriptor that only the first command has" {
	start_tenant "$TENANT" memfd
	lprobe add -x /dev/fd/5 visit 5<"/proc/$tenant/fd/9"
	lprobe contention --json -- sh -c "$GO" >report
	assert_json report '.probes[0] | .calls == 5 and .time_ns > 0'
}

@test "a process whose first thread has exited is a target, by its id or a path" {
	start_in_own_mount headless
	lprobe add -n -x "/proc/$tenant/exe" visit
	placed_visits -p "$tenant"
}

@test "a thread's id stands for its process" {
	start_tenant "$TENANT" headless
	traced_visits -p "$thread"
}

@test "--user reads a process whose first thread exits, before the run or during it" {
	start_tenant "$TENANT" headless
	lprobe contention --user --json -- sh -c "$GO; $TENANT headless" >report
	assert_json report '[.locks[] | select(.name == "door") | .waits] | add == 10'
}

@test "a probe in overlayfs is hit, and is stale once its file is copied up" {
	modprobe overlay
	mkdir layers merged
	mount -t tmpfs none layers
	mkdir layers/{lower,upper,work}
	cp "$TENANT" layers/lower/
	start_tenant unshare -m sh -c 'mount -t overlay -o lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work \
		none merged && exec merged/tenant "$@"' -
	umount -l layers
	placed_visits -p "$tenant"
	chmod 700 "/proc/$tenant/root$PWD/merged/tenant"
	assert_contains "$(lprobe list --json)" "upper layer"
}
