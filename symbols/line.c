#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

#include "symbols/line_private.h"
#include "symbols/line_starts.h"
#include "util/map.h"

#define DOUBT_NO_CODE                                                                        \
	"only the code can show which of the line's marks start it, and the file has none: " \
	"give the file that is loaded, not its debug file"
#define DOUBT_UNDECODED \
	"its function has code that cannot be decoded, so the line cannot be followed"

/* The search for one line's places. */
struct line_search {
	int line;
	struct place_list *places;
	struct map functions; /* the compiled ones that are done: several units can describe one */
	struct map entered;   /* the source functions whose entries are among the places */
};

static void line_search_free(struct line_search *search)
{
	map_free(&search->functions);
	map_free(&search->entered);
}

static bool row_site(const struct line_unit *unit, const struct line_row *row, struct site *site)
{
	return image_site_at(unit->image, (struct link_address){ row->address }, site);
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

/* Without code to follow, a line is sure only if it has one mark, right at its own instruction. */
static void starts_by_rows(const struct line_body *body, int line, const char *doubt,
			   struct line_starts *starts)
{
	size_t before = starts->count;
	bool has_code = false, sure;

	array_for_each(row, &body->rows) {
		struct line_start start = { .view = row->view, .copy = NO_COPY, .doubt = doubt };

		if (row->line != line || row->file != body->unit->file || !row->is_stmt ||
		    !row_site(body->unit, row, &start.site))
			continue;
		start.function = line_body_owner(body, line, &sure);
		start.copy = line_body_copy_at(body, row->address);
		if (!start.function || start.copy == NO_COPY ||
		    !copy_is_of(body, &body->copies.items[start.copy], start.function->line))
			start.copy = NO_COPY;
		has_code = line_body_row_at(body, row->address) &&
			   line_body_row_at(body, row->address)->line == line;
		array_push(starts, start);
	}
	if (starts->count == before + 1 && has_code)
		starts->items[before].doubt = NULL;
}

/* clang gives a line that only calls an inlined function no row of its own. */
static bool body_has_line(struct line_body *body, int line)
{
	bool found = false;

	array_for_each(row, &body->rows)
		found |= row->line == line && line_body_row_counts(body, row);
	if (found || !body->marks_statements)
		line_body_read_copies(body);
	array_for_each(copy, &body->copies)
		found |= copy->call.line == line && copy->call.file == body->unit->file;
	return found;
}

static const struct symbol *symbol_of(const struct line_unit *unit, Dwarf_Die *function)
{
	struct link_address entry;
	struct site site;

	return die_entry(function, &entry) && image_site_at(unit->image, entry, &site)
		       ? image_symbol_at(unit->image, site)
		       : NULL;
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
	const struct function *function;
	_array_ struct line_starts starts = {};
	const struct symbol *symbol;
	uintptr_t key[] = { 0, (uintptr_t)unit->file, search->line };

	line_body_read_rows(&body, unit, die);
	if (!body_has_line(&body, search->line))
		return;
	symbol = symbol_of(unit, die);
	key[0] = (uintptr_t)symbol;
	if (!symbol || !map_add(&search->functions, key, sizeof(key)))
		return;
	if (error_ignore(function_decode(unit->image, symbol, &function)))
		starts_by_rows(&body, search->line, DOUBT_NO_CODE, &starts);
	else if (!function->complete)
		starts_by_rows(&body, search->line, DOUBT_UNDECODED, &starts);
	else if (body.marks_statements)
		starts_by_statements(&body, function, search->line, &starts);
	else
		starts_by_effects(&body, function, search->line, &starts);
	array_for_each(start, &starts) {
		/* Two runs without code between them are at one address, which takes one probe. */
		if (start > starts.items && site_equal(start[-1].site, start->site) &&
		    !start->doubt)
			start->doubt = "the line runs more than once at that address, for one hit";
		if (!is_entered(search, unit, start->function))
			add_place(search, unit, start,
				  start->copy == NO_COPY ? NULL
							 : &body.copies.items[start->copy].die);
	}
}

/* A skeleton has the rows, but not the functions and inlined copies that they must be read by. */
static void search_skeleton(struct line_search *search, struct line_unit *unit, const char *reason)
{
	_array_ struct line_rows rows = {};
	struct line_start start = { .doubt = reason };

	debuginfo_rows(unit->info, &unit->die, 0, UINT64_MAX, &rows);
	array_for_each(row, &rows)
		if (row->line == search->line && row->file == unit->file && row->is_stmt &&
		    row_site(unit, row, &start.site))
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
	array_for_each(range, ranges)
		if (range->file == place->file && place->function_line > range->first &&
		    place->line <= range->last)
			return true;
	return false;
}

struct error *places_of_function_line(const struct place_list *entries, int relative,
				      struct place_list *places)
{
	_cleanup_(line_ranges_free) struct line_ranges ranges = {};
	_array_ struct source_functions functions = {};
	_array_ struct place_list others = {};
	_cleanup_(line_search_free) struct line_search search = {};
	size_t before = places->count;

	TRY(source_functions_of(entries, &functions));
	array_for_each(function, &functions) {
		_array_ struct place_list found = {};

		search.places = &found;
		if (__builtin_add_overflow(function->first, relative, &search.line))
			continue;
		line_unit_read(&function->unit);
		search_unit(&search, &function->unit);
		line_unit_free(&function->unit);
		array_for_each(place, &found)
			array_push(place->function_line == function->first &&
						   is_copy_among(place, entries)
					   ? places
					   : &others,
				   *place);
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

	TRY(line_units_of_file(images, count, file, &units));
	array_for_each(unit, &units) {
		line_unit_read(unit);
		TRY(search_entries(&search, unit));
	}
	array_for_each(unit, &units)
		search_unit(&search, unit);
	if (places->count > before)
		return check_one_file(places, before, file);
	TRY(lines_of_file(images, count, file, &ranges));
	return line_has_no_code(&ranges, line, false);
}
