/* The holders that the kernel records outside their locks: of file locks, and of jbd2's journals.
 */
#pragma once

#include "bpf/programs/object_types.h"
#include "bpf/programs/percpu_writers.h"
#include "locks/parts.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* Since Linux 6.9 a file_lock starts with this. */
struct file_lock_core___held {
	void *flc_blocker;
	struct list_head flc_list;
	void *flc_owner, *flc_file;
	int flc_pid;
};

struct file_lock___held {
	void *fl_blocker;
	struct list_head fl_list;
	void *fl_owner, *fl_file;
	int fl_pid;
};

struct file_lock_context___held {
	struct list_head flc_flock, flc_posix;
};

struct inode___locked {
	void *i_flctx;
};

struct fdtable___open {
	unsigned int max_fds;
	void *fd;
};

struct files_struct___open {
	void *fdt;
};

struct signal_struct___threads {
	int nr_threads;
};

/* Where jbd2 is a module, the kernel's own types lack this. */
struct journal_s___held {
	void *j_task;
	struct wait_queue_head___held {
		struct list_head head;
	} j_wait_updates;
};

struct task_struct___journal {
	void *journal_info;
};

#pragma clang attribute pop

#define in_file_lock(member)                                             \
	(bpf_core_type_exists(struct file_lock_core___held)              \
		 ? offset_in(struct file_lock_core___held, flc_##member) \
		 : offset_in(struct file_lock___held, fl_##member))

#define BLOCKERS_MAX 16
#define FILES_AT_ONCE 16
#define FILES_MAX 1024

static __always_inline bool list_is_empty(__u64 head)
{
	return read_word(head) == head;
}

/*
 * The granted file_lock that keeps @waiter waiting, or 0. A request may be queued behind another,
 * and in a long convoy the inode tells sooner; so too for a wait that began before the run.
 */
__noinline __u64 file_lock_blocker(__u64 waiter, __u64 lock, __u64 mode)
{
	const struct context *context = context_find(waiter);
	__u64 at = context ? context->request : 0, list, first;

	for (int i = 0; i < BLOCKERS_MAX && at; i++) {
		__u64 blocker = read_word(at + in_file_lock(blocker));

		if (!blocker)
			return i && !list_is_empty(at + in_file_lock(list)) ? at : 0;
		at = blocker;
	}
	list = read_member(wait_object(WAIT_FILE_LOCK, lock), struct inode___locked, i_flctx) +
	       (part_of_mode(mode) == PART_FLOCK
			? offset_in(struct file_lock_context___held, flc_flock)
			: offset_in(struct file_lock_context___held, flc_posix));
	first = read_word(list);
	return first != list && read_word(first) == list ? first - in_file_lock(list) : 0;
}

__noinline int files_include(__u64 from, __u64 file)
{
	__u64 files[FILES_AT_ONCE];

	bpf_probe_read_kernel(files, sizeof(files), (const void *)from);
	for (int i = 0; i < FILES_AT_ONCE; i++)
		if (files[i] == file)
			return true;
	return false;
}

/* A POSIX lock belongs to a table of descriptors, and the others to an open file. */
__noinline int task_owns_file_lock(__u64 task, __u64 file_lock)
{
	__u64 files = read_member(task, struct task_struct, files);
	__u64 owner = read_word(file_lock + in_file_lock(owner));
	__u64 table = read_member(files, struct files_struct___open, fdt);
	__u64 count = read_member_u32(table, struct fdtable___open, max_fds);
	__u64 first = read_member(table, struct fdtable___open, fd);

	if (!files || !file_lock || !owner)
		return false;
	if (owner != read_word(file_lock + in_file_lock(file)))
		return owner == files;
	for (__u64 i = 0; i < FILES_MAX && i < count; i += FILES_AT_ONCE)
		if (files_include(first + i * sizeof(__u64), owner))
			return true;
	return false;
}

static __always_inline bool task_is_alone(__u64 task)
{
	return read_member_u32(read_member(task, struct task_struct, signal),
			       struct signal_struct___threads, nr_threads) == 1;
}

/* The first thread of the process that took it, or 0. An OFD lock has no such number. */
static __always_inline __u64 file_lock_taker(__u64 file_lock)
{
	int pid = (int)read_u32(file_lock + in_file_lock(pid));

	return pid > 0 ? task_by_tid(first_pid_namespace(), pid) : 0;
}

static __always_inline bool waits_for_commit(__u64 type, __u64 mode)
{
	return type == WAIT_JOURNAL && (part_of_mode(mode) == PART_JBD2_COMMIT ||
					part_of_mode(mode) == PART_JBD2_TRANSACTION);
}

/* Whether the journal's thread is itself waiting, for the tasks that have handles open. */
static __always_inline bool journal_awaits_handles(__u64 journal)
{
	return bpf_core_type_exists(struct journal_s___held) &&
	       !list_is_empty(journal + offset_in(struct journal_s___held, j_wait_updates.head));
}

/* A handle's first member is its transaction, and that one's is its journal. */
static __always_inline bool task_has_handle(__u64 task, __u64 journal)
{
	return read_word(read_word(
		       read_member(task, struct task_struct___journal, journal_info))) == journal;
}

/* The one task_struct that keeps @waiter from a lock without an owner field, or 0. */
__noinline __u64 recorded_holder(__u64 waiter, __u64 lock, __u64 type, __u64 mode)
{
	__u64 task, object = wait_object(type, lock);

	if (type == WAIT_PERCPU_RWSEM) {
		task = percpu_writer_of(lock);
		return task != waiter || mode != WAIT_WRITE ? task : 0;
	}
	if (type == WAIT_FILE_LOCK) {
		object = file_lock_blocker(waiter, lock, mode);
		task = object ? file_lock_taker(object) : 0;
		return task && task_is_alone(task) && task_owns_file_lock(task, object) ? task : 0;
	}
	if (!waits_for_commit(type, mode) || !bpf_core_type_exists(struct journal_s___held) ||
	    journal_awaits_handles(object))
		return 0;
	return read_member(object, struct journal_s___held, j_task);
}
