/* What the sampler's programs and user space share. docs/architecture.md explains the sampler. */
#pragma once

#include "bpf/holders.h"

/* A waiter, and the holders behind it. */
#define CHAIN_DEPTH 8
#define TASK_STACK_DEPTH 40
#define WATCHED_TASKS 32
#define GLANCE_RING_SIZE 4096
#define GLANCE_GAP_MAX_NS 50000000
#define GLANCE_MARK 0x8000U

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
	LOOK_WANTED = 1,       /* it passes the filters, and is not lprobe */
	LOOK_FOUND_WAIT = 2,   /* no program saw its wait begin, so that has no row and no start */
	LOOK_WAITED = 4,       /* it has lately had a wait */
	LOOK_DECLARED = 8,     /* it is within a declared wait */
	LOOK_TIMED = 16,       /* its wait will time out */
	LOOK_LONG_QUEUED = 32, /* it has been without a CPU for longer than a wake-up takes */
	LOOK_HAS_STACK = 64,   /* in the iterator's output, a struct task_stack follows it */
	LOOK_WATCHED = 128, /* set by user space: the glances since the last pass were at it too */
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
	__u64 holder; /* a task_struct */
	__u32 row, instance;
	__u32 gap_ns; /* from the glance before to the one that saw it */
	__u8 type, mode;
	__u16 glance;		 /* 0; or GLANCE_MARK, and the low bits of that glance's number */
	struct futex_call futex; /* in STATE_FUTEX, and for a wait in a process */
};

#define look_is_asleep(look) ((look)->state >= STATE_IO)
#define look_is_blocked(look) ((look)->state == STATE_IO || (look)->state == STATE_UNINTERRUPTIBLE)

struct task_stack {
	__u64 stack_pointer;
	__u64 recorded_lock; /* the lock that it sleeps for, where the kernel records that */
	__u32 count, epoch;
	__u32 ticket, unused;	     /* of program_stack_copy() */
	struct hold_witness witness; /* for a suspect */
	__u64 frames[TASK_STACK_DEPTH];
};

/* A wait that user space has found from a task's stack. It lasts until the task runs. */
struct found_wait {
	__u64 lock, switches;
	__u32 type, mode;
};

/* Each has CHAIN_DEPTH looks. */
enum chain_room {
	ROOM_OF_THREAD,
	ROOM_OF_GLANCE,
	ROOM_COUNT,
};

/* What user space asks of the sampler's programs, and their room to work in. */
struct sampling {
	__u32 follows_chains;
	__u32 stacks_of_all; /* of every task that sleeps */
	__u32 has_found_waits;
	__u32 task_count; /* goes up for each that the iterator comes by */
	/* Unless it is 0, only this task is looked at, and its stack taken. */
	__u32 target;
	struct look behind; /* a waiter; with HELD_BY_NEXT, the target must hold its lock */
	struct task_stack stack;
	struct look looks[ROOM_COUNT * CHAIN_DEPTH];

	__u32 watched_count;
	struct watched_task {
		__u64 address, tid;
	} watched[WATCHED_TASKS];
	__u64 glances, glances_ns;
	__u64 glanced_ns, gap_ns, gaps_ns; /* when the last one came, after how long, and the sum */
	__u64 ring_head, ring_tail;	   /* the second is user space's */
	/* A holder that a glance interrupted. User space takes it, and then clears the flag. */
	__u64 has_caught;
	struct look caught_behind, caught;
	struct task_stack caught_stack;
};
