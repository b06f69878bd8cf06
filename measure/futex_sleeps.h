/* The futex sleeps that only samples see: without --user, or from before the run. */
#pragma once

#include "bpf/samples.h"
#include "measure/source.h"

/*
 * Fills in the zeroed @info: it is idle; or has a lock, if that is known; or at most frames.
 * @program is an id of measure/program_stacks.h, or 0. The sleep has taken @wait_ns in all.
 */
void futex_sleep_describe(struct session *session, const struct task_id *task,
			  const struct futex_call *call, uint32_t program, struct row_info *info,
			  uint64_t wait_ns);
