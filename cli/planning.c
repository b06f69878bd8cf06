#include "cli/planning.h"

#include <inttypes.h>

#include "symbols/values/variable.h"
#include "util/log.h"

const struct option_info plan_options[] = {
	{ "max-probes", 0, "N", "how many places one SPEC may have (32768)" },
	{},
};

/* What the user would have typed, had the shell not split SPEC and ARG. */
static struct error *hint_quoting(struct error *err, const struct spec *point, const char *word)
{
	return error_hint(err, "if %s is an argument, quote it with its probe: '%s %s'", word,
			  point->text, word);
}

struct error *specs_parse(const struct strings *texts, struct spec_list *specs)
{
	array_for_each(text, texts) {
		struct spec *spec = array_push(specs, (struct spec){});
		struct error *err = (specs->timed ? spec_parse_timed : spec_parse)(*text, spec);
		struct argument argument = {};

		if (err && specs->count > 1 && !error_ignore(argument_parse(*text, &argument)))
			err = hint_quoting(err, spec - 1, *text);
		argument_free(&argument);
		TRY(err);
	}
	return NULL;
}

void specs_free(struct spec_list *specs)
{
	array_for_each(spec, specs)
		spec_free(spec);
	array_free(specs);
}

static bool is_argument_of(struct target *target, const struct spec *point, const char *word)
{
	_cleanup_(argument_free) struct argument argument = {};
	_array_ struct place_list places = {};
	struct variable variable;

	if (error_ignore(argument_parse(word, &argument)))
		return false;
	if (!argument.variable)
		return true;
	error_ignore(
		target->ops->find(target, &(struct lookup){ point, false, PLACE_LIMIT }, &places));
	return array_any(place, &places,
			 !error_ignore(variable_find(place, argument.variable, &variable)));
}

struct error *plan_spec(struct plan *plan, const struct args *args, struct target *target,
			const struct spec_list *specs, const struct spec *spec)
{
	uint64_t limit = 0;
	struct error *err;

	TRY(args_number(args, "max-probes", &limit));
	plan->limit = limit;
	err = plan_add_spec(plan, target, spec);
	if (!err || spec == specs->items || !is_argument_of(target, spec - 1, spec->text))
		return err;
	free(take(err->hint));
	return hint_quoting(err, spec - 1, spec->text);
}

struct error *plan_specs(struct plan *plan, const struct args *args, struct target *target,
			 const struct spec_list *specs)
{
	array_for_each(spec, specs)
		TRY(plan_spec(plan, args, target, specs, spec));
	return NULL;
}

static char *place_text(const char *file, const char *symbol, uint64_t offset)
{
	return xasprintf("%s%s%s+%" PRIu64, file ?: "", file ? ":" : "", symbol, offset);
}

char *probe_place_text(const struct probe *probe)
{
	if (!probe->symbol)
		return xstrdup(probe->kind == UPROBE ? probe->location : "place unknown");
	return place_text(probe->binary ? path_base(probe->binary) : probe->module, probe->symbol,
			  probe->offset);
}

char *probe_source_text(const struct probe *probe)
{
	return probe->file ? xasprintf("%s:%d", path_base(probe->file), probe->line) : NULL;
}

void plan_print_notes(const struct plan *plan, bool with_skipped)
{
	_strings_ struct strings awaited = {};

	array_for_each(skip, &plan->skipped) {
		_free_ char *place = place_text(skip->module, skip->symbol, skip->offset);

		if (with_skipped)
			log_note("%s %s: %s", skip->partly ? "Note:" : "Skipped", place,
				 skip->reason);
	}
	array_for_each(warning, &plan->warnings)
		log_text(LOG_NOTE, *warning);
	array_for_each(event, &plan->events) {
		array_for_each(probe, &event->probes) {
			if (probe->awaits_module && !strings_contain(&awaited, probe->module)) {
				strings_add(&awaited, probe->module);
				log_note("%s is not loaded: its probes wait for it.",
					 probe->module);
			}
		}
	}
}

struct json_object *plan_to_json(const struct plan *plan)
{
	struct json_object *document = json_object_new_object();
	struct json_object *probes = json_set_array(document, "probes");
	struct json_object *skipped = json_set_array(document, "skipped");
	struct json_object *unread = json_set_array(document, "unreadable");

	array_for_each(event, &plan->events)
		array_for_each(probe, &event->probes)
			json_object_array_add(probes, probe_to_json(probe));
	array_for_each(skip, &plan->skipped) {
		struct json_object *entry = json_push_object(skip->partly ? unread : skipped);

		json_set_string(entry, "symbol", skip->symbol);
		json_set_string(entry, "reason", skip->reason);
		json_set_number(entry, "offset", skip->offset);
		json_set_string(entry, "module", skip->module);
	}
	return document;
}
