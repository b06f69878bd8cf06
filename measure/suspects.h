/* Choosing the few tasks that are worth a closer look as the holder of a lock that names none. */
#pragma once

#include "bpf/samples.h"
#include "measure/release_log.h"
#include "util/map.h"

struct tid_list {
	ARRAY_OF(uint32_t);
};

/* Zeroed but for its first two members, it is ready. */
struct suspect_finder {
	struct aggregator *aggregator;
	const struct releases *releases;
	/* The pass. */
	const struct look *looks;
	size_t look_count;
	uint64_t now;

	struct bpf_link *iterator;
	struct map searches; /* a lock, to what the last search of all tasks found */
	uint64_t next_search_ns;
};

/* What a lock says of itself. */
struct lock_account {
	struct hold_witness witness;
	struct known_task gone;
};

/* Before loading. */
void suspect_finder_prepare(struct suspect_finder *finder);
void suspect_finder_free(struct suspect_finder *finder);
void suspect_finder_observe(struct suspect_finder *finder, uint64_t now, const struct look *looks,
			    size_t count);
/* Adds them to @tids, the likeliest first. */
struct lock_account suspects_find(struct suspect_finder *finder, const struct look *waiter,
				  struct tid_list *tids);
