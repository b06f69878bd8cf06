#include <dwarf.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "symbols/places/go_lines.h"
#include "symbols/places/line_private.h"

#include "util/map.h"

#define DOUBT_VANISHED \
	"this copy of the function has no code of the line, which may run there all the same"

/* The search for one line's places. */
struct line_search {
	int line;
	struct place_list *places;
	struct map functions; /* the compiled ones that are done: several units can describe one */
	struct map entered;   /* the source functions whose entries are among the places */
	bool has_effect;
	const struct insn *effect; /* the first that was found to start the line */
};

static void line_search_free(struct line_search *search)
{
	map_free(&search->functions);
	map_free(&search->entered);
}

static void add_place(struct line_search *search, const struct line_unit *unit,
		      const struct line_start *start, const Dwarf_Die *scope)
{
	const struct declaration *function = start->function;
	struct place place = { .image = unit->image,
			       .site = start->site,
			       .symbol = image_symbol_at(unit->image, start->site),
			       .file = unit->file,
			       .line = search->line,
			       .function_line = search->line,
			       .view = start->view,
			       .scope = scope ? *scope : (Dwarf_Die){},
			       .unwanted = start->doubt };

	if (!place.symbol || !symbol_is_code(place.symbol))
		return;
	place.function = function && function->name ? function->name : place.symbol->name;
	if (function && function->file == unit->file && function->line)
		place.function_line = MIN(function->line, search->line);
	place.inlined = scope ? dwarf_tag(&place.scope) == DW_TAG_inlined_subroutine
			      : !strstr(place.symbol->name, place.function);
	array_push(search->places, place);
}

static bool is_entered(const struct line_search *search, const struct line_unit *unit,
		       const struct declaration *function)
{
	uintptr_t key[] = { (uintptr_t)unit->file, 0 };

	if (!function || !function->name || function->line != search->line)
		return false;
	key[1] = hash_bytes(function->name, strlen(function->name));
	return map_get(&search->entered, key, sizeof(key));
}

static void search_function(struct line_search *search, const struct line_unit *unit,
			    Dwarf_Die *die)
{
	_cleanup_(line_body_free) struct line_body body;
	_array_ struct line_starts starts = {};
	uintptr_t key[] = { 0, (uintptr_t)unit->file, search->line };

	line_body_read_rows(&body, unit, die);
	if (!line_body_has(&body, search->line))
		return;
	key[0] = (uintptr_t)line_body_symbol(&body);
	if (!map_add(&search->functions, key, sizeof(key)))
		return;
	line_starts_in(&body, search->line, &starts);
	array_for_each(start, &starts) {
		search->has_effect |= start->has_effect;
		if (start->has_effect && !search->effect)
			search->effect = start->effect;
		if (!is_entered(search, unit, start->function))
			add_place(search, unit, start,
				  start->copy == NO_COPY ? NULL
							 : &body.copies.items[start->copy].die);
	}
}

static void add_vanished_copies(struct line_search *search, const struct line_unit *unit,
				Dwarf_Die *function, int first)
{
	_cleanup_(line_body_free) struct line_body body;
	bool in_file = false;

	line_body_read_rows(&body, unit, function);
	array_for_each(row, &body.rows)
		in_file |= row->file == unit->file;
	if (in_file)
		line_body_read_copies(&body);
	array_for_each(copy, &body.copies) {
		struct line_start start = { .function = &copy->declaration,
					    .doubt = DOUBT_VANISHED };
		const struct insn *merged;
		struct link_address entry;

		if (!copy_is_of(&body, copy, first) || copy_marks_statements(&body, copy) ||
		    array_any(place, search->places, place->scope.addr == copy->die.addr))
			continue;
		if (!search->has_effect) {
			if (die_entry(&copy->die, &entry) &&
			    image_site_at(unit->image, entry, &start.site))
				add_place(search, unit, &start, &copy->die);
			continue;
		}
		merged = line_body_merged_effect(&body, search->effect);
		if (merged) {
			start.site = merged->site;
			start.doubt = DOUBT_MERGED;
			add_place(search, unit, &start, NULL);
			return;
		}
	}
}

/*
 * In a copy that does not mark it, a line that only computes can be merged into others, and any
 * line into code that clang gives no line at all.
 */
static void search_for_vanished(struct line_search *search, const struct line_unit *unit, int first)
{
	if (first >= search->line || (search->has_effect && (!search->effect || unit->by_gcc)))
		return;
	array_for_each(function, &unit->functions)
		add_vanished_copies(search, unit, function, first);
}

/* A skeleton has the rows, but not the functions and inlined copies that they must be read by. */
static void search_skeleton(struct line_search *search, struct line_unit *unit, const char *reason)
{
	_array_ struct line_rows rows = {};
	struct line_start start = { .doubt = reason };

	debuginfo_rows(unit->info, &unit->die, 0, UINT64_MAX, &rows);
	array_for_each(row, &rows)
		if (row->line == search->line && row->file == unit->file && row->is_stmt &&
		    image_site_at(unit->image, (struct link_address){ row->address }, &start.site))
			add_place(search, unit, &start, NULL);
}

static void search_unit(struct line_search *search, struct line_unit *unit)
{
	const char *missing = debuginfo_why_missing(unit->info, &unit->die);

	if (missing)
		search_skeleton(search, unit, missing);
	array_for_each(function, &unit->functions)
		search_function(search, unit, function);
}

static void source_functions_free(struct source_functions *functions)
{
	array_for_each(function, functions)
		line_unit_free(&function->unit);
	array_free(functions);
}

static bool is_copy_among(const struct place *place, const struct place_list *entries)
{
	Dwarf_Die scope = place->scope;

	array_for_each(entry, entries) {
		Dwarf_Die other = entry->scope;

		if (!scope.addr ||
		    (other.addr && die_origin(&other).addr == die_origin(&scope).addr))
			return true;
	}
	return false;
}

/* Whether the line is in the function's range, though in a lambda or the like. */
static bool is_in_range(const struct line_ranges *ranges, const struct place *place)
{
	return array_any(range, ranges,
			 range->file == place->file && place->function_line > range->first &&
				 place->line <= range->last);
}

static struct error *places_of_go_function_line(const struct place_list *entries, int relative,
						struct place_list *places)
{
	size_t before = places->count;

	array_for_each(entry, entries)
		if (entry->file)
			places_of_go_line(entry->image, entry->symbol, entry->file,
					  entry->line + MIN(relative, INT_MAX - entry->line),
					  places);
	return places->count > before ? NULL : error_failed("line %d has no code", relative);
}

struct error *places_of_function_line(const struct place_list *entries, int relative,
				      struct place_list *places)
{
	_cleanup_(line_ranges_free) struct line_ranges ranges = {};
	_cleanup_(source_functions_free) struct source_functions functions = {};
	_array_ struct place_list found = {}, others = {};
	_cleanup_(line_search_free) struct line_search search = { .places = &found };
	size_t before = places->count, sorted = 0;

	if (entries->count && image_has_only_go_lines(entries->items[0].image))
		return places_of_go_function_line(entries, relative, places);
	TRY(source_functions_of(entries, &functions));
	for (int pass = 0; pass < 2 && (!pass || places->count > before); pass++) {
		array_for_each(function, &functions) {
			search.line = function->first + MIN(relative, INT_MAX - function->first);
			if (pass) {
				search_for_vanished(&search, &function->unit, function->first);
			} else {
				line_unit_read(&function->unit);
				search_unit(&search, &function->unit);
			}
			for (; sorted < found.count; sorted++) {
				const struct place *place = &found.items[sorted];
				bool own = place->function_line == function->first &&
					   is_copy_among(place, entries);

				array_push(own ? places : &others, *place);
			}
		}
	}
	if (places->count > before || !entries->count)
		return NULL;
	TRY(lines_of_functions(entries, &ranges));
	array_for_each(place, &others)
		if (is_in_range(&ranges, place))
			array_push(places, *place);
	return places->count > before ? NULL : line_has_no_code(&ranges, relative, true);
}

static struct error *check_one_file(const struct place_list *places, size_t first,
				    const char *wanted)
{
	for (size_t i = first; i < places->count && !is_glob(wanted); i++)
		if (!str_equal(places->items[i].file, places->items[first].file))
			return error_hint(error_failed("%s could be %s or %s", wanted,
						       places->items[first].file,
						       places->items[i].file),
					  "give more of its path");
	return NULL;
}

/* A mangled name holds the plain one, unless that is an operator's. The line decides the rest. */
static const char *name_if_akin(void *context, const struct symbol *symbol)
{
	const char *name = context, *stem = name + (*name == '~');
	size_t length = str_starts(name, "operator") ? 0 : strcspn(stem, "<");

	return symbol_role(symbol->name) != ROLE_COLD &&
			       memmem(symbol->name, strlen(symbol->name), stem, length)
		       ? name
		       : NULL;
}

static const char *name_of_copy(void *context, Dwarf_Die *copy _unused_)
{
	return context;
}

/* A function's first line means its entry. */
static struct error *add_entries(struct line_search *search, struct line_unit *unit,
				 const struct declaration *function)
{
	const struct name_rule rule = { name_if_akin, name_of_copy, (void *)function->name };
	const struct function_query query = {
		.name = function->name,
		.file = unit->file,
		.rule = image_kind(unit->image) == IMAGE_PROGRAM && unit->nests ? &rule : NULL,
	};
	uintptr_t key[] = { (uintptr_t)unit->file,
			    hash_bytes(function->name, strlen(function->name)) };
	_array_ struct place_list entries = {};

	if (!map_add(&search->entered, key, sizeof(key)))
		return NULL;
	TRY(places_of_function(unit->image, &query, &entries));
	array_for_each(entry, &entries) {
		Dwarf_Die scope = entry->scope;

		if (entry->line != function->line ||
		    (scope.addr && !str_equal(dwarf_diename(&scope), function->name)))
			continue;
		array_push(search->places, *entry);
		*map_slot(&search->entered, key, sizeof(key)) = (void *)function->name;
	}
	return NULL;
}

/* gcc's lambdas have no position of their own to be found by, so their statements must do. */
static struct error *search_entries(struct line_search *search, struct line_unit *unit)
{
	array_for_each(function, &unit->declarations)
		if (function->line == search->line && (function->stated || !unit->by_gcc))
			TRY(add_entries(search, unit, function));
	return NULL;
}

static void line_units_free(struct line_units *units)
{
	array_for_each(unit, units)
		line_unit_free(unit);
	array_free(units);
}

struct error *places_of_file_line(struct image *const *images, size_t count, const char *file,
				  int line, struct place_list *places)
{
	_cleanup_(line_search_free) struct line_search search = { .line = line, .places = places };
	_cleanup_(line_ranges_free) struct line_ranges ranges = {};
	_cleanup_(line_units_free) struct line_units units = {};
	size_t before = places->count;

	for (size_t i = 0; i < count; i++)
		if (image_has_only_go_lines(images[i]))
			places_of_go_line(images[i], NULL, file, line, places);
	if (places->count > before)
		return check_one_file(places, before, file);
	if (count == 1 && image_has_only_go_lines(images[0]))
		return error_failed("line %d of %s has no code", line, file);
	TRY(line_units_of_file(images, count, file, &units));
	array_for_each(unit, &units) {
		line_unit_read(unit);
		TRY(search_entries(&search, unit));
	}
	array_for_each(unit, &units)
		search_unit(&search, unit);
	array_for_each(unit, &units)
		if (places->count > before && !places->items[before].entry &&
		    unit->file == places->items[before].file)
			search_for_vanished(&search, unit, places->items[before].function_line);
	if (places->count > before)
		return check_one_file(places, before, file);
	TRY(lines_of_file(images, count, file, &ranges));
	return line_has_no_code(&ranges, line, false);
}
