/* Making one recording out of others. Each result is finished, and the caller's to free. */
#pragma once

#include "recording/recording.h"

struct recording_list {
	ARRAY_OF(struct recording *);
};

void recording_list_free(struct recording_list *list);

/* The sum. Durations add up too, so that a figure per second is that of an average part. */
struct recording *recording_merge(const struct recording_list *list);
/* What happened between two readings of one session. @earlier may be NULL. */
struct recording *recording_since(const struct recording *now, const struct recording *earlier);

/* For code that copies part of a recording into another. */
struct recording_copy {
	struct recording *into;
	bool negate; /* take the figures away */
	struct map stacks;
};

void copy_free(struct recording_copy *copy);
const struct rec_stack *copy_stack(struct recording_copy *copy, const struct rec_stack *stack);
/* Origin, cost, types, filters, losses, notes and programs, into a new recording. */
void copy_header(struct recording_copy *copy, const struct recording *from);
/* A row with all that is beneath it. The recording's own task and cgroup tables stay as they are.
 */
struct rec_lock *copy_lock(struct recording_copy *copy, const struct rec_lock *from);
/* All but the header. */
void copy_figures(struct recording *into, const struct recording *from, bool negate);
void copy_stuck(struct recording_copy *copy, const struct rec_stuck *from);
