#include "util/progress.h"

#include "util/clock.h"
#include "util/log.h"

#define INTERVAL_NS (3 * NS_PER_S)

void progress_step(struct progress *progress)
{
	uint64_t now = clock_now_ns();

	if (now >= progress->due_ns) {
		if (progress->done)
			log_note("%s: %zu of %zu.", progress->what, progress->done,
				 progress->total);
		progress->due_ns = now + INTERVAL_NS;
	}
	progress->done++;
}
