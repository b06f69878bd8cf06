/* From the constraints about a lock to the one struct and member that they allow. */
#pragma once

#include "locks/naming/stack_dataflow.h"

/* Where the lock was in a slab object. @size is 0 if it was in none. */
struct slab_object {
	const char *cache;
	uint32_t size, offset;
	bool general;	/* a kmalloc cache */
	bool dedicated; /* known to be neither that, nor merged with others */
};

struct lock_match {
	struct lock_path path;
	char *name;	 /* as lock_path_in_object(); NULL if there is no answer */
	bool ambiguous;	 /* there were several */
	bool fills_slab; /* a struct of the slab object's size has the lock at that offset */
};

/* Whether the name starts at a whole object, so that more constraints would not change it. */
bool member_match_is_final(const struct lock_match *match);
/* @btf, which may be NULL, serves when the constraints lead to no types. @match starts zeroed. */
void member_match_find(struct catalog *catalog, const struct btf *btf,
		       const struct constraints *constraints, const struct slab_object *slab,
		       struct lock_match *match);
