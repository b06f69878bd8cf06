/* lprobe vars */
#include <inttypes.h>

#include "cli/output.h"
#include "cli/target.h"
#include "probe/fetch.h"
#include "probe/plan.h"
#include "symbols/values/variable.h"

static const struct option_info vars_options[] = {
	{ "all", 'a', NULL, "also those that cannot be read there, with the reason" },
	{ "globals", 'g', NULL, "also the global and static variables of its source file" },
	{},
};

/* One place, while its variables are listed. */
struct listing {
	const struct args *args;
	struct target *target;
	const struct place *place;
	struct probe probe;
	struct reach reach;
	struct json_object *entries; /* NULL for text */
	size_t shown;
};

static struct error *check_readable(struct listing *listing, const struct variable *variable)
{
	_cleanup_(fetcher_free) struct fetcher fetcher = { .target = listing->target,
							   .place = listing->place,
							   .reach = &listing->reach,
							   .probe = &listing->probe };

	return fetcher_check(&fetcher, variable);
}

static void show(struct listing *listing, const char *name, struct type type, bool parameter,
		 struct error *err)
{
	_free_ char *reason = err ? error_into_message(err) : NULL, *described = type_format(type);
	struct json_object *entry;

	if (reason && !args_flag(listing->args, "all"))
		return;
	listing->shown++;
	if (!listing->entries) {
		output_line("  %-30s %s%s%s", described, name, reason ? "  cannot be read: " : "",
			    reason ?: "");
		return;
	}
	entry = json_push_object(listing->entries);
	json_set_string(entry, "name", name);
	json_set_string(entry, "type", described);
	json_set_bool(entry, "parameter", parameter);
	json_set_bool(entry, "readable", !reason);
	json_set_string(entry, "reason", reason);
}

static void show_heading(struct listing *listing, struct json_object *places)
{
	const struct place *place = listing->place;
	uint64_t offset = place->site.offset - place->symbol->site.offset;
	struct json_object *entry = places ? json_push_object(places) : NULL;

	if (!entry) {
		_free_ char *source =
			place->file ? xasprintf("  %s:%d", place->file, place->line) : NULL;

		output_line("%s+%" PRIu64 "%s%s", place->symbol->name, offset, source ?: "",
			    place->inlined ? "  inlined" : "");
		return;
	}
	json_set_string(entry, "function", place->function);
	json_set_string(entry, "symbol", place->symbol->name);
	json_set_number(entry, "offset", offset);
	json_set_bool(entry, "inlined", place->inlined);
	json_set_string(entry, "file", place->file);
	json_set_number_if(entry, "line", place->line, place->line);
	listing->entries = json_set_array(entry, "variables");
}

static struct error *show_place(struct listing *listing, bool is_return, struct json_object *places)
{
	_array_ struct variable_list variables = {};
	struct type result;

	TRY(probe_for_place(listing->target, listing->place, is_return, &listing->probe,
			    &listing->reach));
	TRY(variables_at(listing->place, &variables));
	if (args_flag(listing->args, "globals"))
		variables_global(listing->place, &variables);
	show_heading(listing, places);
	if (is_return && place_result_type(listing->place, &result) &&
	    type_kind(type_strip(result)) != TYPE_VOID)
		show(listing, "$retval", result, false, check_readable(listing, NULL));
	array_for_each(variable, &variables)
		show(listing, variable->name, variable->type, variable->parameter,
		     check_readable(listing, variable));
	if (!listing->shown && !places)
		output_line("  no variable can be read here");
	return NULL;
}

static struct error *show_places(const struct args *args, struct target *target,
				 const struct spec *spec)
{
	_json_ struct json_object *document = json_object_new_object();
	struct json_object *entries =
		args_flag(args, "json") ? json_set_array(document, "places") : NULL;
	_cleanup_(error_freep) struct error *failure = NULL;
	_array_ struct place_list places = {};
	bool any = false;

	TRY(target_find(target, &(struct lookup){ spec, false, PLACE_LIMIT }, &places));
	array_for_each(place, &places) {
		struct listing listing = { .args = args, .target = target, .place = place };

		error_free(failure);
		failure = show_place(&listing, spec->is_return, entries);
		any |= !failure;
		probe_free(&listing.probe);
	}
	if (any && entries)
		output_json(document);
	return any ? NULL : take(failure);
}

static struct error *run_vars(const struct args *args)
{
	_cleanup_(target_freep) struct target *target = NULL;
	_spec_ struct spec spec = {};
	struct error *err;

	TRY(args_expect_words(args, 1, 1, "POINT"));
	TRY(spec_parse(args->words.items[0], &spec));
	TRY(target_from_args(args, NEED_FILE, &target));
	err = show_places(args, target, &spec);
	return err ? error_wrap(err, "cannot show the variables at %s", spec.text) : NULL;
}

COMMAND(vars) = {
	.name = "vars",
	.rank = 60,
	.summary = "Show the variables that a probe can read",
	.usage = "[OPTION...] POINT",
	.description =
		"Lists the variables that can be read at each place of POINT, which is a SPEC\n"
		"without arguments. With no debug data, BTF gives a function's parameters.",
	.examples = "lprobe vars vfs_read\nlprobe vars --all fs/read_write.c:573",
	.options = { vars_options, target_options, search_options },
	.run = run_vars,
};
