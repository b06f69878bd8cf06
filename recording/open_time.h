/* The waits that had not ended, which are in no total. */
#pragma once

#include "recording/recording.h"

/* The time within the recording that was spent in waits which have not ended. */
struct open_time {
	uint64_t sleep_ns, spin_ns;
	uint64_t standby_ns; /* the part of @sleep_ns that may be by design */
};

struct open_time recording_open_time(const struct recording *recording);
/* The time in waits for locks, ended or not, but for open ones that may be by design. */
uint64_t recording_stalled_ns(const struct recording *recording);
bool rec_stuck_is_standby(const struct rec_stuck *stuck);
