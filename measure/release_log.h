/* The releases that looks at a lock have asked to be told of. bpf/programs/witnesses.h logs them.
 */
#pragma once

#include "bpf/aggregator.h"
#include "bpf/holders.h"

#define RELEASES_KEPT 256

/* Zeroed, it is ready for releases_open(). */
struct releases {
	const struct release_log *logs;
	struct kept_releases {
		uint32_t count;
		struct release *items; /* RELEASES_KEPT of them, once it has any */
	} kept[RELEASE_LOGS];
};

/* After loading. */
struct error *releases_open(struct releases *releases, struct aggregator *aggregator);
void releases_free(struct releases *releases);
/* Call it often: a log has room for few. */
void releases_update(struct releases *releases);

/* Whether the release that @witness awaits has come. */
bool release_has_come(const struct releases *releases, const struct hold_witness *witness);
/* That release; NULL also if it was lost. */
const struct release *release_after(const struct releases *releases,
				    const struct hold_witness *witness);
/* The tids of the latest distinct tasks that released @lock, the last first. Returns how many. */
size_t last_releasers(const struct releases *releases, uint64_t lock, uint32_t *tids, size_t room);
