/*
 * Cycles of tasks that each wait for the next. The looks of one sample are not of one moment, so a
 * cycle counts only when a later sample finds it again, and none of its tasks has run in between.
 */
#pragma once

#include "measure/sample.h"

struct sampler;

struct cycle_member {
	struct look look;
	struct task_stack stack; /* has no frames if it was not taken */
	uint32_t program;
};

struct cycle {
	ARRAY_OF(struct cycle_member); /* from the lowest tid on */
	uint64_t first_ns, seen_ns;
	bool certain;
};

/* Zeroed, it is empty. */
struct deadlocks {
	ARRAY_OF(struct cycle);
	uint64_t followed_ns;
};

void deadlocks_follow(struct deadlocks *deadlocks, const struct sample *sample);
void deadlocks_record(struct sampler *sampler, struct record_job *job);
/* Drops those whose tasks have gone. */
void deadlocks_restart(struct deadlocks *deadlocks, struct program_stacks *programs);
void deadlocks_free(struct deadlocks *deadlocks);
