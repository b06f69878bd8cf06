/* Recognises a lock by how threads behave at its futex, where their stacks do not tell. */
#pragma once

#include "analysis/user_stacks.h"

/* Some waits, by one stack, at one address or with 0 at many. */
struct futex_sighting {
	struct user_stack *stack;
	uint64_t address;
	struct futex_conduct conduct; /* of all the waits by that stack */
};

struct futex_sightings {
	ARRAY_OF(struct futex_sighting);
};

/* Promotes the stacks that have been shown to wait for a lock. */
void conduct_judge(const struct futex_sightings *sightings);
