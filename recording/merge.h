/* Making one recording out of others. Each result is finished, and the caller's to free. */
#pragma once

#include "recording/copy.h"

struct recording_list {
	ARRAY_OF(struct recording *);
};

void recording_list_free(struct recording_list *list);

/* The sum. Durations add up too, so that a figure per second is that of an average part. */
struct recording *recording_merge(const struct recording_list *list);
/* What happened between two readings of one session. @earlier may be NULL. */
struct recording *recording_since(const struct recording *now, const struct recording *earlier);
