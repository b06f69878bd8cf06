#include "probe/plan.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "probe/describe.h"
#include "probe/fetch.h"
#include "probe/once.h"
#include "symbols/kernel/kaslr.h"

/* A return probe misses calls beyond its slots. They cost memory, so many probes get fewer each. */
#define RETURN_SLOTS_IN_ALL (1U << 20)
#define RETURN_SLOTS_MIN 256U

unsigned int return_slots_among(size_t probes)
{
	return MAX(RETURN_SLOTS_MIN, MIN(RETURN_SLOTS_IN_ALL / probes, RETURN_SLOTS_MAX));
}

void plan_free(struct plan *plan)
{
	array_for_each(event, &plan->events) {
		probe_list_free(&event->probes);
		free(event->group);
		free(event->name);
		free(event->fields);
	}
	array_for_each(skip, &plan->skipped) {
		free(skip->symbol);
		free(skip->module);
		free(skip->reason);
	}
	array_free(&plan->events);
	array_free(&plan->skipped);
	probe_list_free(&plan->replaced);
	strings_free(&plan->warnings);
	map_free_values(&plan->first_events);
	map_free(&plan->locations);
}

char *event_name_from(const char *text, const char *suffix)
{
	size_t room = EVENT_NAME_MAX - MIN(strlen(suffix), 32);
	struct text name = {};

	if (!*text || isdigit((unsigned char)*text))
		text_add(&name, "_");
	for (const char *at = text; *at; at++) {
		if (isalnum((unsigned char)*at) || *at == '_')
			text_add_bytes(&name, at, 1);
		else if (at[1] && (isalnum((unsigned char)at[1]) || at[1] == '_' || !name.length))
			text_add(&name, "_");
	}
	if (name.length > room || !name.length || strpbrk(text, "+-*%^&|~!=<>[]")) {
		/* Names that start alike, or differ only in their signs, stay distinct. */
		name.length = MIN(name.length, room - 9);
		text_printf(&name, "_%08x", (uint32_t)hash_bytes(text, strlen(text)));
	}
	text_add(&name, suffix);
	return text_take(&name);
}

void plan_begin_request(struct plan *plan)
{
	plan->requests++;
	map_free_values(&plan->first_events);
}

struct skip *plan_skip(struct plan *plan, const struct place *place, const char *reason)
{
	return array_push(&plan->skipped,
			  (struct skip){
				  .symbol = xstrdup(place->symbol->name),
				  .offset = place->site.offset - place->symbol->site.offset,
				  .module = image_kind(place->image) == IMAGE_MODULE
						    ? xstrdup(image_name(place->image))
						    : NULL,
				  .reason = xstrdup(reason),
			  });
}

/* "a=$arg1:u32 b=$arg2:x64" gives "a:u32 b:x64 ". */
static char *fields_of(const struct probe *probe)
{
	_strings_ struct strings words = {};
	struct text fields = {};

	strings_split(&words, probe->arguments ?: "", " ");
	array_for_each(word, &words)
		text_printf(&fields, "%.*s%s ", (int)strcspn(*word, "="), *word,
			    strchr(*word, ':') ?: "");
	text_add(&fields, probe->signed_fields ?: "");
	text_add(&fields, probe->text_fields ?: "");
	text_add(&fields, probe->meanings ?: "");
	return text_take(&fields);
}

/* The kernel takes any two raw addresses for the same place, and refuses the second. */
static bool must_be_alone(const struct probe *probe)
{
	return !probe->location || str_starts(probe->location, "0x");
}

/* Two calls of an inlined function can start at one instruction, but an event has a place once. */
static bool has_room_for(struct plan *plan, size_t event, const struct probe *probe)
{
	_free_ char *key = xasprintf("%zu %s", event, probe->location ?: "");

	return map_add(&plan->locations, key, strlen(key));
}

void plan_add_probe(struct plan *plan, const char *group, const char *name, bool named_by_user,
		    struct probe *probe)
{
	size_t **first = (size_t **)map_slot_string(&plan->first_events, name);
	_free_ char *fields = fields_of(probe), *valid = event_name_from(name, "");
	struct planned_event *event = NULL;

	for (size_t i = *first ? **first : SIZE_MAX; !event && i < plan->events.count; i++) {
		struct planned_event *other = &plan->events.items[i];

		if (str_equal(other->name, valid) && str_equal(other->fields, fields) &&
		    other->probes.items[0].is_return == probe->is_return && !must_be_alone(probe) &&
		    !must_be_alone(&other->probes.items[0]) && has_room_for(plan, i, probe))
			event = other;
	}
	if (!event)
		event = array_push(&plan->events, (struct planned_event){
							  .group = xstrdup(group ?: PROBE_GROUP),
							  .name = take(valid),
							  .fields = take(fields),
							  .named_by_user = named_by_user,
							  .overflow = *first,
							  .request = plan->requests,
						  });
	if (!event->probes.count)
		has_room_for(plan, plan->events.count - 1, probe);
	if (!*first)
		*first = xmemdup(&(size_t){ plan->events.count - 1 }, sizeof(size_t));
	array_push(&event->probes, probe_take(probe));
}

static struct error *check_has_return(const struct place *place)
{
	if (place->inlined)
		return error_hint(
			error_failed("%s is inlined there, so it has no return", place->function),
			"probe the line of its return statement; `lprobe lines` shows them");
	if (!place_is_call_entry(place))
		return error_failed("%s is not called, so it has no return", place->symbol->name);
	return NULL;
}

struct error *probe_for_place(struct target *target, const struct place *place, bool is_return,
			      struct probe *probe, struct reach *reach)
{
	*probe = (struct probe){ .is_return = is_return, .own = true };
	*reach = (struct reach){};
	if (place->unwanted)
		return error_failed("%s", place->unwanted);
	if (is_return)
		TRY(check_has_return(place));
	TRY(target->ops->refusal(target, place, is_return));
	probe_describe_place(probe, place);
	probe->call_entry = !is_return && place_is_call_entry(place);
	probe->return_slots = is_return ? RETURN_SLOTS_MAX : 0;
	TRY(target->ops->locate(target, place, probe, reach));
	if (reach->uncertain && !place_is_call_entry(place) && !place->in_every_duplicate)
		return error_failed(
			"functions were shuffled at boot, and this %s cannot be told from its twins",
			place->symbol->name);
	if (reach->uncertain && !place->inlined) {
		probe_set_text(&probe->file, NULL);
		probe->line = 0;
	}
	return NULL;
}

/* One SPEC while it is being planned. */
struct request {
	struct plan *plan;
	struct target *target;
	const struct spec *spec;
	struct place_list places;
	struct error *first_refusal;
	struct error **missing; /* for each argument: why the first copy that lacks it does */
	bool *available;	/* for each argument: some copy has it */
	size_t planned;
};

static void request_free(struct request *request)
{
	for (size_t i = 0; i < request->spec->arguments.count; i++)
		error_free(request->missing[i]);
	error_free(request->first_refusal);
	array_free(&request->places);
	free(request->missing);
	free(request->available);
}

/* A copy that lacks an argument is still probed, in an event without it, so that no call is lost.
 */
static struct error *add_arguments(struct request *request, const struct place *place,
				   const struct reach *reach, struct probe *probe)
{
	_cleanup_(fetcher_free) struct fetcher fetcher = {
		.target = request->target, .place = place, .reach = reach, .probe = probe
	};

	for (size_t i = 0; i < request->spec->arguments.count; i++) {
		const struct argument *argument = &request->spec->arguments.items[i];
		struct error *err = place->unreadable && argument->kind != ARGUMENT_RAW
					    ? error_failed("%s cannot be read: %s", argument->text,
							   place->unreadable)
					    : fetcher_add(&fetcher, argument);

		request->available[i] |= !err;
		if (err) {
			array_push(&fetcher.omitted,
				   xasprintf("%s: %s", argument->text, err->message));
			error_keep_first(&request->missing[i], err);
		}
	}
	if (reach->marker && !request->spec->arguments.count)
		fetcher_add_marker(&fetcher);
	array_for_each(reason, &fetcher.omitted) {
		_free_ char *text = xasprintf("probed without %s", *reason);

		plan_skip(request->plan, place, text)->partly = true;
	}
	return fetcher_finish(&fetcher);
}

static char *default_name(const struct spec *spec, const struct place *place)
{
	_free_ char *suffix = NULL;

	if (spec->has_line && !place->entry)
		suffix = xasprintf("_L%d", place->line - place->function_line);
	return event_name_from(place->function + (place->function[0] == '%'), spec->is_return && !spec->is_timed ? "__return" : suffix ?: "");
}

/* Whether each duplicate symbol that the place's function cannot be told from has a place at this
 * offset too.
 */
static bool is_in_every_duplicate(const struct place_list *places, const struct place *place)
{
	uint64_t offset = place->site.offset - place->symbol->site.offset;
	struct module *module = image_module(place->image);
	_array_ struct symbol_list duplicates = {};
	struct address address;

	if (!module ||
	    module_match_symbol(module, place->symbol, &address) != MATCH_ONE_OF_DUPLICATES)
		return false;
	module_duplicates_alike(module, place->symbol, &duplicates);
	array_for_each(duplicate, &duplicates)
		if (!array_any(other, places,
			       site_equal(other->site, site_add((*duplicate)->site, offset))))
			return false;
	return true;
}

/* A timed call is probed at its entry. In the kernel, its reader adds a return probe. */
static struct error *probe_for_spec(const struct request *request, const struct place *place,
				    struct probe *probe, struct reach *reach)
{
	const struct spec *spec = request->spec;
	struct target *target = request->target;

	if (spec->is_timed && !place->unwanted) {
		TRY(check_has_return(place));
		TRY(target->ops->refusal(target, place, target->kind == KPROBE));
	}
	return probe_for_place(target, place, spec->is_return && !spec->is_timed, probe, reach);
}

static struct error *plan_place(struct request *request, const struct place *place)
{
	const struct spec *spec = request->spec;
	_cleanup_(probe_free) struct probe probe = {};
	_free_ char *name = NULL;
	struct reach reach;
	struct error *err = probe_for_spec(request, place, &probe, &reach);

	if (err) {
		plan_skip(request->plan, place, err->message);
		error_keep_first(&request->first_refusal, err);
		return NULL;
	}
	if (reach.uncertain && spec->file && !place->in_every_duplicate)
		return error_hint(
			error_failed(
				"functions were shuffled at boot, and the %s in %s cannot be told from its twins",
				place->symbol->name, spec->file),
			"without @%s, all of them are probed", spec->file);
	TRY(add_arguments(request, place, &reach, &probe));
	probe.spec = xstrdup(spec->text);
	probe.target = xstrdup(request->target->options);
	if (probe.is_return)
		probe.return_slots = return_slots_among(request->places.count);
	name = spec->event ? xstrdup(spec->event) : default_name(spec, place);
	plan_add_probe(request->plan, spec->group, name, spec->event, &probe);
	request->planned++;
	return NULL;
}

static void warning_on_images(struct plan *plan, const struct request *request)
{
	const struct spec *spec = request->spec;
	struct image *previous = NULL;

	array_for_each(place, &request->places) {
		_free_ char *warning = NULL;

		if (place->image == previous || image_debuginfo(place->image))
			continue;
		previous = place->image;
		array_for_each(reason, image_refused_files(place->image))
			strings_add_once(&plan->warnings, *reason);
		warning =
			xasprintf("%s has no debug data here, so inlined copies were not searched.",
				  image_name(place->image));
		if (!spec->has_offset && !spec->provider)
			strings_add_once(&plan->warnings, warning);
	}
}

/* A unit whose .dwo is missing may have inlined copies that were not found. */
static void skip_missing_units(const struct request *request)
{
	const struct spec *spec = request->spec;
	_cleanup_(map_free) struct map seen = {};

	if (spec->has_offset || spec->provider || spec->is_return)
		return;
	array_for_each(place, &request->places) {
		struct debuginfo *info = image_debuginfo(place->image);
		const char *reason;
		struct place first;
		struct site site;

		if (info && map_add(&seen, &info, sizeof(struct debuginfo *)) &&
		    debuginfo_missing_unit(info, &site, &reason) &&
		    place_at(place->image, site, &first))
			plan_skip(request->plan, &first, reason);
	}
}

/*
 * A .part only continues a call, unless none of its heads can be probed: those may all be in init
 * code, or for a return probe be inlined.
 */
static struct error *plan_places(struct request *request)
{
	_cleanup_(map_free) struct map probed = {};

	array_for_each(place, &request->places) {
		size_t before = request->planned;

		place->in_every_duplicate = is_in_every_duplicate(&request->places, place);
		if (!place->continues)
			TRY(plan_place(request, place));
		if (request->planned > before)
			map_intern(&probed, place->function);
	}
	array_for_each(place, &request->places) {
		if (!place->continues)
			continue;
		if (map_find(&probed, place->function, strlen(place->function)))
			place->unwanted = "it continues a call that is counted where it starts";
		else
			array_push(&request->plan->warnings,
				   xasprintf("Only the calls of %s that get as far as %s are seen.",
					     place->function, place->symbol->name));
		TRY(plan_place(request, place));
	}
	return NULL;
}

static struct error *plan_request(struct request *request)
{
	struct plan *plan = request->plan;
	const struct spec *spec = request->spec;
	const struct lookup lookup = { spec, false, plan->limit ?: PLACE_LIMIT };

	TRY(target_find(request->target, &lookup, &request->places));
	places_hit_once(spec, &request->places, &plan->warnings);
	if (request->places.count > lookup.limit)
		return too_many_places(lookup.limit);
	plan_begin_request(plan);
	TRY(plan_places(request));
	if (!request->planned)
		return take(request->first_refusal);
	for (size_t i = 0; i < spec->arguments.count; i++)
		if (!request->available[i])
			return take(request->missing[i]);
	warning_on_images(plan, request);
	skip_missing_units(request);
	return NULL;
}

struct error *plan_add_spec(struct plan *plan, struct target *target, const struct spec *spec)
{
	_cleanup_(request_free) struct request request = {
		.plan = plan,
		.target = target,
		.spec = spec,
		.missing = xcalloc(spec->arguments.count, sizeof(struct error *)),
		.available = xcalloc(spec->arguments.count, sizeof(bool)),
	};
	struct error *err = plan_request(&request);

	return err ? error_wrap(err, "cannot probe %s", spec->text) : NULL;
}
