/* Locks in global and per-CPU variables. */
#pragma once

#include "locks/naming/stack_dataflow.h"

/* A place in a variable. */
struct static_place {
	struct global variable;
	uint64_t offset;
};

/* Knows the per-CPU areas, and what the code has shown of variables that have no type. */
struct statics;

struct statics *statics_new(struct kernel *kernel, struct catalog *catalog);
void statics_free(struct statics *statics);

bool statics_find_site(struct image *image, struct site site, struct static_place *place);
bool statics_find_address(struct statics *statics, struct address address,
			  struct static_place *place);
/* Learns the layout of a variable without a type from the code that locked @place in it. */
void statics_learn(struct statics *statics, const struct static_place *place,
		   const struct constraints *constraints);

/*
 * These return a name for the caller to free, or NULL. @path gets the way to the lock; its count
 * is 0 if there are no types.
 */
/* By the variable's declared type. */
char *statics_name_by_type(struct statics *statics, const struct static_place *place,
			   wait_mask kinds, struct lock_path *path);
/* By what was learnt. */
char *statics_name_by_layout(struct statics *statics, const struct static_place *place,
			     wait_mask kinds, struct lock_path *path);
/* By the code alone, which gives no index that it computes. */
char *statics_name_by_constraints(struct statics *statics, const struct constraints *constraints,
				  struct static_place *place, struct lock_path *path);
/* "VARIABLE+0x40". Never NULL. */
char *statics_name_by_offset(const struct static_place *place);
