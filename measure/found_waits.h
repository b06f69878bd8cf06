/*
 * Waits for locks that no program saw begin: those from before the run, and those of holders that
 * the filters leave out. They are found from the task's stack, and last until the task runs.
 */
#pragma once

#include "bpf/lock_search.h"
#include "measure/sampling.h"
#include "measure/source.h"

struct found {
	struct look look; /* its lock is 0 if that could not be found */
	struct task_stack stack;
	uint32_t program;
	struct row_key key;
	int guard;
	struct guarded_object object; /* unfinished if that is not known */
	uint64_t seen_ns;
	bool early; /* it began before the run, and passes the filters */
	bool described;
	struct row_info info;
};

struct found_waits {
	struct session *session;
	struct sampling_thread *sampling;
	struct map waits; /* a tid and its switches, to a struct found */
	uint64_t followed_ns;

	/* The sampler's thread uses these. */
	struct lock_search search; /* it stays empty, to be copied */
	struct map kinds;	   /* a stack's innermost frames, to what it sleeps for */
	ARRAY(struct found) fresh;
};

/* Just before counting starts. */
struct error *found_waits_start(struct found_waits *waits);
/* Notes which are still there, and marks their looks; and learns its holders' stacks. */
void found_waits_follow(struct found_waits *waits, struct sample *sample);
bool found_is_over(const struct found_waits *waits, const struct found *found);

/* Call it before each recording, since names may have improved. */
void found_waits_forget_names(struct found_waits *waits);
/* NULL for a wait that was not found, or is idleness. */
const struct row_info *found_wait_describe(struct found_waits *waits, struct record_job *job,
					   uint32_t tid, uint64_t switches);
/* Drops those that are over. */
void found_waits_restart(struct found_waits *waits);
void found_waits_free(struct found_waits *waits);
