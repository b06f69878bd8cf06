/* The one table of functions that acquire and release locks, and what each one does. */
#pragma once

#include "locks/types.h"

enum lock_action {
	/* The calls that --locks times. The state directory has these by their numbers. */
	LOCK_ACQUIRE = 0,
	LOCK_TRYLOCK = 1,	/* never waits, and returns non-zero if it has the lock */
	LOCK_INTERRUPTIBLE = 2, /* may give up waiting, and returns zero if it has the lock */
	LOCK_RELEASE = 3,

	LOCK_UNMEASURED, /* may acquire a lock, in a way that is not followed */
	LOCK_SLOW_PATH,	 /* each wait passes exactly one of these */
	LOCK_INTERNAL,	 /* any other part of locking */
	/* Only in programs. */
	LOCK_ALLOCATOR, /* has locks of its own */
	LOCK_CONDITION, /* is idle until it is woken, and may then wait for its mutex */
	LOCK_IDLE,	/* waits for something other than a lock */
};

enum lock_function_flag {
	ON_RTMUTEX = 1 << 0,	  /* PREEMPT_RT's form of a lock that otherwise spins */
	SHARED_PATH = 1 << 1,	  /* only its caller tells which type or mode is waited for */
	READER_ARGUMENT = 1 << 2, /* its second argument says whether it is a reader */
	RELEASES = 1 << 3,	  /* though neither its action nor its name says so */
	CALLS_LOCKS = 1 << 4,	  /* it is built on the others, so its lock calls may be probed */
};

struct lock_function {
	const char *pattern; /* a glob; a ~ in front stands for any number of underscores */
	enum lock_action action;
	enum wait_type type; /* of its first argument; WAIT_TYPE_COUNT if that is not known */
	enum wait_mode mode;
	unsigned int flags;
	/* Of a slow path, with spaces between: what to probe where the compiler inlined it. */
	const char *stand_ins;
};

/* Its last row has no pattern. */
extern const struct lock_function kernel_lock_functions[];

/* A function whose calls --locks times or warns of. NULL for any other, and for NULL. */
const struct lock_function *lock_function_named(const char *name);
/* For a spinning lock's slow path, which other code calls only if it takes the lock inline. */
const struct lock_function *lock_function_inlined_before(const char *name);
/* Whether it is an acquire, a trylock or an interruptible acquire. */
bool lock_function_acquires(const struct lock_function *function);
/* Whether @release can end a hold that @acquire began. */
bool lock_function_pairs(const struct lock_function *acquire, const struct lock_function *release);
/* A function of a C library or a language's runtime, by its name in the source; or NULL. */
const struct lock_function *runtime_function_named(const char *name);

/* These go by the name of a kernel function, or of a clone of it. */

/* It acquires, waits for or releases any lock that it is given. */
bool function_is_locking(const char *name);
/* Of the locking functions: it releases a lock. */
bool function_releases(const char *name);
/* Whether a task that sleeps in it waits for a lock, and for which type, as tracepoints have it. */
bool function_sleeps_for(const char *name, enum wait_type *type, enum wait_mode *mode);
/* The type of the lock that it acquires or waits for; empty if none, or if @name is NULL. */
wait_mask wait_mask_of_function(const char *name);
/* It is locking itself, not code that is built on it. */
bool function_implements_lock(const char *name);

/* Whether two names, of which either may be NULL, could be those of one lock. */
bool locks_may_be_same(const char *a, const char *b);
