/*
 * The longest single waits. Each CPU keeps its longest since user space last took them, so a wait
 * that is not among those costs one comparison. Any program may come here, even on top of another.
 */
#pragma once

#include "bpf/programs/holders.h"

#define LONG_WAIT_ATTEMPTS 3
/* A rank is a time, and an index below it. This is above that of any wait. */
#define RANK_CLAIMED (1ULL << 58)

/* The index of this CPU's shortest that nobody is at, if that is shorter than @ns; or none. */
__noinline __u64 long_wait_shortest(__u64 ns)
{
	struct cpu_state *cpu = this_cpu();
	__u64 least = RANK_CLAIMED;

	if (!cpu)
		return LONG_WAITS;
	/* Without branches, which the verifier would follow in every combination. */
	for (__u64 i = 0; i < LONG_WAITS; i++) {
		const struct long_wait *kept = &cpu->long_waits[i];
		__u64 rank = load(kept->claims) * RANK_CLAIMED + load(kept->ns) * LONG_WAITS + i;
		__u64 is_less = (__s64)(rank - least) >> 63;

		barrier_var(is_less);
		least ^= (least ^ rank) & is_less;
	}
	if (least >= RANK_CLAIMED)
		return LONG_WAITS;
	if (least / LONG_WAITS > cpu->long_wait_floor_ns)
		cpu->long_wait_floor_ns = least / LONG_WAITS;
	return least / LONG_WAITS < ns ? least % LONG_WAITS : LONG_WAITS;
}

/* The same, but it is then the caller's to fill in and unclaim. */
__noinline __u64 long_wait_claim(__u64 ns)
{
	struct cpu_state *cpu = this_cpu();

	for (int i = 0; cpu && i < LONG_WAIT_ATTEMPTS; i++) {
		__u64 index = long_wait_shortest(ns);
		struct long_wait *kept = element(cpu->long_waits, index);

		if (!kept)
			break;
		if (!claim(&kept->claims))
			continue;
		if (load(kept->ns) < ns)
			return index;
		unclaim(&kept->claims);
	}
	return LONG_WAITS;
}

/* The share of the holder in a queue, if it is still @tid. A later one may have come just now. */
__noinline __u32 holder_throughout(__u32 queue_id, __u32 tid)
{
	const struct queue *queue = array_item(&queues, queue_id);

	return queue && queue_id && tid && queue->holder_tid == tid ? queue->holder : 0;
}

/* @wait has taken @ns, and has not yet left its queue. */
static __always_inline void long_wait_keep(struct cpu_state *cpu, const struct wait *wait, __u64 ns)
{
	struct long_wait *kept;

	if (likely(ns <= cpu->long_wait_floor_ns) || wait->flags & WAIT_UNRANKED)
		return;
	kept = element(cpu->long_waits, long_wait_claim(ns));
	if (!kept)
		return;
	kept->ns = ns;
	kept->start_ns = wait->start_ns;
	kept->lock = wait->lock;
	kept->row = wait->row;
	kept->instance = wait->instance;
	kept->task = wait->task;
	kept->holder = holder_throughout(wait->queue, wait->holder_tid);
	unclaim(&kept->claims);
}
