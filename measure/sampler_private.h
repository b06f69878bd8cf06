/* What the files of the sampler share. All but the thread belongs to the main thread. */
#pragma once

#include "analysis/causes.h"
#include "measure/deadlocks.h"
#include "measure/found_waits.h"
#include "measure/other_waits.h"
#include "measure/sampler.h"

/* A wait that a snapshot has, and the owner that its lock named then. */
struct open_wait {
	struct snapshot_wait wait;
	struct task_id owner;
};

struct sampler {
	struct session *session;
	struct sampling_thread sampling;
	char *failure;		    /* why there are no samples, or NULL */
	struct sample_list waiting; /* for a verdict on a holder, theirs or an earlier one's */
	struct sample *latest;
	struct found_waits found;
	struct cause_tally causes;
	struct other_waits others;
	struct deadlocks deadlocks;
	ARRAY(struct open_wait) open;
	struct rec_link links[CAUSE_LINKS]; /* of the cause that sampler_wait_cause() last gave */
};

/* chains.c: adds what each of @sample's chains says to the tally of causes. */
void tally_chains(struct sampler *sampler, const struct sample *sample);
struct cause_link link_of_look(const struct look *look);
/* What tells the wait of @look from its task's others. */
uint64_t wait_start_of(const struct look *look);

/* sampled_names.c. A cause's chain is put in @links, which has room for CAUSE_LINKS. */

/* The lock and callers of @link's wait, or NULL. */
const struct row_info *describe_link(struct sampler *sampler, struct record_job *job,
				     const struct cause_link *link);
const char *link_lock_name(struct sampler *sampler, struct record_job *job,
			   const struct cause_link *link);
struct rec_link record_link(struct sampler *sampler, struct record_job *job,
			    const struct cause_link *link);
/* Without @with_lines, it reads no debug data. */
void describe_frames(struct symbolizer *symbolizer, struct raw_stack stack, bool with_lines,
		     struct frame_list *frames);
struct raw_stack sampled_frames(const struct sampled_stack *stack);
/* Without the locking code's frames. @program may be 0. */
const struct rec_stack *record_task_stack(struct sampler *sampler, struct record_job *job,
					  struct raw_stack stack, uint32_t program);
/* Its stack is that of its wait, if it has one. */
struct rec_cause record_cause(struct sampler *sampler, struct record_job *job,
			      const struct cause *cause, struct rec_link *links);
/* The stack may show that a task which seemed to sleep waited for a lock. */
void set_cause_stack(struct sampler *sampler, struct record_job *job, struct rec_cause *cause,
		     const struct sampled_stack *stack);
/* The main cause of one wait. Unknown for NULL. */
struct rec_cause record_history(struct sampler *sampler, struct record_job *job,
				const struct wait_history *history, struct rec_link *links);

/* record_causes.c */
void record_causes(struct sampler *sampler, struct record_job *job);

/* open_waits.c */

/* Looks at the locks and their owners now, while they are still waited for. */
void open_waits_observe(struct sampler *sampler, const struct snapshot *snapshot);
void open_waits_record(struct sampler *sampler, struct record_job *job);
