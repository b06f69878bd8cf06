/*
 * Counting a wait that has ended, which is done with the lock held. A hot lock's row and instance
 * would be written by every CPU, so each CPU adds to counters of its own, and user space moves
 * those to the tables: see bpf/cpu_counters.h. Only what finds no counter goes there at once.
 *
 * Only the one program that ends the kernel's waits comes here, and never twice at once on a CPU.
 */
#pragma once

#include "bpf/programs/tables.h"

/* NULL if both of its places are taken. One is free once user space has all that it counted. */
static __always_inline struct cpu_counter *cpu_counter_find(struct cpu_counter *counters,
							    __u64 first, __u64 second)
{
	__u64 key = first << 32 | second, index = first + second;
	struct cpu_counter *counter;

	barrier_var(index);
	counter = &counters[index % (CPU_COUNTERS / 2)];
	barrier_var(counter);
	if (likely(counter->key == key))
		return counter;
	if (counter[CPU_COUNTERS / 2].key == key)
		return &counter[CPU_COUNTERS / 2];
	if (counter->waits != load(counter->taken_waits))
		counter += CPU_COUNTERS / 2;
	if (counter->waits != load(counter->taken_waits))
		return NULL;
	counter->key = key;
	return counter;
}

static __always_inline bool cpu_counter_add(struct cpu_counter *counters, __u64 first, __u64 second,
					    __u64 ns, __u64 spin_ns)
{
	struct cpu_counter *counter = cpu_counter_find(counters, first, second);

	if (!counter)
		return false;
	counter->wait_ns += ns;
	counter->spin_ns += spin_ns;
	if (ns > counter->max_ns)
		counter->max_ns = ns;
	/* Last, since user space goes by it. */
	fence();
	counter->waits++;
	return true;
}
