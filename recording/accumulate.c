#include "recording/accumulate.h"

#include <sys/param.h>

#include "recording/cost.h"
#include "recording/merge.h"

#define LOCKS_KEPT 4096
/* In the whole recording's lists and the worst lock's. The n-th lock keeps an n-th of them. */
#define DETAILS_KEPT 8192

struct recording *recording_continue(const struct recording *earlier, const struct recording *later)
{
	struct recording *both = recording_since(later, NULL);
	size_t stuck = both->stuck.count;

	if (!earlier)
		return both;
	copy_figures(both, earlier, false);
	cost_add(&both->cost, &earlier->cost);
	both->stuck.count = stuck;
	both->origin.started = recording_text(both, earlier->origin.started);
	both->origin.duration_ns =
		add_capped(earlier->origin.duration_ns, later->origin.duration_ns);
	array_for_each(loss, &earlier->losses)
		recording_add_loss(both, *loss);
	array_for_each(note, &earlier->notes)
		recording_add_note(both, note->kind, note->text);
	recording_finish(both);
	return both;
}

/* Cuts a sorted list of rows, and adds the waits of those that go to @dropped. */
#define cut(list, kept, dropped)       \
	while ((list)->count > (kept)) \
	(dropped) += (list)->items[--(list)->count]->waits.count

void recording_trim(struct recording *recording)
{
	uint64_t dropped = 0;

	while (recording->locks.count > LOCKS_KEPT) {
		const struct rec_lock *lock = recording->locks.items[--recording->locks.count];

		stats_add(&recording->unlisted, &lock->waits);
		dropped += lock->waits.count;
	}
	for (size_t i = 0; i < recording->locks.count; i++) {
		struct rec_lock *lock = recording->locks.items[i];
		size_t kept = DETAILS_KEPT / (i + 1);

		cut(&lock->paths, kept, dropped);
		cut(&lock->instances, kept, dropped);
		cut(&lock->holders, kept, dropped);
		cut(&lock->tasks, kept, dropped);
		cut(&lock->cgroups, kept, dropped);
	}
	cut(&recording->tasks, DETAILS_KEPT, dropped);
	cut(&recording->cgroups, DETAILS_KEPT, dropped);
	recording_add_loss(
		recording,
		(struct rec_loss){ "trimmed",
				   "details of the least waits were dropped to bound memory", NULL,
				   dropped });
	recording_finish(recording);
}
