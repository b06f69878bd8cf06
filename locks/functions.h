/* The kernel's functions that take and release locks, and what each one does. */
#pragma once

#include <stdbool.h>

enum lock_action {
	ACTION_TAKE,
	ACTION_TRY,	/* never waits, and returns non-zero if it has the lock */
	ACTION_ATTEMPT, /* may give up waiting, and returns zero if it has the lock */
	ACTION_RELEASE,
	ACTION_UNMEASURED, /* may take a lock, in a way that is not followed */
};

struct lock_function {
	const char *pattern;
	enum lock_action action;
	const char *type; /* as a recording has it */
	const char *mode; /* "read", "write" or NULL */
};

/* NULL for any other function. */
const struct lock_function *lock_function_named(const char *name);
/* Whether @release can end a hold that @take began. */
bool lock_function_pairs(const struct lock_function *take, const struct lock_function *release);
/*
 * Whether a vmlinux function is itself part of locking or of handling a probe. @file may be NULL.
 * A probe on its lock calls would run inside another probe, or inside the call that it measures.
 */
bool is_probe_machinery(const char *name, const char *file);
/* Whether two names, of which either may be NULL, could be those of one lock. */
bool locks_may_be_same(const char *a, const char *b);
