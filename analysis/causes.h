/*
 * What samples have shown of why waits lasted, before anything has a name. Each wait has a history
 * of its own, which goes to its row's totals when it ends, as its time does.
 */
#pragma once

#include "bpf/samples.h"
#include "recording/recording.h"

#define CAUSE_LINKS 16

/* A task, and its wait if it has one. */
struct cause_link {
	struct task_id task;
	uint64_t lock;
	uint64_t switches; /* these tell a wait that has no row */
	const char *name;  /* the lock's, once the row may have gone */
	uint32_t row, instance;
	uint64_t type;
};

/* As struct rec_cause. Its links lead from the lock's own holder to the task at the end. */
struct cause {
	uint64_t cgroup, cgroup_id;
	uint16_t state;	   /* an enum rec_state */
	uint16_t handover; /* it is unknown, since the lock was on its way to a waiter */
	uint32_t count;
	struct cause_link links[CAUSE_LINKS];
};

struct sampled_stack {
	uint32_t count, epoch, program, unused;
	__u64 frames[TASK_STACK_DEPTH];
};

/* Equal causes and equal stacks of one tally are one, and only as long as their count needs. */
struct cause_part {
	const struct cause *cause;
	const struct sampled_stack *stack; /* the one most often seen, or NULL */
	uint64_t ns, samples, stack_ns;
};

struct wait_history {
	uint32_t tid, row;
	uint64_t start; /* its start_ns; for a wait without a row, its task's switches */
	uint64_t seen_ns, passed_ns; /* the last sample that had it, and the last whose pass did */
	uint32_t keepers;
	bool ended;
	ARRAY(struct cause_part) parts;
};

struct row_cause {
	uint32_t row;
	struct cause_part part;
};

/* How long a task was seen at one stack, in one state, while it held one lock. */
struct stack_sighting {
	struct stack_sighting_key {
		struct cause_link held; /* without its task */
		const struct sampled_stack *stack;
		uint32_t tid, state;
	} key;
	uint64_t ns;
};

/* Zeroed, it is empty. Past a size, what is new is kept in less detail. */
struct cause_tally {
	struct map totals;    /* to a struct row_cause */
	struct map sightings; /* to a struct stack_sighting */

	/* The rest is its own. */
	struct map causes, stacks, names, histories;
	ARRAY(struct wait_history *) open;
	uint64_t tidied_ns;
	size_t tidied_count;
};

const struct cause *cause_intern(struct cause_tally *tally, const struct cause *cause);
/* NULL if there is no room. */
const struct sampled_stack *sampled_stack_intern(struct cause_tally *tally,
						 const struct sampled_stack *stack);
void stack_sighting_add(struct cause_tally *tally, struct stack_sighting sighting);

struct wait_history *history_find(const struct cause_tally *tally, uint32_t tid, uint64_t start);
/* Finds it, or starts it. The caller sets its row and its times. */
struct wait_history *history_open(struct cause_tally *tally, uint32_t tid, uint64_t start);
/* Adds what one look at its wait has found. */
void history_add(struct cause_tally *tally, struct wait_history *history, struct cause_part part);
/* Of a wait that has ended, whose samples may be yet to come. It stays until @keepers is 0. */
struct wait_history *history_keep(struct cause_tally *tally, uint32_t tid, uint64_t start_ns);
/* The part that stands for most of the wait, or NULL. */
const struct cause_part *history_main_part(const struct wait_history *history);

typedef bool history_test(const struct wait_history *history, const void *data);
/* Ends each open history that fails @is_open. */
void histories_end(struct cause_tally *tally, history_test *is_open, const void *data);
/* Drops the histories that ended some seconds before @now, and that nobody keeps. */
void histories_tidy(struct cause_tally *tally, uint64_t now);

typedef const char *link_namer(const struct cause_link *link, void *data);
/* Empties the totals, and drops all that no history needs. No link then refers to a row. */
void cause_tally_restart(struct cause_tally *tally, link_namer *name, void *data);
/* Declares @entry, whose key is each struct sampled_stack in turn. */
#define for_each_sampled_stack(entry, tally) map_for_each(entry, &(tally)->stacks)
void cause_tally_free(struct cause_tally *tally);
