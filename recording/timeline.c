#include "recording/timeline.h"

#include <sys/param.h>

#include "util/clock.h"

#define DATE_FORMAT "%Y-%m-%dT%H:%M:%S"
#define FARTHEST_NS (1LL << 61)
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

size_t timeline_steps(const struct recording *recording)
{
	uint64_t step = recording->timeline_step_ns, duration = recording->origin.duration_ns;
	size_t steps = step && duration ? MIN((duration - 1) / step + 1, REC_TIMELINE_STEPS) : 0;

	array_for_each(lock, &recording->locks)
		steps = MAX(steps, (*lock)->timeline.count);
	return steps;
}

uint64_t timeline_at(const struct rec_lock *lock, size_t step)
{
	return step < lock->timeline.count ? lock->timeline.items[step] : 0;
}

static uint64_t step_start(const struct recording *recording, size_t step)
{
	return MIN((unsigned __int128)recording->timeline_step_ns * step, UINT64_MAX);
}

uint64_t timeline_span_ns(const struct recording *recording, size_t first, size_t end)
{
	uint64_t from = step_start(recording, first), to = step_start(recording, end);
	uint64_t duration = recording->origin.duration_ns;

	return (duration > from ? MIN(to, duration) : to) - from;
}

void timeline_add(struct recording *recording, struct rec_lock *lock,
		  const struct recording *source, const struct rec_lock *from, uint64_t shift_ns)
{
	if (!source->timeline_step_ns)
		return;
	recording->timeline_step_ns = recording->timeline_step_ns ?: source->timeline_step_ns;
	while (recording->timeline_step_ns <= source->timeline_step_ns / 2)
		double_step(recording);
	for (size_t i = 0; i < from->timeline.count; i++) {
		uint64_t start = add_capped(step_start(source, i), shift_ns);

		recording_add_to_timeline(recording, lock, start,
					  add_capped(start, timeline_span_ns(source, i, i + 1)),
					  from->timeline.items[i]);
	}
}

void timeline_subtract(struct recording *recording, struct rec_lock *lock,
		       const struct recording *source, const struct rec_lock *from)
{
	for (size_t i = 0; lock->timeline.count && i < from->timeline.count; i++) {
		size_t step = step_start(source, i) / recording->timeline_step_ns;

		if (step < lock->timeline.count)
			lock->timeline.items[step] = subtract_capped(lock->timeline.items[step],
								     from->timeline.items[i]);
	}
}

static bool start_of(const struct rec_origin *origin, int64_t *unix_ms)
{
	struct tm utc = {};

	if (!origin->started || !strptime(origin->started, DATE_FORMAT, &utc))
		return false;
	*unix_ms = timegm(&utc) * 1000 + origin->started_ms;
	return true;
}

/* Without the fraction and the zone. */
static char *date_of(int64_t unix_ms)
{
	time_t seconds = unix_ms / 1000;
	char date[64];
	struct tm utc;

	if (unix_ms < 0 || !gmtime_r(&seconds, &utc) ||
	    !strftime(date, sizeof(date), DATE_FORMAT, &utc))
		return NULL;
	return xstrdup(date);
}

void timeline_set_start(struct recording *recording, int64_t unix_ms)
{
	_free_ char *date = date_of(unix_ms), *started = date ? xasprintf("%sZ", date) : NULL;

	recording->origin.started = recording_text(recording, started);
	recording->origin.started_ms = date ? unix_ms % 1000 : 0;
}

void timeline_skip(struct recording *recording, uint64_t ns)
{
	const struct recording before = { .origin.duration_ns = recording->origin.duration_ns,
					  .timeline_step_ns = recording->timeline_step_ns };
	int64_t unix_ms;

	recording->origin.duration_ns = subtract_capped(recording->origin.duration_ns, ns);
	if (start_of(&recording->origin, &unix_ms))
		timeline_set_start(recording, unix_ms + (int64_t)(ns / NS_PER_MS));
	array_for_each(worst, &recording->worst)
		worst->start_ns = timeline_shift(worst->start_ns, ns, true);
	array_for_each(lock, &recording->locks) {
		_free_ uint64_t *steps = (*lock)->timeline.items;
		size_t count = (*lock)->timeline.count;

		(*lock)->timeline = (typeof((*lock)->timeline)){};
		for (size_t i = 0; i < count; i++) {
			uint64_t from = step_start(&before, i);
			uint64_t to = add_capped(from, timeline_span_ns(&before, i, i + 1));

			recording_add_to_timeline(recording, *lock, subtract_capped(from, ns),
						  subtract_capped(to, ns), steps[i]);
		}
	}
}

void timeline_drop(struct recording *recording)
{
	array_for_each(lock, &recording->locks)
		(*lock)->timeline.count = 0;
	recording->timeline_step_ns = 0;
}

int64_t timeline_shift(int64_t time_ns, uint64_t shift_ns, bool back)
{
	__int128 moved = back ? (__int128)time_ns - shift_ns : (__int128)time_ns + shift_ns;

	return (int64_t)MAX(-FARTHEST_NS, MIN(moved, FARTHEST_NS));
}

/* In a merge the parts follow one another, and a wait belongs to the one that it began in. */
char *timeline_date(const struct recording *recording, int64_t time_ns)
{
	const struct rec_origin *origin = &recording->origin;
	_free_ char *date = NULL;
	int64_t unix_ms;

	for (size_t i = 0; i < recording->parts.count; i++) {
		origin = &recording->parts.items[i];
		if (time_ns < 0 || (uint64_t)time_ns < origin->duration_ns ||
		    i + 1 == recording->parts.count)
			break;
		time_ns -= (int64_t)origin->duration_ns;
	}
	if (!start_of(origin, &unix_ms))
		return NULL;
	unix_ms += time_ns / (int64_t)NS_PER_MS;
	date = date_of(unix_ms);
	return date ? xasprintf("%s.%03dZ", date, (int)(unix_ms % 1000)) : NULL;
}
