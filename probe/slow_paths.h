/* The functions that a lock enters when it must wait, under the names that this kernel has. */
#pragma once

#include "locks/functions.h"
#include "symbols/kernel/kernel.h"
#include "tracefs/dynamic.h"

struct slow_function {
	const struct lock_function *what;
	const char *name;
	struct address address; /* that a probe on its entry has */
	/* As tracefs takes them. */
	char *entry;
	struct strings exits;
};

struct slow_function_list {
	ARRAY_OF(struct slow_function);
};

/*
 * The exits are instructions, not a return probe: that would itself take spinlocks, would hide the
 * caller from a stack, and would have room for only so many blocked tasks. @placed are the exits
 * that other runs have probed; while those are armed, the code in memory does not show them.
 */
struct error *slow_functions_find(struct kernel *kernel, const struct strings *placed,
				  struct slow_function_list *functions);
void slow_functions_free(struct slow_function_list *functions);

/*
 * A location for a probe that lasts no longer than this run, or NULL. It counts from the kernel's
 * first symbol, since before Linux 6.2 any other name is searched for one symbol at a time.
 */
char *location_of_address(struct kernel *kernel, struct address address);
