#!/usr/bin/env bats
# kernels: k612 (k61 k73 k510 krt)
# Stalls whose lock, holder and cause are known, measured with no option.
# shellcheck disable=SC2016 # jq's variables

load scenes

@test "readers of one slow file queue on its folios, and the first of them waits for the disk" {
	measure folio-wait
	first_wait folio.PG_locked '^/srv/data/catalog.db$' '$own.search.ns * 7 / 8'
	times_hold 'lock("folio.PG_locked").causes[0].state | IN("io", "unknown")' \
		'[.other_waits[] | select(.comm == "search" and .kind == "io").wait_ns] | add | near(40; $own.search.ns / 8)'
}

@test "a socket's lock is named by its addresses, and its holder is running" {
	measure tcp-one-socket
	first_wait sock.sk_lock '^tcp 127.0.0.1:[0-9]+ -> 127.0.0.1:7400$' '$own.metrics.ns'
	first_cause sock.sk_lock uploader running tcp_sendmsg_locked
}

@test "fsync waits for the journal, whose thread waits for the disk" {
	measure ext4-journal
	first_wait journal_s.j_wait_done_commit '^dm-0$' '$own.database.ns'
	first_cause journal_s.j_wait_done_commit jbd2/dm-0-8 io jbd2_journal_commit_transaction
}

# kernels: k612 karm (k61 k73 k510 krt)
@test "a flock's holder sleeps in its program" {
	measure flock-convoy
	first_wait flock '^/srv/app/state.lock$' '$own.worker.ns + $own.deploy.ns'
	first_cause flock deploy sleeping 'flock_for|flock_and_sleep' '.pid == $own.deploy.pids[0]'
}

@test "a frozen file system is held by the task that froze it" {
	measure frozen-fs
	first_wait 'sb_writers.rw_sem[0]' '^/srv/data$' '$own.billing.ns'
	first_cause 'sb_writers.rw_sem[0]' snapshot sleeping freeze
	assert_contains "$(lprobe report r.json)" "frozen file system"
}

@test "a chain is followed past the victim that holds the first lock" {
	measure lock-chain
	first_wait file.f_pos_lock '^/srv/data/events.log$' '$own.watcher.ns'
	first_cause file.f_pos_lock patcher io 'ext4_(da_)?write_begin' \
		'[.through[] | [.comm, .lock]] == [["logger", "inode.i_rwsem"]]'
}

@test "two pthread mutexes in a cycle are a deadlock, also after their process has gone" {
	measure --user abba-user
	holds '[.deadlocks[].tasks | map([.comm, .lock]) | sort] == [[["audit", "accounts_lock"], ["transfer", "ledger_lock"]]]'
	assert_matches "$(lprobe report r.json | grep -m1 -v -e '^Linux' -e '^$')" '^DEADLOCK'
}

@test "one long wait among many short ones is kept whole, with its cause" {
	measure one-off-spike
	holds '.worst[0].lock == "pipe_inode_info.mutex"'
	times_hold '.worst[0].wait_ns | near(15; $own.restore.max_ns)' \
		'.worst[0].cause | .comm == "restore" and .state == "sleeping"' \
		'any(.frames[.worst[0].cause.stack[]]; .function == "handle_userfault")' \
		'.timeline_step_ns as $step | .worst[0] as $worst | lock("pipe_inode_info.mutex").timeline |
			index(max) * $step | . + $step >= $worst.start_ns and . <= $worst.start_ns + $worst.wait_ns'
}

# kernels: k612 (k61 k73 k510)
@test "spinning on an rwsem is waiting, and its holder is running" {
	measure rwsem-spin
	first_wait inode.i_rwsem '^/srv/cache/segment$' '$own.cache.ns - $own.cache.life_ns'
	first_cause inode.i_rwsem cache running generic_perform_write
}

# Linux 7.3 lets the holder finish its call first.
# kernels: k612 (k61 k510)
@test "a holder that cpu.max holds back is throttled, and its cgroup is named" {
	measure throttled-holder
	first_wait inode.i_rwsem '^/srv/spool/queue$' '$own.mailer.ns + ([lock("inode.i_rwsem").tasks[] | select(.comm == "backup").wait_ns] | add // 0)'
	first_cause inode.i_rwsem backup throttled generic_perform_write '.cgroup == "/batch.slice"'
}

# kernels: k612 (k61 k73 k510 krt)
@test "a holder that gets no CPU is preempted" {
	measure starved-holder
	first_wait inode.i_rwsem '^/srv/index/terms$' '$own.frontend.ns + ([lock("inode.i_rwsem").tasks[] | select(.comm == "indexer").wait_ns] | add // 0)'
	first_cause inode.i_rwsem indexer preempted generic_perform_write
}
