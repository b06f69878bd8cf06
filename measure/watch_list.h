/*
 * Choosing whom the glances are at: tasks that have lately waited, and whose state keeps changing.
 * The choice rests only on the past, so it does not bias what the glances then find.
 */
#pragma once

#include "measure/sample.h"

struct watch_candidate {
	struct watched_task task;
	uint64_t switches; /* of its whole chain */
	uint64_t active_ns;
	bool waits_for_locks;
};

struct watch_list {
	ARRAY(struct watch_candidate) candidates; /* by tid */
	struct watched_task tasks[WATCHED_TASKS];
	size_t count;
};

/* Sets LOOK_WATCHED in the looks at those who are on the list. */
void watch_list_mark(const struct watch_list *list, struct look_list *looks);
void watch_list_update(struct watch_list *list, const struct sample *sample);
