/*
 * The hooked wait of a task that was asleep before the probes were there. It has an entry in a wait
 * queue, on its stack. That tells of a folio or a bit; else the functions on the stack tell which
 * queue it is, and the queue's head is in the object.
 */
#pragma once

#include "measure/source.h"

/* For the tasks of one moment. Only @session needs setting. */
struct queue_search {
	struct session *session;
	struct map heads;   /* an entry's link, to its queue's head */
	struct map offsets; /* of the queues in their objects, by path */
};

struct sleeper {
	uint64_t task, stack_pointer;
	struct raw_stack stack;
	bool blocked; /* its sleep is uninterruptible */
};

/* False if it is in no wait that a hook would count. The lock is 0 if only its name is known. */
bool queued_wait_find(struct queue_search *search, const struct sleeper *sleeper,
		      struct probed_wait *wait);
/* For a task that is known to wait for a percpu-rwsem: that lock, or 0. */
uint64_t queued_percpu_rwsem(struct queue_search *search, const struct sleeper *sleeper);
void queue_search_free(struct queue_search *search);

/*
 * Whether @open is a wait for a file lock whose request is no longer queued. Where the kernel may
 * preempt the program that ends such waits, it skips it meanwhile, and an end can be missed.
 */
bool file_lock_was_granted(struct session *session, const struct snapshot_wait *open);
