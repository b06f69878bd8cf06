#include "analysis/causes.h"

#include <string.h>

#include "util/clock.h"

#define CAUSES_MAX 16384
#define STACKS_MAX 16384
#define TOTALS_MAX 65536
#define PARTS_MAX 256
#define HISTORY_LIFE_NS (3 * NS_PER_S)
/* When so many more have come, those of brief waits go at once. */
#define HISTORIES_SPURT 8192
#define BRIEF_NS (20 * NS_PER_MS)

struct history_key {
	uint64_t tid, start;
};

/* The map's own copy of a key, which malloc() has aligned. NULL for a new one, if it is full. */
static const void *intern(struct map *map, const void *key, size_t size, size_t most)
{
	const struct map_entry *known = map_find(map, key, size);

	if (known || map->count >= most)
		return known ? known->key : NULL;
	map_add(map, key, size);
	return map->items[map->count - 1].key;
}

static size_t cause_size(const struct cause *cause)
{
	return offsetof(struct cause, links) + cause->count * sizeof(*cause->links);
}

static const struct cause *unknown_cause(struct cause_tally *tally)
{
	static const struct cause unknown;

	return intern(&tally->causes, &unknown, cause_size(&unknown), SIZE_MAX);
}

const struct cause *cause_intern(struct cause_tally *tally, const struct cause *cause)
{
	const struct cause *known = intern(&tally->causes, cause, cause_size(cause), CAUSES_MAX);
	struct cause vague = {};

	if (known)
		return known;
	/* Tasks and locks come and go without end, but their names are few. */
	memcpy(&vague, cause, cause_size(cause));
	for (uint32_t i = 0; i < vague.count; i++) {
		struct cause_link *link = &vague.links[i];

		link->task.pid = link->task.tid = 0;
		link->lock = link->switches = link->instance = 0;
	}
	return intern(&tally->causes, &vague, cause_size(&vague), 2 * (size_t)CAUSES_MAX)
		       ?: unknown_cause(tally);
}

const struct sampled_stack *sampled_stack_intern(struct cause_tally *tally,
						 const struct sampled_stack *stack)
{
	return intern(&tally->stacks, stack,
		      offsetof(struct sampled_stack, frames) +
			      stack->count * sizeof(*stack->frames),
		      STACKS_MAX);
}

/* NULL for a new key, if @map is full. */
static void *entry_of(struct map *map, const void *key, size_t key_size, size_t size)
{
	return map->count < TOTALS_MAX ? map_get_or_new(map, key, key_size, size)
				       : map_get(map, key, key_size);
}

void stack_sighting_add(struct cause_tally *tally, struct stack_sighting sighting)
{
	struct stack_sighting *known =
		entry_of(&tally->sightings, &sighting.key, sizeof(sighting.key), sizeof(sighting));

	if (!known)
		return;
	sighting.ns += known->ns;
	*known = sighting;
}

/* Boyer and Moore's vote: if one stack has most of the time, it is the one that is left. */
static void part_add(struct cause_part *part, struct cause_part more)
{
	part->cause = more.cause;
	part->ns += more.ns;
	part->samples += more.samples;
	if (more.stack == part->stack) {
		part->stack_ns += more.stack_ns;
	} else if (more.stack && more.stack_ns >= part->stack_ns) {
		part->stack = more.stack;
		part->stack_ns = more.stack_ns - part->stack_ns;
	} else if (more.stack) {
		part->stack_ns -= more.stack_ns;
	}
}

/* What finds no room is missing from the samples, and the recording then calls it unknown. */
static void add_to_totals(struct cause_tally *tally, uint32_t row, struct cause_part part)
{
	const uint64_t key[] = { row, (uintptr_t)part.cause };
	struct row_cause *total =
		row ? entry_of(&tally->totals, key, sizeof(key), sizeof(*total)) : NULL;

	if (!total)
		return;
	total->row = row;
	part_add(&total->part, part);
}

struct wait_history *history_find(const struct cause_tally *tally, uint32_t tid, uint64_t start)
{
	struct history_key key = { tid, start };

	return map_get(&tally->histories, &key, sizeof(key));
}

static struct wait_history *history_of(struct cause_tally *tally, uint32_t tid, uint64_t start)
{
	struct history_key key = { tid, start };
	struct wait_history *history =
		map_get_or_new(&tally->histories, &key, sizeof(key), sizeof(*history));

	history->tid = tid;
	history->start = start;
	return history;
}

struct wait_history *history_open(struct cause_tally *tally, uint32_t tid, uint64_t start)
{
	struct wait_history *history = history_of(tally, tid, start);

	if (!history->seen_ns && !history->ended)
		array_push(&tally->open, history);
	return history;
}

void history_add(struct cause_tally *tally, struct wait_history *history, struct cause_part part)
{
	struct cause_part *same;

	if (history->ended)
		add_to_totals(tally, history->row, part);
	same = array_find(each, &history->parts, each->cause == part.cause);
	if (!same && history->parts.count >= PARTS_MAX) {
		part = (struct cause_part){ unknown_cause(tally), NULL, part.ns, part.samples, 0 };
		same = array_find(each, &history->parts, each->cause == part.cause);
	}
	part_add(same ?: array_push(&history->parts, (struct cause_part){}), part);
}

struct wait_history *history_keep(struct cause_tally *tally, uint32_t tid, uint64_t start_ns)
{
	struct wait_history *history = history_of(tally, tid, start_ns);

	history->ended |= !history->seen_ns;
	history->keepers++;
	return history;
}

static bool have_one_end(const struct cause *a, const struct cause *b)
{
	return a->state == b->state && !a->count == !b->count &&
	       (!a->count || a->links[a->count - 1].task.tid == b->links[b->count - 1].task.tid);
}

const struct cause_part *history_main_part(const struct wait_history *history)
{
	const struct cause_part *best = NULL;
	uint64_t best_ns = 0;

	array_for_each(part, &history->parts) {
		uint64_t ns = 1;

		array_for_each(like, &history->parts)
			ns += have_one_end(part->cause, like->cause) ? like->ns : 0;
		if (ns > best_ns || (ns == best_ns && (!best->stack || part->ns > best->ns) &&
				     (part->stack || !best->stack))) {
			best = part;
			best_ns = ns;
		}
	}
	return best;
}

void histories_end(struct cause_tally *tally, history_test *is_open, const void *data)
{
	array_for_each(each, &tally->open) {
		struct wait_history *history = *each;

		history->ended = !is_open(history, data);
		if (history->ended)
			array_for_each(part, &history->parts)
				add_to_totals(tally, history->row, *part);
	}
	array_keep_if(each, &tally->open, !(*each)->ended);
}

static void history_free(struct wait_history *history)
{
	array_free(&history->parts);
	free(history);
}

static bool is_brief(const struct wait_history *history)
{
	uint64_t ns = 0;

	array_for_each(part, &history->parts)
		ns += part->ns;
	return ns < BRIEF_NS;
}

void histories_tidy(struct cause_tally *tally, uint64_t now)
{
	struct map before = tally->histories;
	bool due = now - tally->tidied_ns >= HISTORY_LIFE_NS;
	bool crowded = before.count > tally->tidied_count + HISTORIES_SPURT;

	if (!due && !crowded)
		return;
	tally->histories = (struct map){};
	map_for_each(entry, &before) {
		struct wait_history *history = entry->value;

		if (history->ended && !history->keepers &&
		    (history->seen_ns + HISTORY_LIFE_NS < tally->tidied_ns ||
		     (crowded && is_brief(history))))
			history_free(history);
		else
			*map_slot(&tally->histories, entry->key, entry->key_size) = history;
	}
	tally->tidied_ns = due ? now : tally->tidied_ns;
	tally->tidied_count = tally->histories.count;
	map_free(&before);
}

static void free_all_but_histories(struct cause_tally *tally)
{
	map_free_values(&tally->totals);
	map_free_values(&tally->sightings);
	map_free(&tally->causes);
	map_free(&tally->stacks);
	map_free(&tally->names);
}

static struct cause_part move_part(struct cause_tally *tally, struct cause_part part,
				   link_namer *name, void *data)
{
	struct cause cause = {};

	memcpy(&cause, part.cause, cause_size(part.cause));
	for (uint32_t i = 0; i < cause.count; i++) {
		struct cause_link *link = &cause.links[i];

		link->name = map_intern(&tally->names, name(link, data));
		link->switches = link->row = link->instance = 0;
	}
	part.cause = cause_intern(tally, &cause);
	part.stack = part.stack ? sampled_stack_intern(tally, part.stack) : NULL;
	return part;
}

void cause_tally_restart(struct cause_tally *tally, link_namer *name, void *data)
{
	struct cause_tally before = *tally;

	*tally = (struct cause_tally){ .histories = before.histories,
				       .open = before.open,
				       .tidied_ns = before.tidied_ns,
				       .tidied_count = before.tidied_count };
	map_for_each(entry, &tally->histories) {
		struct wait_history *history = entry->value;
		_array_ typeof(history->parts) parts = history->parts;

		history->parts = (typeof(parts)){};
		array_for_each(part, &parts) {
			struct cause_part moved = move_part(tally, *part, name, data);

			part_add(array_find(each, &history->parts, each->cause == moved.cause)
					 ?: array_push(&history->parts, (struct cause_part){}),
				 moved);
		}
	}
	free_all_but_histories(&before);
}

void cause_tally_free(struct cause_tally *tally)
{
	map_for_each(entry, &tally->histories)
		history_free(entry->value);
	map_free(&tally->histories);
	array_free(&tally->open);
	free_all_but_histories(tally);
}
