/* What the programs that time a program's calls share with user space. See user_calls.bpf.c. */
#pragma once

#include "bpf/shared.h"

/* What the hit of one instruction means for a scope's calls, in the order in which it happens. */
enum call_event {
	CALL_IS_BACK = 1 << 0, /* it follows a direct call of the function */
	CALL_BEGINS = 1 << 1,
	CALL_JUMPS_OUT = 1 << 2, /* it may be a tail call */
	CALL_ESCAPES = 1 << 3,	 /* a tail call, to code whose returns have no probes */
	CALL_RETURNS = 1 << 4,
	CALL_RETURNS_IN_CALLEE = 1 << 5, /* a return of a function that it may have jumped to */
	CALL_SITES_PROBED = 1 << 6, /* with CALL_BEGINS: every direct call has a CALL_IS_BACK */
	CALL_IN_GO = 1 << 7,
};

/* Where a goroutine's struct has the end of its stack. A call's place is counted from there. */
#define GO_STACK_END 8
#define place_is_in_go(place) ((__s64)(place) < 0)

/* The frames of a recursion are closer than this, as a rule, and the stacks of coroutines not. */
#define SAME_STACK_REACH 8192

struct call_key {
	__u64 process;
	__u64 place; /* of a call's return address; for a struct thread_calls, the thread's id */
	__u64 scope;
};

struct user_call {
	__u64 start_ns;
	__u64 return_address;
	__u64 counted_ns; /* its thread's, when it began */
	__u64 goroutine;  /* or 0 */
	__u32 tid;	  /* for a goroutine, its process */
	__u8 jumped_out;
	__u8 ended_late; /* after the run */
	__u8 site_is_probed, unused;
};

/* One thread's calls of one scope that have ended. */
struct thread_calls {
	__u64 counted_ns;
	__u64 last_start_ns, last_end_ns, last_place;
};

/* One for each scope. */
struct call_stats {
	__u64 begun, abandoned;
	struct timing timed;
	__u64 outer_ns;	  /* their total, if a call within another counts once */
	__u64 stray_hits; /* of its probes in other functions, by calls that are not its own */
	/* A call has lain within another, close below it or far; or they have taken turns. */
	__u8 nested_near, nested_far, interleaved;
	__u8 unused[5];
};
