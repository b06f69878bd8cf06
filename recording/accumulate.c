#include "recording/accumulate.h"

#include <sys/param.h>

#include "recording/cost.h"
#include "recording/index.h"
#include "recording/merge.h"

#define LOCKS_KEPT 4096
/* In the whole recording's lists and the worst lock's. The n-th lock keeps an n-th of them. */
#define DETAILS_KEPT 8192
#define DEADLOCKS_KEPT 256

struct recording *recording_continue(const struct recording *earlier, const struct recording *later)
{
	_cleanup_(copy_free) struct recording_copy copy = {};
	struct recording *both;

	if (!earlier)
		return recording_since(later, NULL);
	copy.into = both = recording_new();
	copy_header(&copy, later);
	cost_add(&both->cost, &earlier->cost);
	both->origin.started = recording_text(both, earlier->origin.started);
	both->origin.started_ms = earlier->origin.started_ms;
	both->origin.duration_ns =
		add_capped(earlier->origin.duration_ns, later->origin.duration_ns);
	copy_figures(both, earlier, 0);
	both->stuck.count = 0;
	copy_figures(both, later, earlier->origin.duration_ns);
	array_for_each(type, &earlier->unseen_types)
		recording_add_unseen_type(both, *type);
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

/* Their evidence goes to the unknown cause, so that the others do not grow in their place. */
static uint64_t cut_causes(struct recording *recording, struct rec_lock *lock, size_t kept)
{
	struct rec_blame *unknown = find_blame(recording, lock, &(struct rec_cause){});
	uint64_t dropped = 0;

	while (lock->causes.count > kept) {
		const struct rec_blame *last = lock->causes.items[--lock->causes.count];

		if (last == unknown)
			continue;
		recording_add_cause(recording, lock, &unknown->cause, last->evidence);
		dropped++;
	}
	return dropped;
}

/* Their time stays in one row of each kind, without a task or a stack. */
static uint64_t cut_other_waits(struct recording *recording)
{
	uint64_t dropped = 0;

	for (size_t i = DETAILS_KEPT; i < recording->other_waits.count; i++) {
		struct rec_other *other = recording->other_waits.items[i];
		struct rec_other rest = { .kind = other->kind, .wait_ns = other->wait_ns };

		if (find_other(recording, rest) == other)
			continue;
		other->wait_ns = 0;
		recording_add_other(recording, rest);
		dropped++;
	}
	return dropped;
}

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
		dropped += cut_causes(recording, lock, kept);
		cut(&lock->tasks, kept, dropped);
		cut(&lock->cgroups, kept, dropped);
	}
	cut(&recording->tasks, DETAILS_KEPT, dropped);
	cut(&recording->cgroups, DETAILS_KEPT, dropped);
	dropped += cut_other_waits(recording) +
		   subtract_capped(recording->deadlocks.count, DEADLOCKS_KEPT);
	recording->deadlocks.count = MIN(recording->deadlocks.count, DEADLOCKS_KEPT);
	recording_add_loss(
		recording,
		(struct rec_loss){ "trimmed",
				   "details of the least waits were dropped to bound memory", NULL,
				   dropped });
	recording_finish(recording);
}
