#include "recording/blame.h"

#include <sys/param.h>

#include "recording/index.h"

static uint64_t scaled(uint64_t value, uint64_t numerator, uint64_t denominator)
{
	return denominator ? (unsigned __int128)value * numerator / denominator : 0;
}

static uint64_t square_root(uint64_t number)
{
	uint64_t root = 0;

	for (uint64_t bit = 1ULL << 31; bit; bit >>= 1)
		if ((root + bit) * (root + bit) <= number)
			root += bit;
	return root;
}

/*
 * How much of @wait_ns the samples speak for. By chance alone, n of them may fall short of the true
 * time by two parts in the root of n; a wider gap is waiting that they could not see. And after n
 * samples, the chance that the next would show something new is one in n + 1.
 */
static uint64_t covered_by(const struct rec_evidence *all, uint64_t wait_ns)
{
	uint64_t samples = MAX(all->samples, 1);
	uint64_t slack = all->sampled_ns / square_root(samples);
	uint64_t covered = MIN(wait_ns, add_capped(all->sampled_ns, add_capped(slack, slack)));

	return covered - covered / add_capped(samples, 1);
}

void divide_blame(struct recording *recording, struct rec_lock *lock)
{
	uint64_t rest = lock->waits.total_ns, timed_ns, sampled_ns;
	struct rec_evidence all = {};
	struct rec_blame *unknown = find_blame(recording, lock, &(struct rec_cause){});

	/* An earlier finish dropped it from the list, if nothing was left for it. */
	if (!array_any(blame, &lock->causes, *blame == unknown))
		array_push(&lock->causes, unknown);
	array_for_each(blame, &lock->causes) {
		all.timed_ns = add_capped(all.timed_ns, (*blame)->evidence.timed_ns);
		all.sampled_ns = add_capped(all.sampled_ns, (*blame)->evidence.sampled_ns);
		all.samples = add_capped(all.samples, (*blame)->evidence.samples);
	}
	timed_ns = MIN(all.timed_ns, rest);
	sampled_ns = covered_by(&all, rest - timed_ns);
	array_for_each(blame, &lock->causes) {
		const struct rec_evidence *own = &(*blame)->evidence;

		(*blame)->wait_ns =
			MIN(rest, scaled(own->timed_ns, timed_ns, all.timed_ns) +
					  scaled(own->sampled_ns, sampled_ns, all.sampled_ns));
		rest -= (*blame)->wait_ns;
	}
	unknown->wait_ns += rest;
}
