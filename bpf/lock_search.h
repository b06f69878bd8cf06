/* Finding the lock that a sleeping task waits for, when no program saw that wait begin. */
#pragma once

#include "bpf/aggregator.h"
#include "util/map.h"

/* Finds the locks of the tasks in one pass. */
struct lock_search {
	struct aggregator *aggregator;
	long list_offsets[WAIT_TYPE_COUNT], stack_offset, rtmutex_offset;
	struct map heads; /* a waiter's address, to that of its list's head */
};

struct lock_search lock_search_new(struct aggregator *aggregator, const struct btf *btf);
void lock_search_free(struct lock_search *search);
/* The lock of @type that @task waits for, or 0. On PREEMPT_RT it corrects @type. */
uint64_t blocked_task_lock(struct lock_search *search, uint64_t task,
			   const struct task_stack *stack, enum wait_type *type);
/* What kind of memory @lock lies in, and who owns it. */
bool lock_inspect(struct aggregator *aggregator, uint64_t lock, enum wait_type type,
		  struct inspection *inspection);
