/*
 * Divides a row's waits among the stacks that its tasks had in their programs. Each task's part of
 * the row is exact; within that, samples decide. The parts add up to the row in every figure.
 */
#pragma once

#include "analysis/symbolizer.h"

/* What the samples met of one task's waits in one row, from one stack in its program. */
struct program_sample {
	uint32_t pid, tid;
	uint32_t stack;	   /* any number but 0 */
	uint64_t waits;	   /* distinct ones */
	uint64_t ns;	   /* the time that they stand for */
	uint64_t brief_ns; /* of that, in waits so short that most of their like were missed */
};

struct program_samples {
	ARRAY_OF(struct program_sample);
};

struct task_waits {
	uint32_t pid, tid;
	struct stats waits; /* without a histogram */
};

struct task_waits_list {
	ARRAY_OF(struct task_waits);
};

struct split_part {
	uint32_t stack; /* 0 for the waits of which no sample tells */
	struct stats waits;
};

struct split {
	ARRAY_OF(struct split_part);
	uint64_t estimated_waits;
};

void split_waits(const struct stats *row, const struct task_waits_list *tasks,
		 const struct program_samples *samples, struct split *split);
void split_free(struct split *split);
