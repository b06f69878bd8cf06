#!/usr/bin/env bats
# The screen of `top`, in tmux, on a saved recording. tests/vm/views.bats runs it live.
load common
load ../screen

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	screen_start 80 24 "lprobe top --from '$PROJECT/tests/recordings/invented.json'"
	screen_shows 'Sleeping on locks  49.6 s.*STUCK.*SHARE.*LOCK'
}

teardown() {
	screen_stop
}

@test "s changes the order, and b what a row is" {
	screen_shows 'inode.i_rwsem.*pipe_inode_info.mutex.*nf_conntrack_locks'
	screen_keys s
	screen_shows 'sort: waits.*nf_conntrack_locks.*inode.i_rwsem.*pipe_inode_info.mutex'
	screen_keys b
	screen_shows 'CALLER.*nf_conntrack_double_lock.*do_unlinkat'
	screen_keys h
	screen_shows 'HOLDER.*rsync \(2210\) in do_unlinkat'
}

@test "Enter opens a lock's callers, holders and stacks, and Esc goes back" {
	screen_keys Enter f
	screen_shows 'waits +61% +do_unlinkat.*__x64_sys_unlink.*held by +88% +rsync.*spread'
	screen_keys Escape
	screen_shows 'Enter open'
	screen_keys Down Enter
	screen_shows 'pipe_write.*Esc back'
	assert_lacks "$(screen_text)" inode.i_rwsem
}

@test "w and o list causes and other waits, and a long path keeps its end" {
	screen_stop
	jq '.cgroups = [{path: ("/kubepods.slice" * 9 + "/the-end.scope"), waits: 1, wait_ns: 5}]' \
		"$PROJECT/tests/recordings/invented-stalls.json" >stalls.json
	screen_start 80 24 "env LC_ALL=C lprobe top --from stalls.json"
	screen_shows 'Blocked elsewhere  12.0 s.*because +80% +backup'
	screen_keys Enter End
	screen_shows 'when +___#-___=_'
	screen_keys w
	screen_shows 'CAUSE.*60% +24.0 s +backup \(2210\) was throttled'
	screen_keys o
	screen_shows 'BLOCKED ELSEWHERE.*dd waited for disk I/O'
	screen_keys h b b
	screen_shows 'CGROUP.* \.\.\.[a-z./]*/the-end.scope'
}

@test "it follows the window's size, down to almost none" {
	screen_resize 130 50
	screen_shows 'inode.i_rwsem \(rwsem, 39% read, 61% write\).*-{129}'
	assert_matches "$(screen_text | sed -n 50p)" '^q quit'
	screen_resize 5 2
	screen_keys End Enter '?' Escape
	screen_resize 80 24
	screen_shows 'SHARE.*0xffff888100fe0040.*q quit'
}

@test "q and Ctrl-C give the terminal back, and print the report" {
	screen_keys q
	screen_shows 'Named 98%.*exit status 0.*terminal restored'
	screen_stop
	setup
	screen_keys C-c
	screen_shows 'Named 98%.*exit status 0.*terminal restored'
}
