/* Applying filters to a recording after the event, where its tables can answer them. */
#pragma once

#include "recording/rows.h"
#include "util/error.h"

enum filter_key {
	FILTER_BY_PID,
	FILTER_BY_TID,
	FILTER_BY_CPU,
	FILTER_BY_CGROUP,
	FILTER_BY_TYPE,
	FILTER_BY_LOCK,
	FILTER_BY_CALLER,
	FILTER_BY_PROBES,
	FILTER_BY_KEYS,
};

/* The option for each key. */
extern const char *const filter_names[FILTER_BY_KEYS];

/* A wait stays if it matches one value of every list that is not empty. */
struct narrowing {
	struct strings values[FILTER_BY_KEYS];
};

void narrowing_free(struct narrowing *narrowing);
/* Replaces *@recording with the part that matches, or fails if @by could not then be shown. */
struct error *recording_apply_filter(struct recording **recording,
				     const struct narrowing *narrowing, enum group_by by);
