/* Names a plan's events, beside those that exist. */

#include "probe/plan.h"
#include "probe/temp_probes.h"

/* An event's name and who has it. */
struct slot {
	const struct probe *probes; /* those that are placed under it */
	size_t count;
	const struct planned_event *event; /* the one that has been given it */
};

static struct slot *slot_for(struct map *slots, const char *group, const char *name)
{
	_free_ char *key = xasprintf("%s/%s", group, name);

	return map_get_or_new_string(slots, key, sizeof(struct slot));
}

static bool same_place(const struct probe *a, const struct probe *b)
{
	struct definition listed = { .location = a->location };

	if (a->kind != b->kind || a->is_return != b->is_return || !a->location || !b->location ||
	    !str_equal(a->arguments, b->arguments))
		return false;
	if (a->kind == UPROBE && a->load_id && b->load_id)
		return a->load_id == b->load_id && a->file_offset == b->file_offset;
	/* The saved state has a raw address as it is; tracefs has only its hash. */
	if (str_starts(a->location, "0x"))
		return str_equal(a->location, b->location);
	return definition_is_at(&listed, b->location);
}

/* Both lists are usually in one order, so the search starts where @probe is in its own. */
static const struct probe *find_same(const struct probe *probes, size_t count,
				     const struct probe *probe, size_t from)
{
	for (size_t i = 0; i < count; i++)
		if (same_place(&probes[(from + i) % count], probe))
			return &probes[(from + i) % count];
	return NULL;
}

static bool all_among(const struct probe *some, size_t count, const struct probe *all,
		      size_t all_count)
{
	for (size_t i = 0; i < count; i++)
		if (!find_same(all, all_count, &some[i], i))
			return false;
	return true;
}

static bool is_stale(const struct slot *slot)
{
	bool stale = false;

	for (size_t i = 0; i < slot->count; i++) {
		if (!slot->probes[i].own)
			return false;
		stale |= slot->probes[i].state == PROBE_STALE;
	}
	return stale;
}

/* Whether the slot holds @event, placed before: with fewer copies, or from a wider SPEC. */
static bool continues(const struct slot *slot, const struct planned_event *event)
{
	const struct probe_list *planned = &event->probes;

	return slot->count && slot->probes[0].own && !is_stale(slot) &&
	       (all_among(slot->probes, slot->count, planned->items, planned->count) ||
		(str_equal(slot->probes[0].spec, planned->items[0].spec) &&
		 all_among(planned->items, planned->count, slot->probes, slot->count)));
}

static bool repeats(const struct planned_event *a, const struct planned_event *b)
{
	return a->probes.count == b->probes.count &&
	       all_among(a->probes.items, a->probes.count, b->probes.items, b->probes.count);
}

static void give_name(struct plan *plan, struct planned_event *event, struct slot *slot,
		      const char *name)
{
	bool stale = is_stale(slot);

	slot->event = event;
	for (size_t i = 0; stale && i < slot->count; i++)
		array_push(&plan->replaced, probe_copy(&slot->probes[i]));
	array_for_each(probe, &event->probes) {
		const struct probe *placed = stale ? NULL
						   : find_same(slot->probes, slot->count, probe,
							       probe - event->probes.items);

		probe->group = xstrdup(event->group);
		probe->event = xstrdup(name);
		probe->family = event->overflow ? xstrdup(event->name) : NULL;
		if (placed) {
			probe->state = placed->state;
			probe->hits = placed->hits;
			probe->missed = placed->missed;
			probe->return_slots = placed->return_slots;
		}
	}
}

/* Whether @event is settled by this name: it has it now, or repeats the one that has. */
static bool try_name(struct plan *plan, struct map *slots, struct planned_event *event,
		     const char *name, bool only_if_placed)
{
	struct slot *slot = slot_for(slots, event->group, name);

	if (slot->event && repeats(slot->event, event)) {
		probe_list_free(&event->probes);
		return true;
	}
	if (slot->event ||
	    !(continues(slot, event) || (!only_if_placed && (!slot->count || is_stale(slot)))))
		return false;
	give_name(plan, event, slot, name);
	return true;
}

static char *numbered(const struct planned_event *event, size_t number)
{
	_free_ char *suffix = xasprintf("_%zu", number);

	return event_name_from(event->name, suffix);
}

/* How many unused numbers in a row end the search for an event that was placed before. */
#define NUMBER_GAP 8

static bool find_placed(struct plan *plan, struct map *slots, struct planned_event *event)
{
	for (size_t number = 1, unused = 0; unused < NUMBER_GAP; number++) {
		_free_ char *name = numbered(event, number);
		const struct slot *slot = slot_for(slots, event->group, name);

		unused = slot->count || slot->event ? 0 : unused + 1;
		if (try_name(plan, slots, event, name, true))
			return true;
	}
	return false;
}

static struct error *name_is_taken(const struct planned_event *event, const struct slot *slot)
{
	const struct probe *other = slot->event ? slot->event->probes.items : slot->probes;
	struct error *err = error_failed("%s/%s is already the name of another probe, %s",
					 event->group, event->name, other->spec ?: other->location);

	return error_hint(err,
			  "give this one its own with NAME=, or -f to number it; or first run: "
			  "lprobe del %s/%s",
			  event->group, event->name);
}

/* Many programs have a function of one name. */
static bool is_in_another_file(const struct slot *slot, const struct planned_event *event)
{
	const struct probe *planned = event->probes.items;

	return slot->count && (slot->probes->kind == UPROBE || planned->kind == UPROBE) &&
	       slot->probes->load_id != planned->load_id;
}

static struct error *number_event(struct plan *plan, struct map *slots, struct planned_event *event,
				  bool force)
{
	const struct slot *wanted = slot_for(slots, event->group, event->name);

	if (find_placed(plan, slots, event))
		return NULL;
	/* Two SPECs of one command may well come to one default name. */
	if (!force && !event->overflow &&
	    (event->named_by_user || !(wanted->event || is_in_another_file(wanted, event))))
		return name_is_taken(event, wanted);
	for (size_t number = 1;; number++) {
		_free_ char *name = numbered(event, number);

		if (try_name(plan, slots, event, name, false))
			return NULL;
	}
}

static bool is_settled(const struct planned_event *event)
{
	return !event->probes.count || event->probes.items[0].event;
}

struct error *plan_name_events(struct plan *plan, const struct probe_list *existing, bool force)
{
	_cleanup_(map_free_values) struct map slots = {};

	array_for_each(probe, existing) {
		struct slot *slot = slot_for(&slots, probe->group, probe->event);

		slot->probes = slot->probes ?: probe;
		slot->count++;
	}
	/* Plain names first, so that foo's second event never takes the name of a function foo_1.
	 */
	array_for_each(event, &plan->events) {
		if (temp_probes_group_pid(event->group))
			return error_usage(
				"the group %s is kept for a running command's own probes",
				event->group);
		if (!event->overflow)
			try_name(plan, &slots, event, event->name, false);
	}
	array_for_each(event, &plan->events)
		if (!is_settled(event))
			TRY(number_event(plan, &slots, event, force));
	return NULL;
}
