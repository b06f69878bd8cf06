#include "measure/release_log.h"

#include <sys/param.h>

#define LATEST_RELEASES 32

struct error *releases_open(struct releases *releases, struct aggregator *aggregator)
{
	return aggregator_map_array(aggregator, aggregator_skeleton(aggregator)->maps.release_logs,
				    (void **)&releases->logs);
}

void releases_free(struct releases *releases)
{
	for (size_t i = 0; i < RELEASE_LOGS; i++)
		free(releases->kept[i].items);
}

static void keep(struct kept_releases *kept, const struct release_log *log)
{
	for (; kept->count != __atomic_load_n(&log->count, __ATOMIC_ACQUIRE); kept->count++) {
		struct release *release;

		kept->items = kept->items ?: xcalloc(RELEASES_KEPT, sizeof(*kept->items));
		release = &kept->items[kept->count % RELEASES_KEPT];
		*release = log->releases[kept->count % RELEASE_LOG_SIZE];
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (__atomic_load_n(&log->count, __ATOMIC_RELAXED) - kept->count >=
		    RELEASE_LOG_SIZE)
			release->lock = 0;
	}
}

void releases_update(struct releases *releases)
{
	for (size_t i = 0; releases->logs && i < RELEASE_LOGS; i++)
		keep(&releases->kept[i], &releases->logs[i]);
}

bool release_has_come(const struct releases *releases, const struct hold_witness *witness)
{
	return (int32_t)(releases->kept[release_log_of(witness->lock)].count - witness->release) >
	       0;
}

const struct release *release_after(const struct releases *releases,
				    const struct hold_witness *witness)
{
	const struct kept_releases *kept = &releases->kept[release_log_of(witness->lock)];
	const struct release *release;

	if (!release_has_come(releases, witness) || kept->count - witness->release > RELEASES_KEPT)
		return NULL;
	release = &kept->items[witness->release % RELEASES_KEPT];
	return release->lock == witness->lock ? release : NULL;
}

size_t last_releasers(const struct releases *releases, uint64_t lock, uint32_t *tids, size_t room)
{
	const struct kept_releases *kept = &releases->kept[release_log_of(lock)];
	size_t count = 0;

	for (uint32_t back = 1; back <= MIN(kept->count, LATEST_RELEASES) && count < room; back++) {
		const struct release *release = &kept->items[(kept->count - back) % RELEASES_KEPT];
		size_t same = 0;

		while (same < count && tids[same] != release->by.task.tid)
			same++;
		if (release->lock == lock && same == count)
			tids[count++] = release->by.task.tid;
	}
	return count;
}
