/* The processes that run CPython or HotSpot, and what their stacks say. See bpf/managed.h. */
#pragma once

#include "analysis/user_stacks.h"
#include "bpf/managed.h"

/* Zeroed but for the first two, it is ready. */
struct managed_processes {
	/* Tells the programs of a process; or with NULL, that it has gone. False if it fails. */
	bool (*publish)(void *data, pid_t pid, const struct managed_runtime *runtime);
	void *data;
	struct map processes;	   /* by the pid */
	struct strings unreadable; /* the files whose layout is not known */
};

/* Call it after spaces_update(). */
void managed_update(struct managed_processes *managed, struct spaces *spaces);
/*
 * As user_stack_unwind(), for the other kinds of stack, and soon after they were taken. @native is
 * the stack that a Python one has as its subject, or NULL.
 */
void managed_read_stack(struct managed_processes *managed, struct user_stack *stack,
			const struct stack *words, const struct user_stack *native);
/* Keeps their spaces: see spaces_release(). */
void managed_keep_spaces(struct managed_processes *managed);
void managed_free(struct managed_processes *managed);
