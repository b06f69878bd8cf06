#include "probe/registry.h"

#include <string.h>

#include "probe/describe.h"
#include "probe/temp_probes.h"
#include "probe/user_file.h"
#include "tracefs/kprobes.h"

/* The definitions of each event, under "GROUP/EVENT", in the order of their first appearance. */
struct event_table {
	struct definition_list definitions;
	struct map events; /* of struct event_places */
};

struct event_places {
	ARRAY_OF(const struct definition *);
};

static void event_table_free(struct event_table *table)
{
	map_free_arrays(&table->events);
	definitions_free(&table->definitions);
}

static struct error *event_table_read(const struct tracefs *tracefs, struct event_table *table)
{
	TRY(dynamic_list(tracefs, &table->definitions));
	array_for_each(definition, &table->definitions) {
		_free_ char *name = xasprintf("%s/%s", definition->group, definition->name);
		struct event_places *places =
			map_get_or_new_string(&table->events, name, sizeof(*places));

		array_push(places, definition);
	}
	return NULL;
}

static bool defines(const struct definition *definition, const struct probe *probe)
{
	return probe->location && definition->kind == probe->kind &&
	       definition->is_return == probe->is_return &&
	       definition_is_at(definition, probe->location);
}

static struct probe probe_from_definition(const struct definition *definition)
{
	struct probe probe = {
		.group = xstrdup(definition->group),
		.event = xstrdup(definition->name),
		.kind = definition->kind,
		.is_return = definition->is_return,
		.return_slots = strtoul(definition->line + 1, NULL, 10),
		.location = xstrdup(definition->location),
		.arguments = *definition->arguments ? xstrdup(definition->arguments) : NULL,
		.own = str_equal(definition->group, PROBE_GROUP),
	};
	const char *colon = strrchr(probe.location, ':');

	if (probe.kind == UPROBE && colon) {
		probe.binary = xstrndup(probe.location, colon - probe.location);
		probe.file_offset = strtoull(colon + 1, NULL, 16);
	}
	return probe;
}

/* The note for a definition. Both are in the order of placing, so the search starts at @from. */
static struct probe *find_note(const struct probe_list *noted, const struct definition *definition,
			       size_t from)
{
	for (size_t i = 0; i < noted->count; i++)
		if (defines(definition, &noted->items[(from + i) % noted->count]))
			return &noted->items[(from + i) % noted->count];
	return NULL;
}

static void add_event(const struct event_places *places, const struct state_dir *state_dir,
		      struct kernel *kernel, bool everyones, struct probe_list *probes)
{
	_free_ char *file = state_dir_event_file(places->items[0]->group, places->items[0]->name);
	_cleanup_(probe_list_free) struct probe_list noted = {};

	state_dir_read(state_dir, file, &noted);
	for (size_t i = 0; i < places->count; i++) {
		const struct definition *definition = places->items[i];
		struct probe *note = find_note(&noted, definition, i);
		_cleanup_(probe_free) struct probe probe =
			note ? probe_take(note) : probe_from_definition(definition);

		if (!probe.own && !everyones)
			continue;
		if (!note && kernel && probe.kind == KPROBE)
			probe_describe_location(&probe, kernel);
		/* So that a measurement finds the debug data that the probe was planned with. */
		if (kernel && probe.module_file && kernel_module(kernel, probe.module))
			module_suggest_file(kernel_module(kernel, probe.module), probe.module_file);
		probe.state = PROBE_DORMANT;
		probe.hits = definition->hits;
		probe.missed = definition->missed;
		array_push(probes, probe_take(&probe));
	}
}

struct error *registry_list(const struct tracefs *tracefs, struct kernel *kernel, bool everyones,
			    struct probe_list *probes)
{
	_cleanup_(event_table_free) struct event_table table = {};
	_state_dir_ struct state_dir state_dir = STATE_DIR_NONE;

	TRY(event_table_read(tracefs, &table));
	error_ignore(state_dir_open(&state_dir, false));
	map_for_each(entry, &table.events)
		add_event(entry->value, &state_dir, kernel, everyones, probes);
	if (kernel) {
		uprobes_describe(probes);
		registry_check_stale(kernel, probes);
	}
	return NULL;
}

struct error *registry_refresh_counts(const struct tracefs *tracefs, struct probe_list *probes)
{
	_cleanup_(event_table_free) struct event_table table = {};
	size_t next = 0;

	TRY(event_table_read(tracefs, &table));
	array_for_each(probe, probes) {
		_free_ char *name = xasprintf("%s/%s", probe->group, probe->event);
		const struct event_places *places = map_get_string(&table.events, name);

		for (size_t tries = 0; places && tries < places->count; tries++) {
			const struct definition *definition = places->items[next++ % places->count];

			if (defines(definition, probe)) {
				probe->hits = definition->hits;
				probe->missed = definition->missed;
				break;
			}
		}
	}
	return NULL;
}

/* When a module comes back, the kernel arms its probes again by name, whatever build it now is. */
static char *module_change(struct kernel *kernel, struct probe *probe)
{
	struct module *module = kernel_module(kernel, probe->module);
	_cleanup_(probe_free) struct probe now = {};

	if (!module)
		return probe->awaits_module ? NULL : xasprintf("%s is not loaded", probe->module);
	if ((!probe->load_id && !probe->awaits_module) || probe->load_id == module_load_id(module))
		return NULL;
	if (!probe->build_id || !str_equal(probe->build_id, module_build_id(module)))
		return xasprintf("%s was %sloaded as another build; add it again", probe->module,
				 probe->load_id ? "re" : "");
	if (!probe->survives_reload)
		return xasprintf("%s was reloaded; add it again", probe->module);
	now.location = xstrdup(probe->location);
	probe_describe_location(&now, kernel);
	probe->address = now.address;
	probe->load_id = module_load_id(module);
	return NULL;
}

void registry_check_stale(struct kernel *kernel, struct probe_list *probes)
{
	array_for_each(probe, probes) {
		if (probe->state != PROBE_STALE && probe->module)
			probe->stale_reason = module_change(kernel, probe);
		if (probe->stale_reason)
			probe->state = PROBE_STALE;
	}
	uprobes_check_stale(probes);
}

void registry_check_active(const struct tracefs *tracefs, struct probe_list *probes)
{
	_cleanup_(reader_list_free) struct reader_list readers = {};
	_cleanup_(map_free) struct map read = {}, armed = {}, sharing = {};
	bool enabled = false;

	temp_probes_readers(&readers);
	array_for_each(reader, &readers)
		map_intern(&read, reader->event);
	kprobes_armed(&armed);
	array_for_each(probe, probes)
		if (!map_add(&sharing, &probe->address, sizeof(probe->address)))
			*map_slot(&sharing, &probe->address, sizeof(probe->address)) = probe;
	array_for_each(probe, probes) {
		if (probe == probes->items || !probe_same_event(probe, probe - 1)) {
			_free_ char *name = xasprintf("%s/%s", probe->group, probe->event);
			_strings_ struct strings instances = {};

			tracefs_event_instances(tracefs, probe->group, probe->event, &instances);
			/* The kernel's list has only addresses, which several events may share. */
			enabled = instances.count || map_find(&read, name, strlen(name)) ||
				  temp_probes_group_pid(probe->group) ||
				  (map_find(&armed, &probe->address, sizeof(probe->address)) &&
				   !map_get(&sharing, &probe->address, sizeof(probe->address)));
		}
		if (enabled && probe->state == PROBE_DORMANT)
			probe->state = PROBE_ACTIVE;
	}
}

bool probe_matches(const struct probe *probe, const char *pattern)
{
	const char *separator = strpbrk(pattern, "/:");
	_free_ char *group = separator ? xstrndup(pattern, separator - pattern) : NULL;
	const char *name = separator ? separator + 1 : pattern;

	if (group && !glob_matches(group, probe->group))
		return false;
	return glob_matches(name, probe->event) || (probe->set && glob_matches(name, probe->set)) ||
	       (probe->family && str_equal(name, probe->family));
}
