#include "measure/wait_plan.h"

#include <inttypes.h>
#include <string.h>

#include "bpf/fetch_compile.h"
#include "probe/plan.h"
#include "probe/user_exits.h"
#include "probe/user_target.h"
#include "tracefs/record.h"

/* A line or a glob can mean very many, and each is a descriptor that is slow to close. */
#define WAIT_PLACE_LIMIT 256

static const char *const value_names[VALUE_COUNT] = { "key", "mode", "object",
						      "key" LENGTH_SUFFIX };

struct planner {
	struct wait_plan *plan;
	struct target *target;
	struct kernel *kernel;
	const struct declared_wait *wait;
};

static void name_arguments(struct spec *spec)
{
	for (size_t i = 0; i < spec->arguments.count && i < VALUE_LENGTH; i++)
		probe_set_text(&spec->arguments.items[i].name, value_names[i]);
}

void declared_wait_prepare(struct declared_wait *wait)
{
	name_arguments(&wait->spec.begin);
}

static void drop_probes(struct wait_plan *plan, size_t kept)
{
	while (plan->count > kept)
		probe_free(&plan->items[--plan->count].probe);
}

void wait_plan_free(struct wait_plan *plan)
{
	drop_probes(plan, 0);
	free(plan->items);
	strings_free(&plan->warnings);
}

static struct binary *binary_of(const struct planner *planner, const struct probe *probe)
{
	if (probe->kind != UPROBE)
		return NULL;
	return array_find(binary, &((struct user_target *)planner->target)->binaries,
			  str_equal(binary->file.path, probe->binary) &&
				  str_equal(binary->fingerprint, probe->probed_file.fingerprint));
}

static bool is_same_place(const struct wait_probe *a, const struct wait_probe *b)
{
	if (a->file)
		return a->file == b->file && a->probe.file_offset == b->probe.file_offset;
	return a->probe.is_return == b->probe.is_return &&
	       str_equal(a->probe.location, b->probe.location);
}

/* One instruction gets one probe for a wait, so that what it means happens in order. */
static struct wait_probe *add_probe(const struct planner *planner, const struct probe *place,
				    uint64_t file_offset, enum declared_action action)
{
	const struct runtime_wait *row = planner->wait->row;
	struct binary *binary = binary_of(planner, place);
	const char *semaphore =
		binary && str_ends(place->location, ")") ? strrchr(place->location, '(') + 1 : "0";
	struct wait_probe made = { *place, binary ? &binary->file : NULL,
				   .semaphore = strtoull(semaphore, NULL, 0) },
			  *probe;

	made.probe.file_offset = file_offset;
	probe = array_find(other, planner->plan,
			   is_same_place(other, &made) &&
				   (other->site.wait == planner->wait->id ||
				    other->site.actions & action & DECLARED_RELEASES));
	if (!probe) {
		made.probe = probe_copy(&made.probe);
		made.site = (struct declared_site){
			.wait = planner->wait->id,
			.traits = (binary ? DECLARED_IN_PROGRAM : 0) |
				  (binary && program_is_go_at(binary->image, file_offset)
					   ? DECLARED_IN_GO
					   : 0) |
				  (row && row->key_names ? DECLARED_KEY_IS_NAME : 0) |
				  (planner->wait->spec.ends.count ? 0 : DECLARED_IS_CALL),
			.type = row ? row->type : WAIT_DECLARED,
			.object_keys = row ? row->object_keys : 0,
		};
		probe = array_push(planner->plan, made);
	}
	probe->site.actions |= action;
	return probe;
}

/* What follows @name and @sign in one of the words of @list. The caller frees it. */
static char *listed_value(const char *list, const char *name, char sign)
{
	_strings_ struct strings words = {};

	strings_split(&words, list ?: "", " ");
	array_for_each(word, &words)
		if (str_starts(*word, name) && (*word)[strlen(name)] == sign)
			return xstrdup(*word + strlen(name) + 1);
	return NULL;
}

/* An array of char is a text, which ends with the array. A bit field may have a sign. */
static struct error *settle_key(const struct probe *place, struct declared_site *site)
{
	_free_ char *length = listed_value(place->text_fields, "key", ':');
	_free_ char *signed_bits = listed_value(place->signed_fields, "key", ':');
	struct fetch *key = &site->fetches[VALUE_KEY];

	key->is_signed |= !!signed_bits;
	if (key->length && !length)
		return error_failed("a KEY is a number or a string, and no array");
	key->is_text |= !!length;
	if (length && !(site->values & 1 << VALUE_LENGTH)) {
		site->values |= 1 << VALUE_LENGTH;
		site->fetches[VALUE_LENGTH] =
			(struct fetch){ strtoull(length, NULL, 10), .base = FETCH_CONSTANT,
					.size = 8, .width = 64 };
	}
	return NULL;
}

static struct error *add_values(const struct planner *planner, const struct probe *place,
				struct declared_site *site)
{
	const struct fetch_setting setting = { planner->kernel,
					       .in_program = place->kind == UPROBE };

	for (enum declared_value value = 0; value < VALUE_COUNT; value++) {
		_free_ char *fetch = listed_value(place->arguments, value_names[value], '=');

		if (!fetch)
			continue;
		TRY(fetch_compile(fetch, &setting, &site->fetches[value]));
		site->values |= 1 << value;
	}
	return settle_key(place, site);
}

/* @returned is what a return instruction does; the rest only a call's own entry needs. */
static struct error *add_exits(const struct planner *planner, const struct probe *entry,
			       enum declared_action returned, bool *sites_probed)
{
	const enum declared_action actions[] = {
		[EXIT_RETURN] = returned,
		[EXIT_JUMP] = 0,
		[EXIT_ESCAPE] = DECLARED_ESCAPES,
		[EXIT_CALLEE_RETURN] = DECLARED_RETURNS,
		[EXIT_CALL_SITE] = DECLARED_IS_BACK,
	};
	const struct binary *binary = binary_of(planner, entry);
	_array_ struct user_exits exits = {};

	if (!binary) {
		struct probe at_return = *entry;

		at_return.is_return = true;
		add_probe(planner, &at_return, 0, returned);
		return NULL;
	}
	TRY(user_exits_find(binary->image, entry->file_offset, &exits));
	if (returned != DECLARED_RETURNS && array_any(exit, &exits, exit->kind != EXIT_RETURN))
		return error_failed("%s can end with a jump to another function, which only "
				    "--wait %s follows",
				    entry->function, entry->function);
	if (exits.escapes && !exits.call_sites &&
	    !array_any(exit, &exits, exit->kind == EXIT_RETURN))
		return error_hint(
			error_failed("%s ends with a jump into another file", entry->function),
			"declare the function that it jumps to");
	array_for_each(exit, &exits)
		if (actions[exit->kind])
			add_probe(planner, entry, exit->file_offset, actions[exit->kind]);
	*sites_probed = exits.call_sites;
	return NULL;
}

static struct error *add_place(const struct planner *planner, const struct spec *spec,
			       const struct probe *place, enum declared_action action)
{
	bool is_call = action == DECLARED_BEGINS && !planner->wait->spec.ends.count;
	bool sites_probed = false;
	struct declared_site *site;

	if (spec->is_return && (place->kind == UPROBE || action == DECLARED_ENDS))
		return add_exits(planner, place, action, &sites_probed);
	if (is_call)
		TRY(add_exits(planner, place, DECLARED_RETURNS, &sites_probed));
	site = &add_probe(planner, place, place->file_offset, action)->site;
	if (action == DECLARED_ENDS)
		return NULL;
	site->traits |= (place->call_entry ? DECLARED_AT_ENTRY : 0) |
			(sites_probed ? DECLARED_SITES_PROBED : 0);
	return add_values(planner, place, site);
}

static void keep_warnings(const struct planner *planner, const struct plan *plan)
{
	array_for_each(skip, &plan->skipped) {
		_free_ char *text =
			xasprintf("%s %s+%" PRIu64 ": %s", skip->partly ? "Note:" : "Skipped",
				  skip->symbol, skip->offset, skip->reason);

		strings_add_once(&planner->plan->warnings, text);
	}
}

static struct error *add_point(const struct planner *planner, const struct spec *spec,
			       enum declared_action action)
{
	bool needs_calls =
		spec->is_return || (action == DECLARED_BEGINS && !planner->wait->spec.ends.count);
	_plan_ struct plan plan = { .limit = WAIT_PLACE_LIMIT };
	_free_ char *warning = NULL;
	struct spec sought = *spec;
	size_t added = 0, uncalled = 0;

	/* A program's return addresses are never touched. */
	sought.is_return &= planner->target->kind == KPROBE;
	if (spec->is_return && !sought.is_return && spec->arguments.count)
		return error_failed("in a program, a KEY cannot be read at a return");
	TRY(plan_add_spec(&plan, planner->target, &sought));
	keep_warnings(planner, &plan);
	array_for_each(event, &plan.events) {
		array_for_each(place, &event->probes) {
			bool usable = !needs_calls || place->call_entry || place->is_return;

			if (usable)
				TRY(add_place(planner, spec, place, action));
			added += usable;
			uncalled += !usable;
		}
	}
	if (!added)
		return error_hint(error_failed("%s is inlined, or its returns cannot be probed",
					       spec->function),
				  "BEGIN..END takes two of its lines; `lprobe lines` shows them");
	warning = xasprintf("%zu of the copies of %s are inlined, and cannot be timed.", uncalled,
			    spec->function ?: "");
	if (uncalled)
		strings_add_once(&planner->plan->warnings, warning);
	return NULL;
}

static struct error *add_wait(const struct planner *planner)
{
	const struct declared_wait *wait = planner->wait;
	_spec_ struct spec release = {};

	TRY(add_point(planner, &wait->spec.begin, DECLARED_BEGINS));
	array_for_each(end, &wait->spec.ends)
		TRY(add_point(planner, end, DECLARED_ENDS));
	if (!wait->row || !wait->row->release || !wait->wants_holders)
		return NULL;
	/* The linker drops it from a program that never unlocks. */
	TRY(spec_parse(wait->row->release, &release));
	name_arguments(&release);
	error_ignore(add_point(planner, &release, DECLARED_RELEASES));
	return NULL;
}

struct error *wait_plan_add(struct wait_plan *plan, struct target *target, struct kernel *kernel,
			    const struct declared_wait *wait)
{
	size_t before = plan->count;
	struct error *err = add_wait(&(struct planner){ plan, target, kernel, wait });

	if (err)
		drop_probes(plan, before);
	return err;
}
