/* Running the sampler's programs. One thread at a time. */
#pragma once

#include "bpf/aggregator.h"

struct look_list {
	ARRAY_OF(struct look);
};

/* Every task that is not idle, by tid, each followed by the rest of its chain. */
struct pass {
	size_t task_count; /* idle ones too */
	struct look_list looks;
	ARRAY(struct task_stack) stacks; /* of the looks with LOOK_HAS_STACK, in their order */
};

/* One task's stack, and the chain from that task on. */
struct close_look {
	struct look behind; /* the wait that it was found to hold up */
	struct look chain[CHAIN_DEPTH];
	struct task_stack stack;
	uint32_t program; /* the id of its stack in its program, or 0 */
};

struct looks {
	struct aggregator *aggregator;
	struct sampling *shared;
	struct bpf_link *iterator, *glancer;
	const struct look *ring;
	int clock_fd; /* the glancer's */
	uint64_t period_ns, glances, glances_ns, gaps_ns;
};

/* Before loading. With @futexes, chains go on through the locks of programs. */
void looks_prepare(struct looks *looks, struct aggregator *aggregator, bool futexes);
struct error *looks_open(struct looks *looks);
void looks_close(struct looks *looks);

struct error *looks_pass(struct looks *looks, bool stacks_of_all, struct pass *pass);
void pass_free(struct pass *pass);
/* How many looks the chain that starts at @first has. */
size_t chain_length(const struct look *first);

/*
 * False if the task has gone or would not keep still; or if it does not hold the lock of
 * @close->behind, where that lock says who does. @last is an earlier look at it, or only its tid.
 */
bool looks_close_up(struct looks *looks, const struct look *last, struct close_look *close);

/* A running holder that a glance has interrupted since the last call. */
bool looks_take_caught(struct looks *looks, struct close_look *close);

/* Sets whom the glances are at, and how often they come. With no tasks, they stop. */
void looks_watch(struct looks *looks, const struct watched_task *tasks, size_t count,
		 uint64_t period_ns);
/* Adds what the glances have seen since the last call. Returns how many there were. */
uint64_t looks_take_glances(struct looks *looks, struct look_list *seen, uint64_t *gaps_ns,
			    uint64_t *cost_ns);
