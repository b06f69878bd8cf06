/* The futex sleeps that only samples see: without --user, or from before the run. */
#pragma once

#include "bpf/samples.h"
#include "measure/source.h"

/*
 * Fills in the zeroed @info: it is idle; or has a lock, if that is known; or at most frames.
 * @program is an id of measure/program_stacks.h, or 0. The caller holds the sampler's lock.
 */
void futex_sleep_describe(struct session *session, const struct task_id *task,
			  const struct futex_call *call, uint32_t program, struct row_info *info);
/* Whether the call alone is like those that locks make. */
bool futex_call_is_like_lock(const struct futex_call *call);
/* Says to add --user, if that is off and such calls have slept for long. */
void futex_sleeps_advise(const struct session *session, struct recording *recording,
			 uint64_t like_lock_ns);
