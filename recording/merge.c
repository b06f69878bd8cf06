#include "recording/merge.h"

#include "recording/cost.h"
#include "recording/order.h"
#include "recording/timeline.h"
#include "util/text.h"

void recording_list_free(struct recording_list *list)
{
	array_for_each(recording, list)
		recording_free(*recording);
	array_free(list);
}

/* A merged recording's origin keeps what all its parts agree on. */
static void combine_origins(struct recording *merged)
{
	struct rec_origin *all = &merged->origin;

	*all = copy_origin(merged, &merged->parts.items[0]);
	all->command.count = 0;
	all->duration_ns = 0;
	array_for_each(part, &merged->parts) {
		all->host = str_equal(all->host, part->host) ? all->host : NULL;
		all->release = str_equal(all->release, part->release) ? all->release : NULL;
		all->arch = str_equal(all->arch, part->arch) ? all->arch : NULL;
		all->build_id = str_equal(all->build_id, part->build_id) ? all->build_id : NULL;
		all->source = str_equal(all->source, part->source) ? all->source : NULL;
		all->cpus = all->cpus == part->cpus ? all->cpus : 0;
		if (!str_equal(all->tool_version, part->tool_version))
			all->tool_version = NULL;
		if (order_texts(part->started, all->started) < 0) {
			all->started = part->started;
			all->started_ms = part->started_ms;
		}
		all->duration_ns = add_capped(all->duration_ns, part->duration_ns);
	}
}

static char *filter_key(const struct rec_filter *filter)
{
	return xasprintf("%s %s", filter->name, filter->value ?: "");
}

static void combine_filters(struct recording *merged, const struct recording_list *list)
{
	_cleanup_(map_free_values) struct map counts = {};

	array_for_each(part, list) {
		array_for_each(filter, &(*part)->filters) {
			_free_ char *key = filter_key(filter);
			size_t **count = (size_t **)map_slot_string(&counts, key);

			*count = *count ?: xcalloc(1, sizeof(**count));
			if (++**count == list->count)
				recording_add_filter(merged, filter->name, filter->value);
		}
	}
	map_for_each(entry, &counts) {
		_free_ char *note = xasprintf("Some parts, not all, hold only --%s.", entry->key);

		if (*(size_t *)entry->value < list->count)
			recording_add_note(merged, REC_NOTE_PLAIN, note);
	}
}

/* What only some parts looked for must not pass for absent from the others. */
static void mark_gaps(struct recording *merged, const struct recording *part)
{
	array_for_each(type, &merged->types)
		if (part->types.count && !array_any(own, &part->types, str_equal(*own, *type)))
			recording_add_unseen_type(merged, *type);
	array_for_each(source, &merged->sources)
		if (array_any(own, &part->sources,
			      str_equal(own->type, source->type) &&
				      !str_equal(own->source, source->source)))
			source->source = NULL;
	if (merged->tasks_sampled && !part->tasks_sampled)
		recording_add_note(merged, REC_NOTE_PLAIN,
				   "Some parts, not all, have causes and other waits.");
	if (part->locks.count && !part->timeline_step_ns)
		timeline_drop(merged);
}

struct recording *recording_merge(const struct recording_list *list)
{
	struct recording *merged = recording_new();
	uint64_t shift_ns = 0;

	array_for_each(part, list) {
		if (!(*part)->parts.count)
			array_push(&merged->parts, copy_origin(merged, &(*part)->origin));
		if (part == list->items)
			merged->cost = (*part)->cost;
		else
			cost_add(&merged->cost, &(*part)->cost);
		copy_warnings(merged, *part);
	}
	if (merged->parts.count)
		combine_origins(merged);
	array_for_each(part, list) {
		copy_figures(merged, *part, shift_ns);
		shift_ns = add_capped(shift_ns, (*part)->origin.duration_ns);
	}
	array_for_each(part, list)
		mark_gaps(merged, *part);
	combine_filters(merged, list);
	recording_finish(merged);
	return merged;
}

struct recording *recording_since(const struct recording *now, const struct recording *earlier)
{
	struct recording *since = recording_new();
	_cleanup_(copy_free) struct recording_copy copy = { .into = since };
	size_t kept = 0;

	copy_header(&copy, now);
	copy_figures(since, now, 0);
	if (earlier) {
		subtract_figures(since, earlier);
		cost_subtract(&since->cost, &earlier->cost);
		timeline_skip(since, earlier->origin.duration_ns);
		array_for_each(loss, &since->losses) {
			array_for_each(before, &earlier->losses)
				if (str_equal(loss->kind, before->kind))
					loss->count = subtract_capped(loss->count, before->count);
			if (loss->count)
				since->losses.items[kept++] = *loss;
		}
		since->losses.count = kept;
	}
	recording_finish(since);
	return since;
}
