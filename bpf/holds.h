/* What the programs that time lock sites share with user space. */
#pragma once

#include "bpf/shared.h"

#define HOLD_SITE_ENDS 4

enum point_action {
	POINT_PASS, /* it only follows a lock call */
	POINT_ACQUIRE,
	POINT_REACQUIRE, /* a lock call that is no site */
	POINT_RELEASE,
};

/* One probed instruction. Point 0 counts the hits of all return probes. */
struct hold_point {
	__u64 hits;
	__u64 offset; /* of the lock, from @base */
	__u32 site;
	__u8 action;
	__u8 base; /* 1 + the register's place in struct pt_regs; 0 for none */
	__u8 sleeps, reader;
	__u8 off;	 /* it is being detached */
	__u8 unused[39]; /* fills the cache line */
};

enum site_success {
	SUCCESS_ALWAYS,
	SUCCESS_IF_ZERO,
	SUCCESS_IF_NOT_ZERO,
};

/* One call that acquires a lock. */
struct hold_site {
	/* Set by user space. */
	__u32 ends[HOLD_SITE_ENDS]; /* the points that follow it; none for a tail call */
	__u32 busy_bits;	    /* of the lock's first word: the call will have to wait */
	__u8 success, reader;
	__u8 tail;
	__u8 endless; /* nothing follows it, so it is counted when it is called */
	__u8 untimed; /* an unlock that it needs was detached */
	__u8 off;
	__u8 unused[38];

	__u64 acquisitions;
	__u64 unreleased; /* holds whose end was not seen */
	__u64 lost;	  /* calls that found no room */
	__u64 cost_ns;	  /* the median time from its probe to the next, when it did not wait */
	__u64 lowest_lock, highest_lock;
	struct task_id longest_holder;
	struct timing waits, holds;
};
