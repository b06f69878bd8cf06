#include "recording/stats.h"

#include <string.h>
#include <sys/param.h>

static int compare_buckets(const void *key, const void *item)
{
	const struct bucket *a = key, *b = item;

	return compare_numbers(a->high_ns, b->high_ns) ?: compare_numbers(a->low_ns, b->low_ns);
}

/* The bucket with the bounds of @key, or NULL. *@at is where such a bucket would go. */
static struct bucket *find_bucket(const struct stats *stats, const struct bucket *key, size_t *at)
{
	*at = array_upper_bound(key, stats->buckets.items, stats->buckets.count, sizeof(*key),
				compare_buckets);
	if (*at && !compare_buckets(key, &stats->buckets.items[*at - 1]))
		return &stats->buckets.items[*at - 1];
	return NULL;
}

void stats_add_bucket(struct stats *stats, uint64_t low_ns, uint64_t high_ns, uint64_t count)
{
	struct bucket bucket = { low_ns, MAX(low_ns, high_ns), count }, *found;
	size_t at;

	if (!count)
		return;
	found = find_bucket(stats, &bucket, &at);
	if (found) {
		found->count = add_capped(found->count, count);
		return;
	}
	array_push(&stats->buckets, bucket);
	memmove(&stats->buckets.items[at + 1], &stats->buckets.items[at],
		(stats->buckets.count - 1 - at) * sizeof(bucket));
	stats->buckets.items[at] = bucket;
}

static void subtract(struct stats *stats, const struct stats *earlier)
{
	size_t kept = 0, at;

	stats->count = subtract_capped(stats->count, earlier->count);
	stats->total_ns = subtract_capped(stats->total_ns, earlier->total_ns);
	stats->spin_ns = subtract_capped(stats->spin_ns, earlier->spin_ns);
	array_for_each(bucket, &stats->buckets) {
		const struct bucket *before = find_bucket(earlier, bucket, &at);

		bucket->count = subtract_capped(bucket->count, before ? before->count : 0);
		if (bucket->count)
			stats->buckets.items[kept++] = *bucket;
	}
	stats->buckets.count = kept;
	if (!earlier->count)
		return;
	/* A maximum that did not grow belongs to the earlier time: only a bound on it is left. */
	if (stats->max_ns <= earlier->max_ns)
		stats->max_ns =
			kept ? MIN(stats->max_ns, stats->buckets.items[kept - 1].high_ns) : 0;
	stats->max_ns = MIN(stats->max_ns, stats->total_ns);
}

void stats_add_sums(struct stats *into, const struct stats *from)
{
	if (from->negative) {
		subtract(into, from);
		return;
	}
	into->count = add_capped(into->count, from->count);
	into->total_ns = add_capped(into->total_ns, from->total_ns);
	into->spin_ns = add_capped(into->spin_ns, from->spin_ns);
	into->max_ns = MAX(into->max_ns, from->max_ns);
}

void stats_add(struct stats *into, const struct stats *from)
{
	if (from->negative) {
		subtract(into, from);
		return;
	}
	/* Two stated percentiles do not give that of the whole. */
	if (from->count) {
		into->stated_p50_ns = into->count ? 0 : from->stated_p50_ns;
		into->stated_p99_ns = into->count ? 0 : from->stated_p99_ns;
	}
	stats_add_sums(into, from);
	array_for_each(bucket, &from->buckets)
		stats_add_bucket(into, bucket->low_ns, bucket->high_ns, bucket->count);
}

struct stats stats_signed(const struct stats *stats, bool negate)
{
	struct stats view = *stats;

	view.negative ^= negate;
	return view;
}

uint64_t stats_percentile(const struct stats *stats, unsigned int percent)
{
	uint64_t counted = 0, rank;

	array_for_each(bucket, &stats->buckets)
		counted = add_capped(counted, bucket->count);
	/* Live counters are read one by one, so the histogram may lag a little behind the count. */
	if (!counted || counted < stats->count - stats->count / 8)
		return percent == 50   ? stats->stated_p50_ns
		       : percent == 99 ? stats->stated_p99_ns
				       : 0;
	rank = counted / 100 * percent + (counted % 100 * percent + 99) / 100;
	if (rank >= counted && stats->max_ns)
		return stats->max_ns;
	array_for_each(bucket, &stats->buckets) {
		uint64_t high =
			stats->max_ns ? MIN(bucket->high_ns, stats->max_ns) : bucket->high_ns;
		uint64_t low = MIN(bucket->low_ns, high);
		double position = ((double)rank - 0.5) / (double)bucket->count;

		/* Within a bucket, the times are taken to lie evenly. */
		if (rank <= bucket->count)
			return MAX(1, low + (uint64_t)((double)(high - low) *
						       MAX(0, MIN(position, 0.999))));
		rank -= bucket->count;
	}
	return 0;
}

uint64_t stats_by_power(const struct stats *stats, uint64_t counts[64])
{
	uint64_t most = 0;

	memset(counts, 0, 64 * sizeof(*counts));
	array_for_each(bucket, &stats->buckets) {
		int power = 63 - __builtin_clzll(subtract_capped(bucket->high_ns, 1) | 1);

		counts[power] = add_capped(counts[power], bucket->count);
		most = MAX(most, counts[power]);
	}
	return most;
}

void stats_free(struct stats *stats)
{
	array_free(&stats->buckets);
	*stats = (struct stats){};
}
