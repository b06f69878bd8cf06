/* The buckets of struct timing, for both the programs and user space. */
#pragma once

#include "bpf/shared.h"

/* It may be past the last bucket, which takes all longer times too. */
static inline __attribute__((always_inline)) __u64 histogram_bucket(__u64 ns)
{
	__u64 power = 0, rest = ns;

	if (ns < 1 << HISTOGRAM_FIRST_POWER)
		return 0;
	for (int width = 32; width; width /= 2) {
		__u64 high = -(rest >> width), shift;

		/* Keeps it free of branches, which the verifier would follow in every combination.
		 */
		__asm__("" : "+r"(high));
		shift = (high >> 63) * width;
		rest >>= shift;
		power += shift;
	}
	return 1 + (power - HISTOGRAM_FIRST_POWER) * 4 + ((ns >> (power - 2)) & 3);
}

/* The least time that falls in a bucket. */
static inline __attribute__((always_inline)) __u64 bucket_low_ns(__u64 bucket)
{
	return bucket ? (4 + (bucket - 1) % 4) << (HISTOGRAM_FIRST_POWER - 2 + (bucket - 1) / 4)
		      : 0;
}

/* For a timing that nobody else is adding to. */
static inline void timing_add_one(struct timing *timing, __u64 ns)
{
	__u64 bucket = histogram_bucket(ns);

	timing->buckets[bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1]++;
	timing->total_ns += ns;
	timing->max_ns = ns > timing->max_ns ? ns : timing->max_ns;
}

static inline void timing_add_all(struct timing *timing, const struct timing *more)
{
	for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
		timing->buckets[i] += more->buckets[i];
	timing->total_ns += more->total_ns;
	timing->spin_ns += more->spin_ns;
	timing->max_ns = more->max_ns > timing->max_ns ? more->max_ns : timing->max_ns;
}
