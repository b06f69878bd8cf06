/* What the sampler's programs and user space share. docs/architecture.md explains the sampler. */
#pragma once

#include "bpf/shared.h"

/* A waiter, and the holders behind it. */
#define CHAIN_DEPTH 8
#define TASK_STACK_DEPTH 40
#define WATCHED_TASKS 32
#define GLANCE_RING_SIZE 4096

enum task_state {
	STATE_RUNNING,
	STATE_PREEMPTED,
	STATE_THROTTLED,
	STATE_STOPPED,
	/* The rest are asleep. */
	STATE_IO,
	STATE_UNINTERRUPTIBLE,
	STATE_FUTEX,
	STATE_IDLE,
};

/* What was found of the holder of the lock that a task waits for. */
enum holding {
	WAITS_FOR_NONE,
	HELD_BY_NEXT,	 /* the next look is at the holder */
	HELD_BY_EARLIER, /* an earlier one of this chain was */
	HELD_BY_DEVICE,
	HELD_UNMARKED, /* the lock does not say by whom */
	HELD_UNKNOWN,  /* it cannot be found out */
	CHANGING_HANDS,
};

enum look_flags {
	LOOK_WANTED = 1,      /* it passes the filters, and is not lprobe */
	LOOK_FOUND_WAIT = 2,  /* no program saw its wait begin: see struct found_wait */
	LOOK_WAITED = 4,      /* it has lately had a wait */
	LOOK_DECLARED = 8,    /* it is within a declared wait */
	LOOK_TIMED = 16,      /* its wait will time out */
	LOOK_LONG_QUEUED = 32 /* it has been without a CPU for longer than a wake-up takes */
};

/* The system call that a task sleeps in. */
struct futex_call {
	__u64 address, ip, sp;
	__u32 operation, value;
};

/* One task at one moment. A chain is a look with depth 0, and the deeper ones that follow it. */
struct look {
	__u64 address; /* of its task_struct */
	__u64 mm;
	__u64 switches;		 /* how often it has left a CPU */
	__u64 cgroup, cgroup_id; /* its own; or the one that throttles it */
	struct task_id task;
	__u32 cpu;
	__u8 state, holding, flags, depth;
	/* Its innermost open wait, as in struct wait, unless it WAITS_FOR_NONE. */
	__u64 lock, start_ns;
	__u32 row;
	__u8 type, mode;
	__u16 frame_count; /* of the return addresses that follow it, in the iterator's output */
	struct futex_call futex; /* in STATE_FUTEX */
};

/* A wait that user space has found from a task's stack. It lasts until the task runs. */
struct found_wait {
	__u64 lock, switches, start_ns;
	__u8 type, mode;
};
