/* One recording of a long session, out of the parts that were collected from it. */
#pragma once

#include "recording/recording.h"

/* @earlier, which may be NULL, and then @later. It is finished, and the caller's to free. */
struct recording *recording_continue(const struct recording *earlier,
				     const struct recording *later);
/*
 * Drops the least of a finished recording's locks, stacks, tasks and the like, so that a sum of any
 * number of parts stays small. The totals stay, and the rest is counted as lost. The memory goes
 * with the next copy.
 */
void recording_trim(struct recording *recording);
