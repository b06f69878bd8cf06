/*
 * Plans the set of probes that times the locks of some code. An instruction gets one probe,
 * whatever it is to how many sites. What each probe means is in its `lock`.
 */
#pragma once

#include "probe/plan.h"

/* What the planner asks of the layers above it. */
struct lock_labels {
	void *context;
	/* The lock that the call at @site is given, or NULL. */
	const char *(*name)(void *context, struct image *image, struct site site);
	/* Whether an inlined function only wraps a lock call, as spin_lock() does. */
	bool (*is_wrapper)(const char *function, const char *file);
};

/* @text is FUNC[@FILE], a glob or a FILE, after an optional NAME=. "*" is all of one module. */
struct error *plan_add_locks(struct plan *plan, struct target *target, const char *text,
			     const struct lock_labels *labels);
