/* The threads that have waited on a futex during the run, and how they behave at it afterwards. */
#pragma once

#include "bpf/programs/user_walk.h"

/* Its last wait that is not known to be for a lock, or for none. */
struct futex_thread {
	__u64 futex;
	__u32 stack;
};

/* By the kernel's own tid. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct futex_thread);
} futex_threads SEC(".maps");

const volatile bool watches_futexes;

/* For a task that sleeps on a futex: whether the futex programs have dealt with that sleep. */
static __always_inline bool futex_sleep_is_seen(__u64 task)
{
	__u32 tid = read_member_u32(task, struct task_struct, pid);

	return watches_futexes && bpf_map_lookup_elem(&futex_threads, &tid);
}

static __always_inline void thread_waits(__u64 futex, __u32 stack, __u32 purpose)
{
	bool in_doubt = purpose == PURPOSE_UNDECIDED || purpose == PURPOSE_UNKNOWN;
	struct futex_thread now = { in_doubt ? futex : 0, stack }, *thread;
	__u32 tid = bpf_get_current_pid_tgid();

	thread = bpf_map_lookup_elem(&futex_threads, &tid);
	if (!thread)
		bpf_map_update_elem(&futex_threads, &tid, &now, BPF_ANY);
	else if (in_doubt)
		*thread = now;
}

/* A lock is passed on by those who have waited for it. A condition is signalled by others. */
static __always_inline void thread_wakes(__u64 futex, __u32 count)
{
	__u32 tid = bpf_get_current_pid_tgid(), word = 1;
	struct futex_thread *thread = bpf_map_lookup_elem(&futex_threads, &tid);
	struct user_site *site =
		thread && thread->futex == futex ? array_item(&user_sites, thread->stack) : NULL;

	if (!thread || !site)
		return;
	thread->futex = 0;
	if (count > 1) {
		atomic_add(&site->conduct.broadcasts, 1);
		return;
	}
	atomic_add(&site->conduct.wakes, 1);
	if (!bpf_probe_read_user(&word, sizeof(word), (const void *)futex) && !word)
		atomic_add(&site->conduct.handovers, 1);
}
