/* Follows a lock's address from the call that locks it up through the callers on a stack. */
#pragma once

#include "locks/naming/constraints.h"
#include "locks/naming/naming.h"

/* Keeps the functions that it has analysed. */
struct stack_dataflow;

/* The facts' offsets are from the lock, which is of one of @kinds. */
struct constraints {
	struct fact_list facts;
	wait_mask kinds;
};

struct stack_dataflow *stack_dataflow_new(struct kernel *kernel, struct catalog *catalog);
void stack_dataflow_free(struct stack_dataflow *dataflow);

/* @stack is a waiter's, with its locking frames; the wait was for a lock of one of @kinds. */
void stack_dataflow_follow_stack(struct stack_dataflow *dataflow, const uint64_t *stack,
				 size_t depth, wait_mask kinds, struct constraints *constraints);
void stack_dataflow_follow_returns(struct stack_dataflow *dataflow, const struct lock_call *returns,
				   size_t count, struct constraints *constraints);
void stack_dataflow_follow_call(struct stack_dataflow *dataflow, struct lock_call place,
				struct constraints *constraints);
