/*
 * Sorting the stacks of one task in one state into the places that it was at. A task that runs is
 * at another instruction in every sample, and yet doing one thing.
 */
#pragma once

#include "util/array.h"

/* The functions of a stack, outermost first. Equal functions have equal numbers. */
struct call_path {
	ARRAY(uintptr_t) functions;
	size_t generic; /* so many of the first say nothing by themselves, as a system call's entry
			 */
	uint64_t ns;
	const void *stack; /* the caller's own */
};

struct call_paths {
	ARRAY_OF(struct call_path);
};

/* Paths that have the first @depth functions of @example, the heaviest of them. */
struct stack_group {
	const struct call_path *example;
	size_t depth;
	uint64_t ns;
};

struct stack_groups {
	ARRAY_OF(struct stack_group);
};

/*
 * Reorders @paths. Each group is of equal paths; or with @by_callers, of all that are beneath the
 * deepest function that has three quarters of the time.
 */
void stack_groups_make(struct call_paths *paths, bool by_callers, struct stack_groups *groups);
void call_paths_free(struct call_paths *paths);
