/* The one table of functions in which the kernel waits where no lock tracepoint fires. */
#pragma once

#include "locks/parts.h"

/* When a hook is wanted, besides that one of its types is. */
enum hook_need {
	NEEDED_ALWAYS,
	NEEDED_FOR_RWSEM_SPINNING,  /* beside the tracepoints, on a kernel that spins */
	NEEDED_FOR_GUEST_SPINLOCKS, /* beside them, when spinlocks are virt_spin_lock() */
};

/* A wait begins at the function's entry, and ends at its exits. */
struct hook {
	const char *function; /* or, with spaces between, the names that it has had */
	const char *module;   /* that it is in, unless that is built in; NULL for vmlinux alone */
	const char *waits;    /* in words, for when they cannot be seen */
	enum wait_type type;
	enum wait_mode mode;
	enum wait_part part;
	enum hook_object object;
	unsigned int flags;   /* enum hook_flag */
	wait_mask more_types; /* that its object may turn out to have */
	enum hook_need need;
	/*
	 * For a wait that outlasts the function: those of which one ends it when it is given up,
	 * with spaces between. That is where it first takes a spinlock.
	 */
	const char *gives_up_in;
	const char *sleeps_in; /* globs, for such a wait; else it sleeps beneath the function */
	/* The wait queue in its object, if that is one: a struct, then members, with spaces
	 * between. */
	const char *queue;
};

/* Its last row has no function. */
extern const struct hook hooks[];

wait_mask hook_types(const struct hook *hook);
/* The hook whose part a task waits for if it sleeps beneath this function; or NULL, as for NULL. */
const struct hook *hook_that_sleeps_in(const char *function);
/* NULL for PART_NONE. */
const char *wait_part_name(enum wait_part part);
/* Whether a function, which may be inlined or a clone, is itself a part of waiting for @type. */
bool function_is_part_of_wait(const char *name, enum wait_type type);
