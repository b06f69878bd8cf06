/* lprobe del */
#include <string.h>

#include "cli/args.h"
#include "cli/output.h"
#include "probe/apply.h"
#include "probe/registry.h"
#include "util/interrupt.h"
#include "util/log.h"
#include "util/progress.h"

static const struct option_info del_options[] = {
	{ "all", 'a', NULL, "every probe of lprobe's" },
	{},
};

/* Somebody else's probe must be named in full, with no wildcard. */
static bool is_meant(const struct probe *probe, const char *pattern)
{
	return probe_matches(probe, pattern) &&
	       (probe->own || (strpbrk(pattern, "/:") && !is_glob(pattern)));
}

static struct error *check_pattern(const struct probe_list *probes, const char *pattern)
{
	struct suggestions near = { .typed = pattern };
	const struct probe *foreign = NULL;
	_free_ char *nearest = NULL;
	struct error *err;

	if (array_any(probe, probes, is_meant(probe, pattern)))
		return NULL;
	array_for_each(probe, probes) {
		foreign = probe_matches(probe, pattern) ? probe : foreign;
		if (probe->own)
			suggestions_offer(&near, probe->event);
	}
	nearest = suggestions_finish(&near);
	err = error_new(ERROR_NOT_FOUND, "no probe of lprobe's matches %s", pattern);
	if (foreign)
		return error_hint(err,
				  "another tool's does; to delete that, name it in full: %s/%s",
				  foreign->group, foreign->event);
	return nearest ? error_hint(err, "did you mean %s?", nearest)
		       : error_hint(err, "`lprobe list` shows them");
}

/* A set goes as a whole, even if only one of its events is named. */
static void choose(const struct args *args, const struct probe_list *probes, bool *chosen)
{
	_strings_ struct strings sets = {};

	for (size_t i = 0; i < probes->count; i++) {
		const struct probe *probe = &probes->items[i];

		chosen[i] = probe->own && args_flag(args, "all");
		array_for_each(pattern, &args->words)
			chosen[i] |= is_meant(probe, *pattern);
		if (chosen[i] && probe->set)
			strings_add_once(&sets, probe->set);
	}
	for (size_t i = 0; i < probes->count; i++)
		chosen[i] |= probes->items[i].set && strings_contain(&sets, probes->items[i].set);
}

static void print_deleted(const struct args *args, const struct strings *deleted)
{
	_json_ struct json_object *document = json_object_new_object();
	struct json_object *events = json_set_array(document, "deleted");

	array_for_each(event, deleted) {
		json_object_array_add(events, json_string(*event));
		if (!args_flag(args, "json"))
			output_line("Deleted %s", *event);
	}
	if (args_flag(args, "json"))
		output_json(document);
}

/* One event that is being read does not keep the others from going. */
static struct error *delete_chosen(const struct args *args, const struct tracefs *tracefs,
				   const struct state_dir *state_dir,
				   const struct probe_list *probes, struct strings *deleted)
{
	_free_ bool *chosen = xcalloc(probes->count, sizeof(*chosen));
	struct progress progress = { .what = "Deleting probes" };
	const struct probe *previous = NULL;
	struct error *failure = NULL;

	choose(args, probes, chosen);
	for (size_t i = 0; i < probes->count; i++)
		progress.total += chosen[i];
	array_for_each(probe, probes) {
		struct error *err;

		if (!chosen[probe - probes->items])
			continue;
		progress_step(&progress);
		if (previous && probe_same_event(probe, previous))
			continue;
		previous = probe;
		err = interrupt_check() ?: event_remove(tracefs, state_dir, probe);
		if (!err) {
			array_push(deleted, xasprintf("%s/%s", probe->group, probe->event));
			continue;
		}
		if (failure)
			output_error(failure);
		error_free(failure);
		failure = err;
		if (err->code == ERROR_INTERRUPTED)
			break;
	}
	if (!previous)
		log_note("There were no probes to delete.");
	return failure;
}

static struct error *run_del(const struct args *args)
{
	_cleanup_(tracefs_closep) struct tracefs *tracefs = NULL;
	_cleanup_(probe_list_free) struct probe_list probes = {};
	_state_dir_ struct state_dir state_dir = STATE_DIR_NONE;
	_strings_ struct strings deleted = {};
	struct error *err;

	if (args_flag(args, "all"))
		TRY(args_expect_words(args, 0, 0, "PATTERN"));
	else
		TRY(args_expect_words(args, 1, SIZE_MAX, "PATTERN, or --all,"));
	TRY(tracefs_open(&tracefs));
	error_ignore(state_dir_open(&state_dir, false));
	TRY(state_dir_lock(&state_dir));
	TRY(temp_probes_sweep_locked(tracefs, &state_dir));
	TRY(registry_list(tracefs, NULL, true, &probes));
	array_for_each(pattern, &args->words)
		TRY(check_pattern(&probes, *pattern));
	interrupt_defer(); /* an event and its saved state go together */
	err = delete_chosen(args, tracefs, &state_dir, &probes, &deleted);
	state_dir_close(&state_dir);
	interrupt_take();
	interrupt_allow();
	print_deleted(args, &deleted);
	return err;
}

COMMAND(del) = {
	.name = "del",
	.rank = 30,
	.summary = "Remove probes",
	.usage = "PATTERN... | --all",
	.description =
		"Removes lprobe's own probes, by event name or glob. Another tool's probe is\n"
		"removed only when its GROUP/EVENT is given in full.",
	.examples = "lprobe del nf_ct_resolve_clash\nlprobe del 'tcp_*'\nlprobe del --all",
	.options = { del_options },
	.run = run_del,
};
