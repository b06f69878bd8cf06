/* Whether a task's kernel stack shows that it holds a lock: one of its frames has yet to release
 * one. */
#pragma once

#include "analysis/symbolizer.h"

/* It says nothing of which lock of @type. @known is a zeroed map, in which it remembers frames. */
bool stack_shows_hold(struct symbolizer *symbolizer, struct map *known, struct raw_stack stack,
		      enum wait_type type);
/* Whether a task that has forced XFS's log sleeps until that is written. */
bool stack_waits_for_log(struct symbolizer *symbolizer, struct raw_stack stack);
