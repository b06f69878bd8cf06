/* Time within a recording: the steps of its timelines, and the clock. */
#pragma once

#include "recording/recording.h"

/* How many steps a whole timeline has, and a lock's wait time in one of them. */
size_t timeline_steps(const struct recording *recording);
uint64_t timeline_at(const struct rec_lock *lock, size_t step);
/* How much of the recording lies in the steps from @first up to @end. The last may be short. */
uint64_t timeline_span_ns(const struct recording *recording, size_t first, size_t end);

/* Adds the steps of @from, a lock of @source, so that they begin @shift_ns into @recording. */
void timeline_add(struct recording *recording, struct rec_lock *lock,
		  const struct recording *source, const struct rec_lock *from, uint64_t shift_ns);
/* Takes away those of an earlier reading, whose steps are no longer. */
void timeline_subtract(struct recording *recording, struct rec_lock *lock,
		       const struct recording *source, const struct rec_lock *from);
/* Makes the recording start @ns later. What was waited before then goes to the first step. */
void timeline_skip(struct recording *recording, uint64_t ns);
void timeline_drop(struct recording *recording);

/* @time_ns + @shift_ns, or - with @back, stopping far from overflow. */
int64_t timeline_shift(int64_t time_ns, uint64_t shift_ns, bool back);
/* "2026-01-31T23:59:59.250Z" for a time within the recording, or NULL. The caller frees it. */
char *timeline_date(const struct recording *recording, int64_t time_ns);
/* Sets when it started, from milliseconds since 1970. */
void timeline_set_start(struct recording *recording, int64_t unix_ms);
