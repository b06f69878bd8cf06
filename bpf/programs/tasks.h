/* Finding a task by its number, with no helper: those that exist need Linux 6.2. */
#pragma once

#include "bpf/programs/pids.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct xa_node___pids {
	unsigned char shift;
	void *slots[1];
};

struct pid_namespace___pids {
	struct idr___pids {
		struct xarray___pids {
			void *xa_head;
		} idr_rt;
	} idr;
	unsigned int level;
};

struct pid___pids {
	struct hlist_head___pids {
		void *first;
	} tasks[1];
};

struct task_struct___pids {
	struct hlist_node___pids {
		void *next;
	} pid_links[1];
};

#pragma clang attribute pop

#define XA_CHUNK_MASK 63
#define XA_NODE_TAG 2
/* Enough for PID_MAX_LIMIT. */
#define XA_LEVELS 4

/* The namespace whose numbers @task itself sees. */
static __always_inline __u64 task_pid_namespace(__u64 task)
{
	__u64 pid = read_member(task, struct task_struct, thread_pid);

	return read_member(upid_at(pid, read_member_u32(pid, struct pid, level)), struct upid, ns);
}

/* The task_struct that has @tid in @namespace, or 0. lprobe's is globals.self.pid_namespace. */
__noinline __u64 task_by_tid(__u64 namespace, __u32 tid)
{
	__u64 entry = read_member(namespace, struct pid_namespace___pids, idr.idr_rt.xa_head);
	__u64 link, level;

	for (int i = 0; i < XA_LEVELS && (entry & 3) == XA_NODE_TAG; i++) {
		__u64 node = entry - XA_NODE_TAG;
		__u8 shift = read_member_u32(node, struct xa_node___pids, shift);

		entry = read_word(node + offset_in(struct xa_node___pids, slots) +
				  (tid >> (shift & 31) & XA_CHUNK_MASK) * sizeof(__u64));
	}
	/* A number beyond the tree leads to another's entry. */
	level = read_member_u32(namespace, struct pid_namespace___pids, level);
	if (!tid || read_member_u32(upid_at(entry, level), struct upid, nr) != tid)
		return 0;
	link = read_member(entry, struct pid___pids, tasks);
	return link ? link - offset_in(struct task_struct___pids, pid_links) : 0;
}
