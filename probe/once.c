#include "probe/once.h"

#include <string.h>

#include "symbols/code/call_entry.h"
#include "symbols/code/user_code.h"
#include "symbols/dwarf/source_name.h"
#include "symbols/places/folded.h"
#include "symbols/places/inline_entry.h"

#define SHARERS_NAMED 3

/* "a, b, c and 2 more". The caller frees it. */
static char *list_symbols(const struct symbol_list *symbols)
{
	_strings_ struct strings names = {};
	struct text list = {};

	array_for_each(symbol, symbols) {
		_free_ char *name = symbol_source_name((*symbol)->name);

		strings_add_once(&names, name);
	}
	for (size_t i = 0; i < names.count && i < SHARERS_NAMED; i++)
		text_printf(&list, "%s%s", i ? ", " : "", names.items[i]);
	if (names.count > SHARERS_NAMED)
		text_printf(&list, " and %zu more", names.count - SHARERS_NAMED);
	return text_take(&list);
}

static char *name_without_templates(const struct symbol *symbol)
{
	_free_ char *name = symbol_source_name(symbol->name);

	return name_normal(name, false);
}

/* Whether the SPEC means the calls of @other too, as a name means all its overloads and duplicate
 * symbols. */
static bool is_meant_too(const struct spec *spec, const struct place *place,
			 const struct symbol *other)
{
	_free_ char *own = NULL, *theirs = NULL;
	Dwarf_Die scope = place->scope;

	if (place->inlined)
		return scope.addr && dwarf_diename(&scope) &&
		       folded_function_inlines(place->image, other, dwarf_diename(&scope));
	own = name_without_templates(place->symbol);
	theirs = name_without_templates(other);
	if (!str_equal(own, theirs))
		return false;
	/* The instances of one template, and a header's static function, have the same lines. */
	if (!spec->function || spec->has_line)
		return folded_from_same_source(place->image, other) &&
		       folded_from_same_source(place->image, place->symbol);
	return !spec->file && !strpbrk(spec->function, "(<") && !str_starts(spec->function, "_Z") &&
	       !str_starts(spec->function, "_R");
}

static void check_sharing(const struct spec *spec, struct place *place, struct strings *warnings)
{
	_array_ struct symbol_list sharers = {}, strangers = {};
	const struct symbol *symbol = place->symbol;
	_free_ char *list = NULL, *name = NULL, *text = NULL;

	folded_with(place->image, symbol, &sharers);
	array_for_each(other, &sharers) {
		if (!is_meant_too(spec, place, *other))
			array_push(&strangers, *other);
		else if (!place->inlined && !(str_equal((*other)->name, symbol->name) &&
					      folded_from_same_source(place->image, *other)))
			place->unreadable =
				"functions with other variables were folded into that body";
	}
	/* The kernel's system calls and its modules' init functions all have aliases. */
	if (!sharers.count && image_kind(place->image) == IMAGE_PROGRAM &&
	    !image_debuginfo(place->image) && !is_glob(spec->function ?: ""))
		perhaps_folded_with(place->image, symbol, &strangers);
	if (!strangers.count)
		return;
	list = list_symbols(&strangers);
	name = symbol_source_name(symbol->name);
	if (!sharers.count) {
		text = xasprintf("%s is at the same address as %s, whose calls are hits too.", name,
				 list);
		strings_add_once(warnings, text);
		return;
	}
	text = xasprintf(
		"%s was folded with %s into one body, so their calls cannot be told apart; "
		"%s+0 probes that body",
		name, list, symbol->name);
	place->unwanted = image_keep_text(place->image, text);
}

/* The kernel's functions start with ftrace's call, and Go's are probed after their stack check. */
static void add_outside_loop(const struct place *place, struct place_list *places,
			     struct strings *warnings)
{
	_array_ struct site_list exits = {};
	_free_ char *warning = NULL;

	if (!place->unwanted && !place->continues && place_is_call_entry(place) &&
	    image_kind(place->image) == IMAGE_PROGRAM)
		call_entry_loop_exits(place->image, place->symbol, &exits);
	if (!exits.count || code_after_stack_check(place->image, place->symbol)) {
		array_push(places, *place);
		return;
	}
	array_for_each(exit, &exits) {
		struct place *moved = array_push(places, *place);

		moved->site = *exit;
		moved->unreadable = "the function starts with a loop, and is probed after that";
	}
	warning = xasprintf("%s starts with a loop, so each call is a hit when it leaves that.",
			    place->function);
	strings_add_once(warnings, warning);
}

struct error *place_check_sharing(const struct place *place)
{
	_strings_ struct strings warnings = {};
	struct place checked = *place;

	checked.unwanted = NULL;
	check_sharing(&(struct spec){ .function = (char *)place->function }, &checked, &warnings);
	return checked.unwanted ? error_failed("%s", checked.unwanted) : NULL;
}

void places_hit_once(const struct spec *spec, struct place_list *places, struct strings *warnings)
{
	_array_ struct place_list found = {};

	if (spec->has_offset || spec->provider)
		return;
	inline_entries_resolve(places);
	found = *places;
	*places = (struct place_list){};
	array_for_each(place, &found) {
		if (!place->unwanted)
			check_sharing(spec, place, warnings);
		if (spec->is_return)
			array_push(places, *place);
		else
			add_outside_loop(place, places, warnings);
	}
}
