#include "recording/stats.h"

#include <string.h>
#include <sys/param.h>

static int compare_buckets(const void *key, const void *item)
{
	const struct bucket *a = key, *b = item;

	return compare_numbers(a->high_ns, b->high_ns) ?: compare_numbers(a->low_ns, b->low_ns);
}

/* The bucket with the bounds of @key, or NULL. *@at is where such a bucket would go. */
static struct bucket *find_bucket(const struct tally *tally, const struct bucket *key, size_t *at)
{
	*at = array_upper_bound(key, tally->buckets.items, tally->buckets.count, sizeof(*key),
				compare_buckets);
	if (*at && !compare_buckets(key, &tally->buckets.items[*at - 1]))
		return &tally->buckets.items[*at - 1];
	return NULL;
}

void tally_add_bucket(struct tally *tally, uint64_t low_ns, uint64_t high_ns, uint64_t count)
{
	struct bucket bucket = { low_ns, MAX(low_ns, high_ns), count }, *found;
	size_t at;

	if (!count)
		return;
	found = find_bucket(tally, &bucket, &at);
	if (found) {
		found->count = add_capped(found->count, count);
		return;
	}
	array_push(&tally->buckets, bucket);
	memmove(&tally->buckets.items[at + 1], &tally->buckets.items[at],
		(tally->buckets.count - 1 - at) * sizeof(bucket));
	tally->buckets.items[at] = bucket;
}

static void subtract(struct tally *tally, const struct tally *earlier)
{
	size_t kept = 0, at;

	tally->count = subtract_capped(tally->count, earlier->count);
	tally->total_ns = subtract_capped(tally->total_ns, earlier->total_ns);
	tally->spin_ns = subtract_capped(tally->spin_ns, earlier->spin_ns);
	array_for_each(bucket, &tally->buckets) {
		const struct bucket *before = find_bucket(earlier, bucket, &at);

		bucket->count = subtract_capped(bucket->count, before ? before->count : 0);
		if (bucket->count)
			tally->buckets.items[kept++] = *bucket;
	}
	tally->buckets.count = kept;
	if (!earlier->count)
		return;
	/* A maximum that did not grow belongs to the earlier time: only a bound on it is left. */
	if (tally->max_ns <= earlier->max_ns)
		tally->max_ns =
			kept ? MIN(tally->max_ns, tally->buckets.items[kept - 1].high_ns) : 0;
	tally->max_ns = MIN(tally->max_ns, tally->total_ns);
}

void tally_add_sums(struct tally *into, const struct tally *from)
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

void tally_add(struct tally *into, const struct tally *from)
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
	tally_add_sums(into, from);
	array_for_each(bucket, &from->buckets)
		tally_add_bucket(into, bucket->low_ns, bucket->high_ns, bucket->count);
}

struct tally tally_signed(const struct tally *tally, bool negate)
{
	struct tally view = *tally;

	view.negative ^= negate;
	return view;
}

uint64_t tally_percentile(const struct tally *tally, unsigned int percent)
{
	uint64_t counted = 0, rank;

	array_for_each(bucket, &tally->buckets)
		counted = add_capped(counted, bucket->count);
	/* Live counters are read one by one, so the histogram may lag a little behind the count. */
	if (!counted || counted < tally->count - tally->count / 8)
		return percent == 50   ? tally->stated_p50_ns
		       : percent == 99 ? tally->stated_p99_ns
				       : 0;
	rank = counted / 100 * percent + (counted % 100 * percent + 99) / 100;
	if (rank >= counted && tally->max_ns)
		return tally->max_ns;
	array_for_each(bucket, &tally->buckets) {
		uint64_t high =
			tally->max_ns ? MIN(bucket->high_ns, tally->max_ns) : bucket->high_ns;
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

uint64_t tally_by_power(const struct tally *tally, uint64_t counts[64])
{
	uint64_t most = 0;

	memset(counts, 0, 64 * sizeof(*counts));
	array_for_each(bucket, &tally->buckets) {
		int power = 63 - __builtin_clzll(subtract_capped(bucket->high_ns, 1) | 1);

		counts[power] = add_capped(counts[power], bucket->count);
		most = MAX(most, counts[power]);
	}
	return most;
}

void tally_free(struct tally *tally)
{
	array_free(&tally->buckets);
	*tally = (struct tally){};
}
