/* Copying parts of one recording into another. */
#pragma once

#include "recording/recording.h"

struct recording_copy {
	struct recording *into;
	const struct recording *from; /* for its timeline, which is left out if this is NULL */
	uint64_t shift_ns;	      /* where in @into it begins */
	bool negate;		      /* take the figures away */
	struct map stacks;
};

void copy_free(struct recording_copy *copy);
const struct rec_stack *copy_stack(struct recording_copy *copy, const struct rec_stack *stack);
struct rec_origin copy_origin(struct recording *into, const struct rec_origin *from);
/* Parts, types, sources, losses, notes and programs. */
void copy_warnings(struct recording *into, const struct recording *from);
/* Those, and the origin, cost and filters, into a new recording. */
void copy_header(struct recording_copy *copy, const struct recording *from);
/* A row with all that is beneath it. The recording's own tasks and cgroups stay as they are. */
struct rec_lock *copy_lock(struct recording_copy *copy, const struct rec_lock *from);
/* That, and the row's tasks and cgroups into the recording's. */
void copy_lock_and_waiters(struct recording_copy *copy, const struct rec_lock *from);
void copy_stuck(struct recording_copy *copy, const struct rec_stuck *from);
void copy_worst(struct recording_copy *copy, const struct rec_worst *from);
void copy_deadlock(struct recording_copy *copy, const struct rec_chain *from);
void copy_other(struct recording_copy *copy, const struct rec_other *from);

/* These two take all but the header. */
void copy_figures(struct recording *into, const struct recording *from, uint64_t shift_ns);
void subtract_figures(struct recording *into, const struct recording *from);
