/* A count of timed things (waits, calls, holds), with their total, maximum and spread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/array.h"

/* @count times were at least @low_ns and less than @high_ns. The measurer chooses the bounds. */
struct bucket {
	uint64_t low_ns, high_ns, count;
};

/* Zeroed, it is empty. One that has buckets must be freed. */
struct stats {
	uint64_t count;
	uint64_t total_ns;
	uint64_t spin_ns; /* the part of @total_ns spent on a CPU, not asleep */
	uint64_t max_ns;  /* 0: not measured */
	struct {
		ARRAY_OF(struct bucket); /* ascending; none of them is empty */
	} buckets;
	uint64_t stated_p50_ns, stated_p99_ns; /* from a file that has no histogram */
	bool negative;			       /* an earlier reading: adding it takes it away */
};

/* Sums stop at the largest number, and differences at zero. */
static inline uint64_t add_capped(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

static inline uint64_t subtract_capped(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/* Changes only the histogram. A @count of 0 is ignored. */
void stats_add_bucket(struct stats *stats, uint64_t low_ns, uint64_t high_ns, uint64_t count);
void stats_add(struct stats *into, const struct stats *from);
/* Likewise, without the histogram. */
void stats_add_sums(struct stats *into, const struct stats *from);
/* A view of @stats, not to be freed, with the other sign if @negate. */
struct stats stats_signed(const struct stats *stats, bool negate);
/* The time that @percent of the times did not exceed, or 0 when that is unknown. */
uint64_t stats_percentile(const struct stats *stats, unsigned int percent);
/* Sets counts[N] to how many times were under 2^(N+1) ns but not under 2^N. Returns the most. */
uint64_t stats_by_power(const struct stats *stats, uint64_t counts[64]);
void stats_free(struct stats *stats);
#define _stats_ _cleanup_(stats_free)
