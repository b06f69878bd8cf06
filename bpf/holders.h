/* What the programs find out about the holders of locks that have no owner field. */
#pragma once

#include "bpf/shared.h"

enum evidence {
	/* Of the lock. */
	EVIDENCE_HELD = 1 << 0,
	/* Of a task. */
	EVIDENCE_NAMED = 1 << 1,   /* the lock names it as its last taker, who may have left */
	EVIDENCE_POINTS = 1 << 2,  /* its kernel stack has the address of the lock or its object */
	EVIDENCE_OWNS = 1 << 3,	   /* it has the locked file open, or a handle on the journal */
	EVIDENCE_ALONE = 1 << 4,   /* its process has no other thread */
	EVIDENCE_KERNEL = 1 << 5,  /* it is a kernel thread */
	EVIDENCE_WORKER = 1 << 6,  /* of a workqueue */
	EVIDENCE_AT_WORK = 1 << 7, /* it is not idle */
};

/* A wait, as far as it tells who may hold its lock. */
struct wanted_lock {
	__u64 waiter; /* a task_struct */
	__u64 lock;
	__u32 type, mode;
};

/* What spoke for one task's holding a lock, at one moment. */
struct hold_witness {
	__u64 lock;
	__u64 call;    /* see task_call() */
	__u32 release; /* the number that the lock's next release will have in its log */
	__u32 tid;
	__u16 evidence;
	__u16 depth;   /* of its kernel stack, in words */
	__u32 holders; /* how many the lock has; 0 if it does not say */
};

/* A task that may be gone. */
struct known_task {
	__u64 cgroup, cgroup_id;
	struct task_id task;
};

struct release {
	__u64 lock, call;
	struct known_task by;
	__u32 evidence, unused;
};

#define RELEASE_LOGS 128
#define RELEASE_LOG_SIZE 16
#define release_log_of(lock) ((lock)*0x9e3779b97f4a7c15ULL >> 57)

/* Of each lock that has this log, it keeps the first release after a look. */
struct release_log {
	__u64 awaited; /* the lock, or 0 */
	__u32 count, unused;
	struct release releases[RELEASE_LOG_SIZE];
};

/* What user space asks, and the answers. */
struct holder_search {
	struct wanted_lock wanted;
	__u64 offset; /* of that lock in its object. It holds for the close looks that follow, too
		       */
	struct hold_witness witness;
	struct known_task gone; /* the lock's holder, if it has exited */
};
