/*
 * The second instrument. It looks at the tasks from outside, and so finds what holders do, what
 * else tasks are blocked on, deadlocks, and waits that have not ended. docs/architecture.md says
 * how.
 */
#pragma once

#include "measure/source.h"

struct holders;
struct program_stacks;
struct wait_history;

/* Before loading. */
void sampler_prepare(struct session *session);
/* Just before counting starts. Where it cannot sample, the recording says so. */
void sampler_start(struct session *session);
void sampler_tick(struct session *session);
/* Just after a snapshot is taken. Once counting has stopped, it ends the sampling. */
void sampler_observe(struct session *session, struct snapshot *snapshot);
/* record_rows(), with paths that go on into programs. */
void sampler_record_rows(struct session *session, struct record_job *job);
/* The @kernel frames of a wait that is open or was long, then its program's if a sample has them.
 */
const struct rec_stack *sampler_waiter_stack(struct session *session, struct recording *recording,
					     const struct frame_list *kernel, uint32_t tid,
					     uint64_t start_ns);
/* After record_holders(): adds the causes, other waits, deadlocks and open waits. */
void sampler_record(struct session *session, struct record_job *job);
/* What was last recorded, from @snapshot, is to be in no later recording. */
void sampler_restart(struct session *session, struct snapshot *snapshot);
void sampler_free(struct sampler *sampler);

/* Within some seconds of a wait's end: keeps what samples show of it, until it is released. */
struct wait_history *sampler_keep_wait(struct session *session, uint32_t tid, uint64_t start_ns);
/* False if no sample met the wait. @cause holds until the next call. */
bool sampler_wait_cause(struct session *session, struct record_job *job,
			const struct wait_history *history, struct rec_cause *cause);
void wait_history_release(struct wait_history *history);

/* The sampler's thread uses these two, so others must hold its lock. It can be taken twice. */
struct holders *sampler_holders(struct session *session);
struct program_stacks *sampler_program_stacks(struct session *session);
void sampler_lock(struct session *session);
void sampler_unlock(struct session *session);
