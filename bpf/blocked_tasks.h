/* Looking at tasks that are asleep, and at the locks that they wait for, from outside a wait. */
#pragma once

#include "bpf/aggregator.h"
#include "util/map.h"

/* By tid. */
struct blocked_task_list {
	ARRAY_OF(struct blocked_task);
};

/* Before loading. */
void blocked_tasks_prepare(struct aggregator *aggregator);
struct error *blocked_tasks_list(struct aggregator *aggregator,
				 struct blocked_task_list *blocked_tasks);
const struct blocked_task *blocked_tasks_find(const struct blocked_task_list *blocked_tasks,
					      uint32_t tid);
void blocked_tasks_free(struct blocked_task_list *blocked_tasks);

/* Finds the locks of the tasks in one listing. */
struct lock_search {
	struct aggregator *aggregator;
	long list_offsets[WAIT_TYPE_COUNT], stack_offset, rtmutex_offset;
	struct map heads; /* a waiter's address, to that of its list's head */
};

struct lock_search lock_search_new(struct aggregator *aggregator, const struct btf *btf);
void lock_search_free(struct lock_search *search);
/* The lock of @type that @blocked_task waits for, or 0. On PREEMPT_RT it corrects @type. */
uint64_t blocked_task_lock(struct lock_search *search, const struct blocked_task *blocked_task,
			   enum wait_type *type);
/* What kind of memory @lock lies in, and who owns it. */
bool lock_inspect(struct aggregator *aggregator, uint64_t lock, enum wait_type type,
		  struct inspection *inspection);
