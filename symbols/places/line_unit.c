#include "symbols/places/line_unit.h"

#include <dwarf.h>
#include <string.h>

#include "symbols/dwarf/skim.h"
#include "symbols/places/place.h"
#include "util/map.h"

/* gcc gives a lambda's operator() no position, but does give one to the type of its `this`. */
static bool closure_type(Dwarf_Die *function, Dwarf_Die *type)
{
	Dwarf_Die this;

	return str_starts(dwarf_diename(function) ?: "", "operator()") &&
	       die_follow(function, DW_AT_object_pointer, &this) &&
	       die_follow(&this, DW_AT_type, type) && !dwarf_peel_type(type, type) &&
	       die_follow(type, DW_AT_type, type) && !dwarf_peel_type(type, type) &&
	       die_number(type, DW_AT_decl_line, 0);
}

/* What remains, as for Go before 1.20, is the line of the first instruction. */
static void take_from_entry(struct debuginfo *info, Dwarf_Die *function, struct declaration *found)
{
	_array_ struct line_rows rows = {};
	struct link_address entry;

	if (dwarf_tag(function) == DW_TAG_subprogram && die_entry(function, &entry))
		debuginfo_rows(info, function, entry.value, entry.value + 1, &rows);
	if (rows.count) {
		found->file = rows.items[0].file;
		found->line = rows.items[0].line;
	}
}

struct declaration declaration_of(struct debuginfo *info, Dwarf_Die *function)
{
	struct declaration found = { .name = dwarf_diename(function),
				     .line = (int)die_number(function, DW_AT_decl_line, 0) };
	Dwarf_Die type;

	found.stated = found.line;
	if (found.stated) {
		found.file = debuginfo_die_file(info, function, DW_AT_decl_file);
	} else if (closure_type(function, &type)) {
		found.file = debuginfo_die_file(info, &type, DW_AT_decl_file);
		found.line = (int)die_number(&type, DW_AT_decl_line, 0);
	} else {
		take_from_entry(info, function, &found);
	}
	return found;
}

static void add_function(struct line_unit *unit, Dwarf_Die *function)
{
	struct declaration declaration;

	if (dwarf_hasattr(function, DW_AT_declaration))
		return;
	declaration = declaration_of(unit->info, function);
	if (function->cu != unit->die.cu)
		declaration.file = debuginfo_path(unit->info, &unit->die, declaration.file);
	if (declaration.name && declaration.file == unit->file)
		array_push(&unit->declarations, declaration);
	if (die_has_code(function) && !debuginfo_is_discarded(unit->info, function))
		array_push(&unit->functions, *function);
}

/* dwz moves what units have in common to partial units, which they import. */
static void add_functions(struct line_unit *unit, Dwarf_Die *parent, int depth,
			  struct map *imported)
{
	die_for_each_child(child, parent) {
		int tag = dwarf_tag(&child);
		Dwarf_Die partial;

		if (depth > DIE_DEPTH_LIMIT)
			return;
		if (tag == DW_TAG_subprogram)
			add_function(unit, &child);
		if (tag == DW_TAG_imported_unit && die_follow(&child, DW_AT_import, &partial) &&
		    dwarf_tag(&partial) == DW_TAG_partial_unit &&
		    map_add(imported, &partial.addr, sizeof(partial.addr)))
			add_functions(unit, &partial, depth + 1, imported);
		else if (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block ||
			 (unit->nests && tag != DW_TAG_enumeration_type &&
			  tag != DW_TAG_inlined_subroutine))
			add_functions(unit, &child, depth + 1, imported);
	}
}

static bool is_unoptimised(const char *producer)
{
	const char *level = " -O0";

	for (const char *at = producer; (at = strstr(at + !!*at, " -O"));)
		level = at;
	return strstr(producer, " -g") && str_starts(level, " -O0");
}

void line_unit_read(struct line_unit *unit)
{
	_cleanup_(map_free) struct map imported = {};
	Dwarf_Attribute attribute;
	const char *producer =
		dwarf_formstring(dwarf_attr_integrate(&unit->die, DW_AT_producer, &attribute))
			?: "";

	unit->by_gcc = str_starts(producer, "GNU ");
	unit->unoptimised = unit->by_gcc && is_unoptimised(producer);
	unit->by_clang = strstr(producer, "clang version");
	unit->nests = unit_nesting(&unit->die) > 1;
	add_functions(unit, &unit->die, 0, &imported);
}

void line_unit_free(struct line_unit *unit)
{
	array_free(&unit->declarations);
	array_free(&unit->functions);
}

static void add_units(struct image *image, const char *wanted, struct line_units *found)
{
	struct debuginfo *info = image_debuginfo(image);
	_array_ struct die_list units = {};

	if (is_glob(path_base(wanted)))
		debuginfo_units(info, &units);
	else
		skim_for_file(info, path_base(wanted), &units);
	array_for_each(unit, &units) {
		_array_ struct path_list paths = {};

		debuginfo_unit_paths(info, unit, &paths);
		array_for_each(path, &paths)
			if (unit_file_matches(unit, *path, wanted))
				array_push(found, (struct line_unit){ .image = image,
								      .info = info,
								      .die = *unit,
								      .file = *path });
	}
}

struct error *line_units_of_file(struct image *const *images, size_t count, const char *wanted,
				 struct line_units *units)
{
	struct image *lacking = NULL;

	for (size_t i = 0; i < count; i++) {
		if (image_debuginfo(images[i]))
			add_units(images[i], wanted, units);
		else
			lacking = lacking ?: images[i];
	}
	if (units->count)
		return NULL;
	if (lacking)
		return error_wrap(image_no_debuginfo(lacking), "the lines of %s are not known",
				  wanted);
	return error_new(ERROR_NOT_FOUND, "no code was compiled from a file called %s", wanted);
}
