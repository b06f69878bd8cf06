/*
 * Who holds a lock that does not say so: an rwsem's readers, a folio, a socket, a journal, a file
 * lock, a frozen file system, a semaphore. One thread at a time.
 */
#pragma once

#include "analysis/record.h"
#include "bpf/holders.h"
#include "bpf/samples.h"
#include "measure/program_stacks.h"

#define HOLDER_SUSPECTS 8

struct holders;
struct waiter_stacks;

struct holder_suspect {
	const struct look *look;
	struct raw_stack stack;
	const struct hold_witness *witness;
};

struct holder_verdict {
	enum {
		HOLDER_UNKNOWN,
		HOLDER_NOT_YET, /* the next release will tell */
		HOLDER_KNOWN,
		HOLDER_IS_DEVICE,
	} kind;
	uint32_t which; /* a bit for each suspect that held it */
	bool certain;	/* only they can release it, so it may close a deadlock's cycle */
	/* With HOLDER_UNKNOWN, it may still be known who held it, though not what that did. */
	struct task_id task;
	uint64_t cgroup, cgroup_id;
};

/* Before loading. */
struct holders *holders_new(struct session *session, struct program_stacks *stacks);
/* After it, and before the first pass. */
struct error *holders_start(struct holders *holders);
void holders_free(struct holders *holders);
/* It passes each pass on to these. */
struct waiter_stacks *holders_waiter_stacks(const struct holders *holders);

/* A whole pass. @looks must last through its calls of holders_suspects(). */
void holders_observe(struct holders *holders, uint64_t now, uint64_t weight_ns,
		     const struct look *looks, size_t count);
/* The tasks that may hold the lock that @waiter waits for. */
size_t holders_suspects(struct holders *holders, const struct look *waiter,
			uint32_t tids[HOLDER_SUSPECTS]);
/* Which of them did, in the pass at @sample_ns. With @last_chance it uses the symbolizer. */
struct holder_verdict holders_judge(struct holders *holders, const struct look *waiter,
				    uint64_t sample_ns, const struct holder_suspect *suspects,
				    size_t count, bool last_chance);
