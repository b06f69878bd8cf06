/*
 * Plans the set of probes that times the locks of some code. An instruction gets one probe,
 * whatever it is to how many sites. What each probe means is in its `extra`:
 *
 *   role      lock, unlock; locked (after a lock call) or return (after a lock's tail call);
 *             relock (a lock call elsewhere, which shows that an unlock was not seen)
 *   call      the function that is called; null for an unlock that was compiled inline
 *   lock, type, mode
 *   followed  it is outside the code that was asked for
 *   _action   enum lock_action
 *   _ends     the locations of the probes that follow a lock call
 *   _tail, _escapes
 *   _base, _offset   the lock's address: a register, which may be null, plus a number
 */
#pragma once

#include "probe/plan.h"

/* What the planner asks of the layers above it. */
struct lock_labels {
	void *context;
	/* The lock that the call at @site is given, or NULL. */
	const char *(*name)(void *context, struct image *image, struct site site);
	/* Whether an inlined function only wraps a lock call, as spin_lock() does. */
	bool (*is_wrapper)(const char *function, const char *file);
};

/* @text is FUNC[@FILE], a glob or a FILE, after an optional NAME=. "*" is all of one module. */
struct error *plan_add_locks(struct plan *plan, struct target *target, const char *text,
			     const struct lock_labels *labels);
