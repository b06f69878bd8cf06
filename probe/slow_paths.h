/* The functions that a lock enters when it must wait, under the names that this kernel has. */
#pragma once

#include "locks/functions.h"
#include "locks/hooks.h"
#include "symbols/kernel/kernel.h"
#include "tracefs/dynamic.h"

struct slow_place {
	char *location;		/* as tracefs takes it */
	struct address address; /* that a probe there has */
};

struct slow_place_list {
	ARRAY_OF(struct slow_place);
};

struct slow_function {
	char *name;
	struct slow_place entry;
	struct slow_place_list ends; /* empty if its code cannot be read */
};

struct slow_function_list {
	ARRAY_OF(struct slow_function);
};

/* Reads the code of one module, or of vmlinux. */
struct slow_scan {
	struct module *module;
	const struct strings *placed;
	struct image *image, *own_image;
};

/*
 * The ends are instructions, not a return probe: that would itself take spinlocks, would hide the
 * caller from a stack, and would have room for only so many blocked tasks. @placed are the ends
 * that other runs have probed; while those are armed, the code in memory does not show them.
 */
struct slow_scan slow_scan_new(struct module *module, const struct strings *placed);
void slow_scan_free(struct slow_scan *scan);
/* Each adds every compiled copy. */
void slow_scan_path(struct slow_scan *scan, const struct lock_function *path,
		    struct slow_function_list *functions);
void slow_scan_hook(struct slow_scan *scan, const struct hook *hook,
		    struct slow_function_list *functions);
void slow_functions_free(struct slow_function_list *functions);

/*
 * A location for a probe that lasts no longer than this run, or NULL. It counts from the kernel's
 * first symbol, since before Linux 6.2 any other name is searched for one symbol at a time. Nor
 * does the kernel arm such a probe again when its module comes back, perhaps as another build.
 */
char *location_of_address(struct kernel *kernel, struct address address);
