/* From the evidence for each cause to its part of a lock's wait time. */
#pragma once

#include "recording/recording.h"

/* Sets each cause's @wait_ns, so that they add up to the lock's. It may be called again. */
void divide_blame(struct recording *recording, struct rec_lock *lock);
