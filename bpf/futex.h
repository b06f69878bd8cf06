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

/* What the system call says about the lock. */
enum futex_use {
	FUTEX_USE_OTHER,
	FUTEX_USE_LOCK,	   /* a plain wait for the value 2, as glibc's low-level lock makes */
	FUTEX_USE_INHERIT, /* a lock with priority inheritance */
	FUTEX_USE_WAKE,
};

struct user_shape {
	__u32 frame_pointer; /* 1 + its distance from the last frame's stack pointer; 0 if unknown
			      */
	__u8 frame_count;
	__u8 use;
	__u8 odd_word; /* the futex is not on an 8-byte boundary */
	__u8 present;  /* keeps the word from being 0, which would end the stack */
};

/*
 * A finding is a word on the stack above the last frame: its index there, and its value. That is a
 * possible return address or, with FINDING_IN_STACK, a distance from that frame's stack pointer.
 */
#define FINDING_INDEX_SHIFT 56
#define FINDING_IN_STACK (1ULL << 55)
#define FINDING_VALUE(finding) ((finding) & (FINDING_IN_STACK - 1))

/* One for each stack id. */
struct user_site {
	__u64 first_ns; /* when it was first seen; 0 for a kernel stack */
	__u32 pid;
	__u32 idle; /* set by user space: its waits are for no lock */
	char comm[COMM_SIZE];
};

/* The waits that the programs notice, and cannot read. */
enum unread_kind {
	UNREAD_OUTSIDE, /* in a process outside lprobe's pid namespace */
	UNREAD_32_BIT,
	UNREAD_WAITV,
	UNREAD_WAIT_CALL,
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
	__s16 saved_fp;	  /* from there to where the frame pointer is saved; 0 if it is unchanged */
	__u16 base;
};
