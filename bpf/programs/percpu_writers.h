/*
 * Who has a percpu-rwsem for writing, which it does not record. That is also who froze a file
 * system: such a task goes back to its program with the lock, and may exit.
 */
#pragma once

#include "bpf/holders.h"
#include "bpf/programs/context.h"
#include "bpf/programs/object_types.h"
#include "bpf/programs/tasks.h"

#define PERCPU_WRITER_BITS 8

struct percpu_rw_semaphore___writer {
	struct rcu_sync___writer {
		int gp_count;
	} __attribute__((preserve_access_index)) rss;
	struct rcuwait___writer {
		void *task;
	} __attribute__((preserve_access_index)) writer;
	atomic_t block;
} __attribute__((preserve_access_index));

#define in_percpu_rwsem(lock, member) \
	((lock) + offset_in(struct percpu_rw_semaphore___writer, member))

struct percpu_writer {
	__u64 lock, address;
	__u64 global_tid;
	struct known_task known;
};

static struct percpu_writer percpu_writers[1 << PERCPU_WRITER_BITS];

static __always_inline struct percpu_writer *percpu_writer_place(__u64 lock)
{
	return &percpu_writers[lock * HASH_SEED >> (64 - PERCPU_WRITER_BITS)];
}

static __always_inline void read_known_task(__u64 task, struct known_task *known)
{
	known->cgroup = task_cgroup(task);
	known->cgroup_id =
		read_member(read_member(known->cgroup, struct cgroup, kn), struct kernfs_node, id);
	read_task_id(task, &known->task);
}

__noinline int percpu_writer_note(__u64 lock, __u64 task)
{
	struct percpu_writer *writer = percpu_writer_place(lock);

	load(writer->lock) = 0;
	fence();
	writer->address = task;
	writer->global_tid = read_member_u32(task, struct task_struct, pid);
	read_known_task(task, &writer->known);
	fence();
	load(writer->lock) = lock;
	return 0;
}

static __always_inline bool percpu_rwsem_is_blocked(__u64 lock)
{
	return read_u32(in_percpu_rwsem(lock, block));
}

/*
 * The current task is about to ask for it. Among several, the one that gets it is known only when
 * it is handed over or its wait ends, and filters may hide that.
 */
__noinline int percpu_writer_comes(__u64 lock)
{
	struct percpu_writer *writer = percpu_writer_place(lock);

	if (!read_u32(in_percpu_rwsem(lock, rss.gp_count)))
		return percpu_writer_note(lock, bpf_get_current_task());
	if (writer->lock == lock && (filters_tasks() || !percpu_rwsem_is_blocked(lock)))
		writer->lock = 0;
	return 0;
}

/* The writer that keeps new readers out, while it waits for those that are in; or 0. */
static __always_inline __u64 percpu_writer_waiting(__u64 lock)
{
	return read_word(in_percpu_rwsem(lock, writer.task));
}

/* The namespace that has the kernel's own numbers. */
static __always_inline __u64 first_pid_namespace(void)
{
	return read_member(
		upid_at(read_member(bpf_get_current_task(), struct task_struct, thread_pid), 0),
		struct upid, ns);
}

/* The task_struct of the writer that holds it; 0 if there is none, or it is unknown or gone. */
__noinline __u64 percpu_writer_of(__u64 lock)
{
	const struct percpu_writer *writer = percpu_writer_place(lock);
	__u64 task = percpu_writer_waiting(lock);

	if (task || writer->lock != lock || !percpu_rwsem_is_blocked(lock))
		return task;
	task = task_by_tid(first_pid_namespace(), writer->global_tid);
	/* A zombie has closed its files. */
	return task == writer->address && read_member(task, struct task_struct, files) ? task : 0;
}
