/* From the clues about a lock to the one struct and member that they allow. */
#pragma once

#include "locks/naming/stack_dataflow.h"

/* Where the lock was in a slab object. @size is 0 if it was in none. */
struct slab_place {
	const char *cache;
	uint32_t size, offset;
	bool general;	/* a kmalloc cache */
	bool dedicated; /* known to be neither that, nor merged with others */
};

struct verdict {
	struct lock_path path;
	char *name;	 /* as lock_path_in_object(); NULL if there is no answer */
	bool ambiguous;	 /* there were several */
	bool fills_slab; /* a struct of the slab object's size has the lock at that offset */
};

void verdict_free(struct verdict *verdict);
/* Whether the name starts at a whole object, so that more clues would not change it. */
bool verdict_is_final(const struct verdict *verdict);
/* @btf, which may be NULL, serves when the clues lead to no types. @verdict starts zeroed. */
void verdict_reach(struct catalog *catalog, const struct btf *btf, const struct clues *clues,
		   const struct slab_place *slab, struct verdict *verdict);
