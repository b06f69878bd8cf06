#include "probe/rust_names.h"

#include <dwarf.h>

#include "symbols/dwarf/source_name.h"

struct rust_search {
	struct image *image;
	const struct name_pattern *pattern;
};

static bool symbol_matches(const struct name_pattern *pattern, const char *symbol)
{
	_free_ char *name = NULL;

	if (!str_starts(symbol, "_R") || symbol_role(symbol) == ROLE_COLD ||
	    !name_pattern_may_match(pattern, symbol))
		return false;
	name = symbol_source_name(symbol);
	return name_pattern_matches(pattern, name);
}

bool rust_symbol_matches(const char *symbol, const char *name)
{
	_cleanup_(name_pattern_free) struct name_pattern pattern = {};

	if (!str_starts(symbol, "_R"))
		return false;
	name_pattern_init(&pattern, name, false);
	pattern.loose = true;
	return symbol_matches(&pattern, symbol);
}

static bool is_rust(Dwarf_Die *die)
{
	Dwarf_Die origin = die_origin(die), unit;

	return dwarf_diecu(&origin, &unit, NULL, NULL) && dwarf_srclang(&unit) == DW_LANG_Rust;
}

/* The places that share an event share a name: the typed one, or under a glob the function's. */
static const char *event_function(struct rust_search *search, const char *name)
{
	return image_keep_text(search->image,
			       search->pattern->is_glob ? name : search->pattern->typed);
}

static const char *match_symbol(void *context, const struct symbol *symbol)
{
	struct rust_search *search = context;
	_free_ char *name = NULL;

	if (!symbol_matches(search->pattern, symbol->name))
		return NULL;
	name = symbol_source_name(symbol->name);
	return event_function(search, name);
}

static const char *match_copy(void *context, Dwarf_Die *copy)
{
	struct rust_search *search = context;
	_free_ char *name = is_rust(copy) ? die_source_name(copy) : NULL;

	return name && name_pattern_matches(search->pattern, name) ? event_function(search, name)
								   : NULL;
}

struct rust_presence {
	bool sought, found;
};

static void forget_presence(void *presence _unused_)
{
}

static bool has_rust(struct image *image)
{
	struct rust_presence *rust = image_state(image, sizeof(*rust), forget_presence);

	if (!rust->sought)
		rust->found = array_any(symbol, image_symbol_array(image),
					str_starts(symbol->name, "_R") && symbol_is_code(symbol));
	rust->sought = true;
	return rust->found;
}

static struct error *places_of_rust_function(struct image *image, struct function_query query,
					     struct place_list *places)
{
	_cleanup_(name_pattern_free) struct name_pattern pattern = {};
	struct rust_search search = { image, &pattern };
	_free_ char *glob = NULL;

	name_pattern_init(&pattern, query.name, false);
	pattern.loose = true;
	query.name = glob = xasprintf("%s*", pattern.identifier);
	query.by_glob = pattern.is_glob;
	query.rule = &(struct name_rule){ match_symbol, match_copy, &search };
	return places_of_function(image, &query, places);
}

struct error *places_of_kernel_function(struct image *image, const struct function_query *query,
					struct place_list *places)
{
	_array_ struct place_list found = {};
	size_t before = places->count;

	TRY(places_of_function(image, query, &found));
	array_for_each(place, &found)
		if (!place->inlined || !is_rust(&place->scope) || is_glob(query->name))
			array_push(places, *place);
	if (places->count > before || !has_rust(image))
		return NULL;
	return places_of_rust_function(image, *query, places);
}
