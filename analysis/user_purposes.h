/* What a thread's native stack says about its futex wait: is it for a lock, and for which kind? */
#pragma once

#include "analysis/user_stacks.h"

/* It needs its frames and its shape. */
void user_stack_classify(struct user_stack *stack);
/* Makes a lock of one whose purpose was unknown. @peer, or NULL, is known to wait for the same. */
void user_stack_promote(struct user_stack *stack, const struct user_stack *peer);
