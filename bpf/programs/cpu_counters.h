/*
 * Counting a wait that has ended, which is done with the lock held. A hot lock's row and instance
 * would be written by every CPU, so each CPU adds to tallies of its own, and user space moves
 * those to the tables: see bpf/cpu_counters.h. Only what finds no tally goes there at once.
 *
 * Only the one program that ends the kernel's waits comes here, and never twice at once on a CPU.
 */
#pragma once

#include "bpf/programs/tables.h"

/* NULL if both of its places are taken. One is free once user space has all that it counted. */
static __always_inline struct tally *tally_find(struct tally *tallies, __u64 first, __u64 second)
{
	__u64 key = first << 32 | second, index = first + second;
	struct tally *tally;

	barrier_var(index);
	tally = &tallies[index % (TALLIES / 2)];
	barrier_var(tally);
	if (likely(tally->key == key))
		return tally;
	if (tally[TALLIES / 2].key == key)
		return &tally[TALLIES / 2];
	if (tally->waits != load(tally->taken_waits))
		tally += TALLIES / 2;
	if (tally->waits != load(tally->taken_waits))
		return NULL;
	tally->key = key;
	return tally;
}

static __always_inline bool tally_add(struct tally *tallies, __u64 first, __u64 second, __u64 ns,
				      __u64 spin_ns)
{
	struct tally *tally = tally_find(tallies, first, second);

	if (!tally)
		return false;
	tally->wait_ns += ns;
	tally->spin_ns += spin_ns;
	if (ns > tally->max_ns)
		tally->max_ns = ns;
	/* Last, since user space goes by it. */
	barrier();
	tally->waits++;
	return true;
}
