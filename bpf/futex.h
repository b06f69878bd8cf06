/* What the futex programs and user space share. bpf/programs/futex.bpf.c explains it. */
#pragma once

#include "bpf/shared.h"

enum futex_command {
	FUTEX_WAIT = 0,
	FUTEX_WAKE = 1,
	FUTEX_LOCK_PI = 6,
	FUTEX_UNLOCK_PI = 7,
	FUTEX_WAIT_BITSET = 9,
	FUTEX_WAKE_BITSET = 10,
	FUTEX_WAIT_REQUEUE_PI = 11,
	FUTEX_LOCK_PI2 = 13,
	FUTEX_COMMAND_BITS = 0x7f,
};

#define FUTEX_PRIVATE_FLAG 128
#define FUTEX_OWNER_BITS 0x3fffffff
/* What a plain mutex of musl has in its futex while it has waiters. It is no thread's id. */
#define MUSL_MUTEX_CONTENDED 0x80000010

static inline bool inherits(__u32 operation)
{
	__u32 command = operation & FUTEX_COMMAND_BITS;

	return command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2;
}

/* The words of a user stack, in a struct stack. */
enum {
	USER_WORD_PROCESS, /* differs for each process, and after each exec */
	USER_WORD_SHAPE,   /* a struct user_shape */
	USER_WORD_FRAMES,  /* the instruction pointer, return addresses, and then findings */
};

#define USER_FRAME_LIMIT 24
#define USER_SCAN_WORDS 128
/* Room 0 is for kprobes, which are never preempted. A uprobe's program claims another. */
#define USER_WALK_ROOMS 4

/* What the system call says about the lock. */
enum futex_use {
	FUTEX_USE_OTHER,
	FUTEX_USE_ZERO, /* a wait for that value, as on a semaphore */
	FUTEX_USE_FLAG, /* for one that is as likely to mean "asleep" as "locked" */
	FUTEX_USE_LOCK, /* a plain wait for the value 2, as glibc's low-level lock makes */
	FUTEX_USE_MUSL_MUTEX,
	FUTEX_USE_INHERIT, /* a lock with priority inheritance */
	/* These come from a runtime's own state. */
	FUTEX_USE_GIL,
	FUTEX_USE_MONITOR,
	FUTEX_USE_PARK,
	/* These are no waits. */
	FUTEX_USE_WAKE,
	FUTEX_USE_NONE,
};

/* FUTEX_USE_NONE if it neither waits nor wakes. */
static inline enum futex_use futex_use_of(__u32 operation, __u32 value)
{
	__u32 command = operation & FUTEX_COMMAND_BITS;

	if (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET || command == FUTEX_UNLOCK_PI)
		return FUTEX_USE_WAKE;
	if (inherits(operation))
		return FUTEX_USE_INHERIT;
	if (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET &&
	    command != FUTEX_WAIT_REQUEUE_PI)
		return FUTEX_USE_NONE;
	if (!value)
		return FUTEX_USE_ZERO;
	if (value == 1 || value == ~0U || value == 1U << 31)
		return FUTEX_USE_FLAG;
	if (command == FUTEX_WAIT && value == MUSL_MUTEX_CONTENDED)
		return FUTEX_USE_MUSL_MUTEX;
	return command == FUTEX_WAIT && value == 2 ? FUTEX_USE_LOCK : FUTEX_USE_OTHER;
}

/* None is 0, which would end the stack. */
enum stack_kind {
	STACK_NATIVE = 1,
	STACK_CPYTHON, /* see bpf/managed.h */
	STACK_HOTSPOT,
};

enum shape_flags {
	SHAPE_ODD_WORD = 1, /* the futex is not on an 8-byte boundary */
	SHAPE_SHARED = 2,   /* it may be other processes' too */
	SHAPE_OWNED = 4,    /* the memory around it is like a lock of glibc's that a thread has */
	SHAPE_32_BIT = 8,
	SHAPE_UNCLAIMED = 16, /* its runtime says that it waits for none of the program's locks */
};

static inline __u8 futex_flags_of(__u64 futex, __u32 operation)
{
	return (futex & 4 ? SHAPE_ODD_WORD : 0) |
	       (operation & FUTEX_PRIVATE_FLAG ? 0 : SHAPE_SHARED);
}

struct user_shape {
	/* 1 + its distance from the last frame's stack pointer; 0 if unknown */
	__u32 frame_pointer;
	__u8 frame_count;
	__u8 use, flags, kind;
};

/*
 * A finding is a word on the stack above the last frame: its index there, and its value. That is a
 * possible return address or, with FINDING_IN_STACK, a distance from that frame's stack pointer.
 */
#define FINDING_INDEX_SHIFT 56
#define FINDING_OF_FUTEX ((__u64)USER_SCAN_WORDS << FINDING_INDEX_SHIFT)
#define FINDING_OF_LINK ((USER_SCAN_WORDS + 1ULL) << FINDING_INDEX_SHIFT)
#define FINDING_IN_STACK (1ULL << 55)
#define FINDING_VALUE(finding) ((finding) & (FINDING_IN_STACK - 1))

/* What a stack's futex waits are for. */
enum wait_purpose {
	PURPOSE_UNDECIDED, /* user space has not yet looked */
	PURPOSE_UNKNOWN,
	PURPOSE_IDLE,
	PURPOSE_LOCK,
};

/* What threads did at the futex that they had last waited on. */
struct futex_conduct {
	__u32 wakes;	  /* they woke one waiter */
	__u32 handovers;  /* of those: it was 0 by then, as a free lock is */
	__u32 broadcasts; /* they woke several */
};

/* One for each stack id. */
struct user_site {
	__u64 first_ns; /* when it was first seen; 0 for a kernel stack */
	__u32 pid;
	__u32 purpose; /* set by user space */
	char comm[COMM_SIZE];
	struct futex_conduct conduct; /* while it is not known */
};

/* The waits that the programs notice, and cannot read. */
enum unread_kind {
	UNREAD_OUTSIDE, /* in a process outside lprobe's pid namespace */
	UNREAD_32_BIT_CALLS,
	UNREAD_IO_URING,
	UNREAD_KIND_COUNT,
};

#define UNREAD_NAMES 8

/* The first few programs that have made one kind of them. A name that is not in use is empty. */
struct unread_waits {
	union process_name {
		char comm[COMM_SIZE];
		__u64 words[COMM_SIZE / sizeof(__u64)];
	} names[UNREAD_NAMES];
	__u64 more; /* there are others */
};

struct unwind_key {
	__u64 process, address;
};

enum unwind_base {
	UNWIND_STOP,
	UNWIND_FROM_SP,
	UNWIND_FROM_FP,
};

/* How to get from a frame to its caller's. */
struct unwind_rule {
	__s32 frame_size; /* from the base register to the caller's stack pointer */
	__s32 saved_fp;	  /* from there to where the frame pointer is saved; 0 if it is unchanged */
	__s32 return_address; /* likewise; 0 if it is in the link register */
	__u32 base;
};
