/* Names the locks of programs. */
#pragma once

#include "analysis/user_stacks.h"

struct user_namer {
	struct symbolizer *symbolizer;
	struct lock_namer *by_code;
	struct map instances; /* a process and an address, to the best name that a stack gave it */
};

void user_namer_free(struct user_namer *namer);
/* Learns what a stack says about the lock at @address. Study every wait before naming any. */
void user_namer_analyse(struct user_namer *namer, const struct user_stack *stack,
			struct address lock);
/* @lock is 0 for a row that has the waits of many. The strings live as long as the symbolizer. */
struct rec_lock_id user_namer_name(struct user_namer *namer, const struct user_stack *stack,
				   struct address lock);
