/* Tasks' numbers in lprobe's own pid namespace. PID_OUTSIDE says what the others get. */
#pragma once

#include "bpf/programs/tables.h"

/* Where a struct pid has its number in the namespace that is @level deep. */
static __always_inline __u64 upid_at(__u64 pid, __u32 level)
{
	return pid + offset_in(struct pid, numbers) +
	       (__u64)level * bpf_core_type_size(struct upid);
}

/* A task has a number in its own namespace, and in each one around that. 0 for a @task of 0. */
__noinline __u32 task_tid(__u64 task)
{
	__u32 global = read_member_u32(task, struct task_struct, pid);
	__u32 level = globals.self.pid_level;
	__u64 pid;

	if (!level || !task)
		return global;
	pid = read_member(task, struct task_struct, thread_pid);
	if (read_member_u32(pid, struct pid, level) < level ||
	    read_member(upid_at(pid, level), struct upid, ns) != globals.self.pid_namespace)
		return PID_OUTSIDE | global;
	return read_member_u32(upid_at(pid, level), struct upid, nr);
}

static __always_inline __u32 task_pid(__u64 task)
{
	return task_tid(read_member(task, struct task_struct, group_leader));
}

/* As bpf_get_current_pid_tgid(): the process in the high half, and the thread in the low. */
__noinline __u64 current_pid_tid(void)
{
	__u64 task = bpf_get_current_task();

	if (!globals.self.pid_level)
		return bpf_get_current_pid_tgid();
	return (__u64)task_pid(task) << 32 | task_tid(task);
}

#define current_pid() ((__u32)(current_pid_tid() >> 32))
#define current_tid() ((__u32)current_pid_tid())

/* Whether the numbers that @task itself sees, and stores in its locks, are lprobe's too. */
static __always_inline bool task_shares_pid_namespace(__u64 task)
{
	return read_member_u32(read_member(task, struct task_struct, thread_pid), struct pid,
			       level) == globals.self.pid_level &&
	       !(task_tid(task) & PID_OUTSIDE);
}

/* What tells the current task from others, and from what it was. */
struct current {
	__u64 tid; /* the kernel's own number */
	__u64 comm[2];
	__u64 switches;
	__u64 cgroup; /* a number that no other cgroup has had */
};

/* A kernel that has word_type also gives a pointer to the task that can be used as it is. */
static __always_inline struct current read_current(void)
{
	const struct task_struct *task;
	const __u64 *comm;
	__u64 address;

	if (likely(word_type)) {
		task = bpf_get_current_task_btf();
		comm = (const void *)task + offset_in(struct task_struct, comm);
		return (struct current){
			(__u32)task->pid,
			{ comm[0], comm[1] },
			task->nvcsw + task->nivcsw,
			task->cgroups->dfl_cgrp->self.serial_nr,
		};
	}
	address = bpf_get_current_task();
	return (struct current){
		(__u32)bpf_get_current_pid_tgid(),
		{ read_member(address, struct task_struct, comm),
		  read_member(address + sizeof(__u64), struct task_struct, comm) },
		read_member(address, struct task_struct, nvcsw) +
			read_member(address, struct task_struct, nivcsw),
		bpf_get_current_cgroup_id(),
	};
}

/* It differs once the current task has left its CPU. Only an idle task's can be 0. */
static __always_inline __u64 current_run(void)
{
	struct current task = read_current();

	return task.switches << 32 | task.tid;
}

/* @id must be aligned as a word is. */
static __always_inline void current_task_id(struct task_id *id)
{
	__u64 ids = current_pid_tid();
	struct current task = read_current();

	id->pid = ids >> 32;
	id->tid = ids;
	__builtin_memcpy(__builtin_assume_aligned(id->comm, sizeof(__u64)), task.comm,
			 sizeof(id->comm));
}

/* Zeroes @id for a @task of 0. */
static __always_inline void read_task_id(__u64 task, struct task_id *id)
{
	id->pid = task_pid(task);
	id->tid = task_tid(task);
	bpf_probe_read_kernel(id->comm, sizeof(id->comm),
			      (const void *)(task + offset_in(struct task_struct, comm)));
}

/* One of lprobe's threads, or the child that it has made for a command and that is still lprobe. */
__noinline int task_is_lprobe(__u64 task)
{
	if (read_member_u32(task, struct task_struct, tgid) == globals.self.global_pid)
		return true;
	return read_member(task, struct task_struct, self_exec_id) == globals.self.exec_id &&
	       read_member_u32(read_member(task, struct task_struct, real_parent),
			       struct task_struct, tgid) == globals.self.global_pid;
}
