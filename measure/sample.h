/* All that the sampler's thread saw in one round, as plain data. */
#pragma once

#include "bpf/looks.h"
#include "measure/holders.h"

/* A lock that does not say who holds it, and the close looks at those who may. */
struct inquiry {
	struct look waiter;
	size_t first, count;
	struct holder_verdict verdict;
};

struct sample {
	uint64_t time_ns, weight_ns; /* it stands for the time since the one before */
	struct pass pass;
	struct look_list glances;
	uint64_t gaps_ns; /* of all its glances, which divide its weight by them */
	ARRAY(struct close_look) holders;
	ARRAY(struct close_look) suspects;
	ARRAY(struct inquiry) inquiries;
};

struct sample_list {
	ARRAY_OF(struct sample *);
};

/* Declares @first, the first look of each chain in a struct look_list. */
#define for_each_chain(first, list) \
	array_for_each(first, list) \
		if (!first->depth) /* NOLINT(*-macro-parentheses) */

void sample_free(struct sample *sample);
/* The close look at the task with this task_struct, or NULL. */
const struct close_look *sample_close_look(const struct sample *sample, uint64_t task);
struct inquiry *sample_inquiry(const struct sample *sample, const struct look *waiter);

static inline uint64_t glance_weight_ns(const struct sample *sample, const struct look *look)
{
	return (unsigned __int128)sample->weight_ns * look->gap_ns /
	       (sample->gaps_ns ?: UINT64_MAX);
}

static inline const struct look *chain_end(const struct look *first)
{
	return first + chain_length(first) - 1;
}

static inline struct raw_stack task_stack_frames(const struct task_stack *stack)
{
	return (struct raw_stack){ stack->frames, stack->count, stack->epoch };
}
