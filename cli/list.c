/* lprobe list */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "cli/output.h"
#include "cli/planning.h"
#include "cli/spec_file.h"
#include "cli/target.h"
#include "probe/registry.h"
#include "probe/temp_probes.h"
#include "tracefs/settings.h"
#include "util/log.h"

static const struct option_info list_options[] = {
	{ "all", 'a', NULL, "other tools' probes too" },
	{ "specs", 0, NULL, "print the SPECs, as `add --from` reads them" },
	{},
};

/* A row of the table: an event, or a set of events. */
struct row {
	const struct probe *first;
	const struct probe *stale;
	enum probe_state state;
	uint64_t hits, missed;
	size_t places;
};

static char *row_name(const struct probe *probe, bool with_group)
{
	const char *name = probe->set ?: probe->event;

	return with_group || !str_equal(probe->group, PROBE_GROUP)
		       ? xasprintf("%s/%s", probe->group, name)
		       : xstrdup(name);
}

static char *where(const struct row *row)
{
	const struct probe *probe = row->first;
	_free_ char *source = probe_source_text(probe), *place = probe_place_text(probe);
	bool named_alike = probe->function && str_starts(probe->event, probe->function);
	struct text text = {};

	if (row->stale)
		return xstrdup(row->stale->stale_reason);
	if (source && !named_alike && probe->function)
		text_printf(&text, "%s, ", probe->function);
	text_add(&text, source ?: place);
	if (probe->is_return && !str_ends(probe->event, "__return"))
		text_add(&text, ", on return");
	if (row->places > 1)
		text_printf(&text, " (%zu places)", row->places);
	return text_take(&text);
}

static void print_table(const struct probe_list *probes, bool with_groups)
{
	_cleanup_(map_free_values) struct map rows = {};
	int width = strlen("EVENT");

	array_for_each(probe, probes) {
		_free_ char *name = row_name(probe, with_groups);
		struct row **slot = (struct row **)map_slot_string(&rows, name), *row;

		row = *slot = *slot ?: xmemdup(&(struct row){ .first = probe }, sizeof(*row));
		row->state = MAX(row->state, probe->state);
		row->stale = probe->stale_reason ? probe : row->stale;
		row->hits += probe->hits;
		row->missed += probe->missed;
		row->places++;
		width = MAX(width, (int)strlen(name));
	}
	output_line("%-*s  %-7s %7s %6s  WHERE", width, "EVENT", "STATE", "HITS", "MISSED");
	map_for_each(entry, &rows) {
		const struct row *row = entry->value;
		_free_ char *place = where(row);

		output_line("%-*s  %-7s %7" PRIu64 " %6" PRIu64 "  %s", width, entry->key,
			    probe_state_name(row->state), row->hits, row->missed, place);
	}
}

static void print_specs(const struct probe_list *probes)
{
	_cleanup_(map_free) struct map printed = {};

	array_for_each(probe, probes) {
		_free_ char *line = spec_file_line(probe);

		if (!line)
			line = xasprintf("# no SPEC is known for %s/%s", probe->group,
					 probe->event);
		if (map_add(&printed, line, strlen(line)))
			output_line("%s", line);
	}
}

static void print_json(const struct probe_list *probes)
{
	_json_ struct json_object *document = json_object_new_object();
	struct json_object *entries = json_set_array(document, "probes");

	array_for_each(probe, probes)
		json_object_array_add(entries, probe_to_json(probe));
	json_set_array(document, "skipped");
	output_json(document);
}

static void warn_if_switched_off(const struct probe_list *probes)
{
	bool has_kprobe = array_any(probe, probes, probe->kind == KPROBE);
	_cleanup_(error_freep) struct error *err = has_kprobe ? switches_check() : NULL;

	if (err)
		log_warning("%s", err->message);
}

static struct error *run_list(const struct args *args)
{
	const char *pattern = args->words.count ? args->words.items[0] : NULL;
	struct search_paths paths = search_paths_from_args(args);
	_cleanup_(kernel_freep) struct kernel *kernel = kernel_new(&paths);
	_cleanup_(tracefs_closep) struct tracefs *tracefs = NULL;
	_cleanup_(probe_list_free) struct probe_list all = {}, shown = {};

	TRY(args_expect_words(args, 0, 1, "PATTERN"));
	TRY(tracefs_open(&tracefs));
	TRY(temp_probes_sweep(tracefs));
	TRY(registry_list(tracefs, kernel, args_flag(args, "all"), &all));
	registry_check_active(tracefs, &all);
	array_for_each(probe, &all)
		if (!pattern || probe_matches(probe, pattern))
			array_push(&shown, probe_take(probe));
	warn_if_switched_off(&shown);
	if (args_flag(args, "json"))
		print_json(&shown);
	else if (args_flag(args, "specs"))
		print_specs(&shown);
	else if (shown.count)
		print_table(&shown, args_flag(args, "all"));
	else if (pattern)
		log_note("No probe matches %s.", pattern);
	else
		log_note("No probes. Place one with `lprobe add FUNCTION`.");
	return NULL;
}

COMMAND(list) = {
	.name = "list",
	.rank = 20,
	.summary = "Show the placed probes, with their hits",
	.usage = "[OPTION...] [PATTERN]",
	.description =
		"Lists lprobe's probes. A dormant probe is placed but not being read, an active\n"
		"one is being read, and a stale one's code is gone or has changed.",
	.examples = "lprobe list\nlprobe list --all 'probe/*'\nlprobe list --specs >probes.txt",
	.options = { list_options, search_options },
	.run = run_list,
};
