/* The processes that run CPython or HotSpot, and what their stacks say. See bpf/managed.h. */
#pragma once

#include "analysis/user_stacks.h"
#include "bpf/managed.h"

/* Zeroed but for the first two, it is ready. */
struct managed_processes {
	/* Tells the programs of a process; or with NULL, that it has gone. False if it fails. */
	bool (*publish)(void *data, uint32_t key, const struct managed_runtime *runtime);
	void *data;
	struct map processes;	   /* by the pid */
	struct strings unreadable; /* the files whose layout is not known */
};

/* Lets the programs read a Python that has only just started. */
void managed_start(struct managed_processes *managed);
/* Call it after spaces_update(). */
void managed_update(struct managed_processes *managed, struct spaces *spaces);
/* As user_stack_unwind() and classifying, for the other kinds of stack. Its process must live. */
void managed_read_stack(struct managed_processes *managed, struct user_stack *stack,
			const struct stack *words);
/* A Python stack that has a native one as its subject needs this too. @native may be NULL. */
void managed_join_stack(struct user_stack *stack, const struct user_stack *native);
/* Keeps their spaces: see spaces_release(). */
void managed_keep_spaces(struct managed_processes *managed);
void managed_free(struct managed_processes *managed);
