/* Gives a plan's bundles their events, beside those that exist. */
#include <string.h>

#include "probe/plan.h"
#include "probe/temp_probes.h"

/* An event's name and who has it. */
struct slot {
	const struct probe *probes; /* those that are placed under it */
	size_t count;
	const struct bundle *bundle; /* the one that has been given it */
};

static struct slot *slot_for(struct map *slots, const char *group, const char *name)
{
	_free_ char *key = xasprintf("%s/%s", group, name);
	void **slot = map_slot_string(slots, key);

	*slot = *slot ?: xcalloc(1, sizeof(struct slot));
	return *slot;
}

static bool same_place(const struct probe *a, const struct probe *b)
{
	struct definition listed = { .location = a->location };

	if (a->kind != b->kind || a->is_return != b->is_return || !a->location || !b->location ||
	    !str_equal(a->arguments, b->arguments))
		return false;
	if (a->kind == UPROBE && a->load_id && b->load_id)
		return a->load_id == b->load_id && a->file_offset == b->file_offset;
	/* The notes have a raw address as it is; tracefs has only its hash. */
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

/* Whether the event is the bundle, placed before: with fewer copies, or from a wider SPEC. */
static bool continues(const struct slot *slot, const struct bundle *bundle)
{
	const struct probe_list *planned = &bundle->probes;

	return slot->count && slot->probes[0].own && !is_stale(slot) &&
	       (all_among(slot->probes, slot->count, planned->items, planned->count) ||
		(str_equal(slot->probes[0].spec, planned->items[0].spec) &&
		 all_among(planned->items, planned->count, slot->probes, slot->count)));
}

static bool repeats(const struct bundle *a, const struct bundle *b)
{
	return a->probes.count == b->probes.count &&
	       all_among(a->probes.items, a->probes.count, b->probes.items, b->probes.count);
}

static void give_name(struct plan *plan, struct bundle *bundle, struct slot *slot, const char *name)
{
	bool stale = is_stale(slot);

	slot->bundle = bundle;
	for (size_t i = 0; stale && i < slot->count; i++)
		array_push(&plan->replaced, probe_copy(&slot->probes[i]));
	array_for_each(probe, &bundle->probes) {
		const struct probe *placed = stale ? NULL
						   : find_same(slot->probes, slot->count, probe,
							       probe - bundle->probes.items);

		probe->group = xstrdup(bundle->group);
		probe->event = xstrdup(name);
		probe->family = bundle->overflow ? xstrdup(bundle->name) : NULL;
		if (placed) {
			probe->state = placed->state;
			probe->hits = placed->hits;
			probe->missed = placed->missed;
			probe->return_slots = placed->return_slots;
		}
	}
}

/* Whether the bundle is settled by this name: it has it now, or repeats the one that has. */
static bool try_name(struct plan *plan, struct map *slots, struct bundle *bundle, const char *name,
		     bool only_if_placed)
{
	struct slot *slot = slot_for(slots, bundle->group, name);

	if (slot->bundle && repeats(slot->bundle, bundle)) {
		probe_list_free(&bundle->probes);
		return true;
	}
	if (slot->bundle ||
	    !(continues(slot, bundle) || (!only_if_placed && (!slot->count || is_stale(slot)))))
		return false;
	give_name(plan, bundle, slot, name);
	return true;
}

static char *numbered(const struct bundle *bundle, size_t number)
{
	_free_ char *suffix = xasprintf("_%zu", number);

	return event_name_from(bundle->name, suffix);
}

/* How many unused numbers in a row end the search for a bundle that was placed before. */
#define NUMBER_GAP 8

static bool find_placed(struct plan *plan, struct map *slots, struct bundle *bundle)
{
	for (size_t number = 1, unused = 0; unused < NUMBER_GAP; number++) {
		_free_ char *name = numbered(bundle, number);
		const struct slot *slot = slot_for(slots, bundle->group, name);

		unused = slot->count || slot->bundle ? 0 : unused + 1;
		if (try_name(plan, slots, bundle, name, true))
			return true;
	}
	return false;
}

static struct error *name_is_taken(const struct bundle *bundle, const struct slot *slot)
{
	const struct probe *other = slot->bundle ? slot->bundle->probes.items : slot->probes;
	struct error *err =
		error_failed("%s/%s is already the name of another probe, %s", bundle->group,
			     bundle->name, other->spec ?: other->location);

	return error_hint(err,
			  "give this one its own with NAME=, or -f to number it; or first run: "
			  "lprobe del %s/%s",
			  bundle->group, bundle->name);
}

/* Many programs have a function of one name. */
static bool is_in_another_file(const struct slot *slot, const struct bundle *bundle)
{
	const struct probe *planned = bundle->probes.items;

	return slot->count && (slot->probes->kind == UPROBE || planned->kind == UPROBE) &&
	       slot->probes->load_id != planned->load_id;
}

static struct error *number_bundle(struct plan *plan, struct map *slots, struct bundle *bundle,
				   bool force)
{
	const struct slot *wanted = slot_for(slots, bundle->group, bundle->name);

	if (find_placed(plan, slots, bundle))
		return NULL;
	/* Two SPECs of one command may well come to one default name. */
	if (!force && !bundle->overflow &&
	    (bundle->named_by_user || !(wanted->bundle || is_in_another_file(wanted, bundle))))
		return name_is_taken(bundle, wanted);
	for (size_t number = 1;; number++) {
		_free_ char *name = numbered(bundle, number);

		if (try_name(plan, slots, bundle, name, false))
			return NULL;
	}
}

static bool is_settled(const struct bundle *bundle)
{
	return !bundle->probes.count || bundle->probes.items[0].event;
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
	array_for_each(bundle, &plan->bundles) {
		if (lease_group_pid(bundle->group))
			return error_usage(
				"the group %s is kept for a running command's own probes",
				bundle->group);
		if (!bundle->overflow)
			try_name(plan, &slots, bundle, bundle->name, false);
	}
	array_for_each(bundle, &plan->bundles)
		if (!is_settled(bundle))
			TRY(number_bundle(plan, &slots, bundle, force));
	return NULL;
}
