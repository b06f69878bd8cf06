/* Follows a lock's address from the call that locks it up through the callers on a stack. */
#pragma once

#include "locks/naming/constraints.h"
#include "locks/naming/naming.h"

/* Keeps the functions that it has analysed. */
struct tracker;

/* The facts' offsets are from the lock, which is of one of @kinds. */
struct clues {
	struct fact_list facts;
	enum lock_kind kinds;
};

struct tracker *tracker_new(struct kernel *kernel, struct catalog *catalog);
void tracker_free(struct tracker *tracker);

/* @stack is a waiter's, with its locking frames; the wait was for a lock of one of @kinds. */
void tracker_follow_stack(struct tracker *tracker, const uint64_t *stack, size_t depth,
			  enum lock_kind kinds, struct clues *clues);
void tracker_follow_returns(struct tracker *tracker, const struct lock_call *returns, size_t count,
			    struct clues *clues);
void tracker_follow_call(struct tracker *tracker, struct lock_call place, struct clues *clues);
