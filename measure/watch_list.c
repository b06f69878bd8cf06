#include "measure/watch_list.h"

#include "util/clock.h"

#define WATCH_NS NS_PER_S

static bool is_watched(const struct watch_list *list, uint32_t tid)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->tasks[i].tid == tid)
			return true;
	return false;
}

void watch_list_mark(const struct watch_list *list, struct look_list *looks)
{
	for_each_chain(look, looks)
		/* Glances pass over the waits that no program saw begin. */
		if ((look->start_ns || (look_is_blocked(look) && !look->holding)) &&
		    is_watched(list, look->task.tid)) look->flags |= LOOK_WATCHED;
}

static bool is_worth_watching(const struct look *first)
{
	if (!(first->flags & LOOK_WANTED) || first->flags & LOOK_FOUND_WAIT)
		return false;
	if (first->holding)
		return first->holding != HELD_UNKNOWN && chain_end(first)->holding != HELD_UNMARKED;
	return first->flags & LOOK_WAITED || look_is_blocked(first);
}

static struct watch_candidate candidate_of(const struct look *first,
					   const struct watch_candidate *before, uint64_t now)
{
	struct watch_candidate candidate = { { first->address, first->task.tid },
					     .active_ns = now,
					     .waits_for_locks =
						     first->holding || first->flags & LOOK_WAITED };
	const struct look *end = chain_end(first);

	for (const struct look *look = first; look <= end; look++)
		candidate.switches += look->switches;
	if (before && before->switches == candidate.switches && look_is_asleep(end))
		candidate.active_ns = before->active_ns;
	return candidate;
}

static void choose(struct watch_list *list, bool waits_for_locks, uint64_t since_ns)
{
	array_for_each(candidate, &list->candidates)
		if (candidate->waits_for_locks == waits_for_locks &&
		    candidate->active_ns >= since_ns && list->count < WATCHED_TASKS)
			list->tasks[list->count++] = candidate->task;
}

void watch_list_update(struct watch_list *list, const struct sample *sample)
{
	_array_ typeof(list->candidates) before = list->candidates;
	uint64_t since_ns = subtract_capped(sample->time_ns, WATCH_NS);
	size_t next = 0;

	list->candidates = (typeof(before)){};
	for_each_chain(first, &sample->pass.looks)
	{
		const struct watch_candidate *same = NULL;

		if (!is_worth_watching(first))
			continue;
		for (; next < before.count && before.items[next].task.tid <= first->task.tid;
		     next++)
			if (before.items[next].task.tid == first->task.tid)
				same = &before.items[next];
			else if (before.items[next].active_ns >= since_ns)
				array_push(&list->candidates, before.items[next]);
		array_push(&list->candidates, candidate_of(first, same, sample->time_ns));
	}
	for (; next < before.count; next++)
		if (before.items[next].active_ns >= since_ns)
			array_push(&list->candidates, before.items[next]);
	list->count = 0;
	choose(list, true, since_ns);
	choose(list, false, since_ns);
}
