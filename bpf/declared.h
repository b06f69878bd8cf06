/* What the programs for declared waits share with user space. See declared.bpf.c. */
#pragma once

#include "bpf/fetch.h"
#include "bpf/shared.h"

#define DECLARED_SITES 1024
#define DECLARED_WAITS 128
#define DECLARED_TEXT_SIZE 64
/* The space of the kernel's declared waits, which are not named as its locks are. */
#define DECLARED_KERNEL_SPACE 0x7fffffff

/* What a hit of a probe does, in the order in which it happens. */
enum declared_action {
	DECLARED_IS_BACK = 1 << 0, /* it follows a direct call of FUNC */
	DECLARED_ENDS = 1 << 1,
	DECLARED_BEGINS = 1 << 2,
	DECLARED_ESCAPES = 1 << 3, /* a tail call, to code whose returns have no probes */
	DECLARED_RETURNS = 1 << 4,
	DECLARED_RELEASES = 1 << 5, /* the lock that its key is the address of */
};

enum declared_trait {
	DECLARED_IN_PROGRAM = 1 << 0,
	DECLARED_IN_GO = 1 << 1,
	DECLARED_IS_CALL = 1 << 2,	/* FUNC, and not BEGIN..END */
	DECLARED_AT_ENTRY = 1 << 3,	/* the innermost frame is not the caller's */
	DECLARED_SITES_PROBED = 1 << 4, /* every direct call has a DECLARED_IS_BACK */
	DECLARED_KEY_IS_NAME = 1 << 5,	/* a number that stands for one, and is no address */
};

enum declared_value {
	VALUE_KEY,
	VALUE_MODE,
	VALUE_OBJECT,
	VALUE_LENGTH, /* of a text that has no NUL */
	VALUE_COUNT,
};

/* What a probe means. Probes that mean the same share one. */
struct declared_site {
	__u32 wait; /* which of the declared ones */
	__u8 actions, traits, type;
	__u8 values; /* a bit for each that it has */
	__u32 object_keys, unused;
	struct fetch fetches[VALUE_COUNT];
};

/* One for each declared wait. */
struct declared_state {
	__u64 hits;
	__u64 unused[7]; /* fills the cache line */
};

enum key_kind {
	KEY_NONE,
	KEY_UNSIGNED,
	KEY_SIGNED,
	KEY_TEXT,
	KEY_TEXT_ADDRESS, /* its page was not in memory */
	KEY_UNREADABLE,
};

/* What the waits of one row have in common. The row's first_lock is its index, or 0 at first. */
struct declared_key {
	__u64 number;
	__u32 object;
	__u8 kind, mode;
	__u8 length; /* the most that a KEY_TEXT_ADDRESS has */
	__u8 unused;
	char text[DECLARED_TEXT_SIZE];
};

/* The @origin of such a row. */
#define declared_origin(wait, at_entry) ((wait) << 1 | !!(at_entry))
#define origin_wait(origin) ((origin) >> 1)
#define origin_is_at_entry(origin) ((origin)&1)
