/* Looking at tasks that are asleep, and at the locks that they wait for, from outside a wait. */
#pragma once

#include "bpf/aggregator.h"
#include "util/map.h"

/* By tid. */
struct sleepers {
	ARRAY_OF(struct sleeper);
};

/* Before loading. */
void sleepers_prepare(struct aggregator *aggregator);
struct error *sleepers_list(struct aggregator *aggregator, struct sleepers *sleepers);
const struct sleeper *sleepers_find(const struct sleepers *sleepers, uint32_t tid);
void sleepers_free(struct sleepers *sleepers);

/* Finds the locks of the tasks in one listing. */
struct lock_search {
	struct aggregator *aggregator;
	long list_offsets[WAIT_TYPE_COUNT], stack_offset, rtmutex_offset;
	struct map heads; /* a waiter's address, to that of its list's head */
};

struct lock_search lock_search_new(struct aggregator *aggregator, const struct btf *btf);
void lock_search_free(struct lock_search *search);
/* The lock of @type that @sleeper waits for, or 0. On PREEMPT_RT it corrects @type. */
uint64_t sleeper_lock(struct lock_search *search, const struct sleeper *sleeper,
		      enum wait_type *type);
/* What kind of memory @lock lies in, and who owns it. */
bool lock_inspect(struct aggregator *aggregator, uint64_t lock, enum wait_type type,
		  struct inspection *inspection);
