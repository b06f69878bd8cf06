/* Applying filters to a recording after the event, where its tables can answer them. */
#pragma once

#include "util/error.h"
#include "views/view.h"

enum narrow_key {
	NARROW_PID,
	NARROW_TID,
	NARROW_CPU,
	NARROW_CGROUP,
	NARROW_TYPE,
	NARROW_LOCK,
	NARROW_CALLER,
	NARROW_PROBES,
	NARROW_KEYS,
};

/* The option for each key. */
extern const char *const narrow_names[NARROW_KEYS];

/* A wait stays if it matches one value of every list that is not empty. */
struct narrowing {
	struct strings values[NARROW_KEYS];
};

void narrowing_free(struct narrowing *narrowing);
/* Replaces *@recording with the part that matches, or fails if @by could not then be shown. */
struct error *recording_narrow(struct recording **recording, const struct narrowing *narrowing,
			       enum view_by by);
