/* Each lock's wait time over the run, in a bounded number of steps. */
#include <sys/param.h>

#include "recording/recording.h"

#define FIRST_STEP_NS 100000000

static void double_step(struct recording *recording)
{
	array_for_each(lock, &recording->locks) {
		uint64_t *steps = (*lock)->timeline.items;
		size_t count = (*lock)->timeline.count;

		for (size_t i = 0; i < count; i += 2)
			steps[i / 2] = add_capped(steps[i], i + 1 < count ? steps[i + 1] : 0);
		(*lock)->timeline.count = (count + 1) / 2;
	}
	recording->timeline_step_ns *= 2;
}

void recording_add_to_timeline(struct recording *recording, struct rec_lock *lock, uint64_t from_ns,
			       uint64_t to_ns, uint64_t wait_ns)
{
	uint64_t last_ns = to_ns > from_ns ? to_ns - 1 : from_ns, step, given = 0;

	recording->timeline_step_ns = recording->timeline_step_ns ?: FIRST_STEP_NS;
	if (!wait_ns)
		return;
	while (MAX(last_ns, subtract_capped(recording->origin.duration_ns, 1)) /
		       recording->timeline_step_ns >=
	       REC_TIMELINE_STEPS)
		double_step(recording);
	step = recording->timeline_step_ns;
	while (lock->timeline.count <= last_ns / step)
		array_push(&lock->timeline, 0);
	for (size_t i = from_ns / step; i <= last_ns / step; i++) {
		uint64_t due = wait_ns;

		if (i < last_ns / step)
			due = (unsigned __int128)wait_ns * ((i + 1) * step - from_ns) /
			      (to_ns - from_ns);
		lock->timeline.items[i] = add_capped(lock->timeline.items[i], due - given);
		given = due;
	}
}

size_t recording_timeline_steps(const struct recording *recording)
{
	uint64_t step = recording->timeline_step_ns, duration = recording->origin.duration_ns;
	size_t steps = step && duration ? MIN((duration - 1) / step + 1, REC_TIMELINE_STEPS) : 0;

	array_for_each(lock, &recording->locks)
		steps = MAX(steps, (*lock)->timeline.count);
	return steps;
}

uint64_t rec_lock_step_ns(const struct rec_lock *lock, size_t step)
{
	return step < lock->timeline.count ? lock->timeline.items[step] : 0;
}
