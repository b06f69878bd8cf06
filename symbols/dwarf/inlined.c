#include "symbols/dwarf/inlined.h"

#include <dwarf.h>

#include "symbols/dwarf/skim.h"

/* After this many searches, reading every unit once costs less than skimming for more. */
#define SEARCHES_BEFORE_READING_ALL 48
/* Walking this many counts as another search. After LTO, a skim can rule out few units. */
#define UNITS_FOR_A_SEARCH 128

struct walk {
	bool nested; /* in this unit, types can hold functions */
	bool stopped;
	const char *pattern; /* NULL for every name */
	bool is_glob;
	inlined_visitor *visit;
	void *context;
};

/*
 * gcc splits a function into a head and a .part, and may inline the part again, also into another
 * function whose own part was identical. That copy is no call: it is said to be called from its own
 * declaration. So is a real call between two functions that one macro defines.
 */
bool die_is_inlined_part(Dwarf_Die *copy, Dwarf_Die *enclosing)
{
	uint64_t line = die_number(copy, DW_AT_call_line, 0), column;

	if (!enclosing || line != die_number(copy, DW_AT_decl_line, 1))
		return false;
	column = die_number(copy, DW_AT_call_column, 0);
	if (column != die_number(copy, DW_AT_decl_column, 0))
		return false;
	return die_origin(enclosing).addr == die_origin(copy).addr ||
	       (line != die_number(enclosing, DW_AT_decl_line, line) &&
		die_number(copy, DW_AT_call_file, 0) == die_number(copy, DW_AT_decl_file, 0));
}

static bool matches(const struct walk *walk, const char *name)
{
	return name && (!walk->pattern || (walk->is_glob ? glob_matches(walk->pattern, name)
							 : str_equal(walk->pattern, name)));
}

static void walk_children(struct walk *walk, Dwarf_Die *parent, Dwarf_Die *function,
			  Dwarf_Die *host, int depth)
{
	die_for_each_child(child, parent) {
		int tag = dwarf_tag(&child);

		if (depth > DIE_DEPTH_LIMIT || walk->stopped)
			return;
		if (tag == DW_TAG_inlined_subroutine && host &&
		    matches(walk, dwarf_diename(&child)) && !die_is_inlined_part(&child, function))
			walk->stopped = !walk->visit(&child, host, walk->context);
		if (tag == DW_TAG_subprogram && die_has_code(&child) &&
		    matches(walk, dwarf_diename(&child)))
			walk->stopped = !walk->visit(&child, &child, walk->context);
		if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)
			walk_children(walk, &child, &child,
				      tag == DW_TAG_subprogram ? &child : host, depth + 1);
		else if (tag == DW_TAG_lexical_block ||
			 (walk->nested && tag != DW_TAG_enumeration_type))
			walk_children(walk, &child, function, host, depth + 1);
	}
}

static void walk_units(struct walk *walk, const struct die_list *units)
{
	array_for_each(unit, units) {
		walk->nested = unit_nesting(unit) > 1;
		walk_children(walk, unit, NULL, NULL, 0);
	}
}

static bool add_to_index(Dwarf_Die *copy, Dwarf_Die *host, void *context)
{
	struct die_list *copies =
		map_get_or_new_string(context, dwarf_diename(copy), sizeof(*copies));

	array_push(copies, *copy);
	array_push(copies, *host);
	return true;
}

static void visit_all(struct walk *walk, const struct die_list *copies)
{
	for (size_t i = 0; copies && i < copies->count && !walk->stopped; i += 2)
		walk->stopped =
			!walk->visit(&copies->items[i], &copies->items[i + 1], walk->context);
}

void inlined_find(struct debuginfo *info, const char *pattern, bool plain_walk,
		  inlined_visitor *visit, void *context)
{
	struct walk walk = {
		.pattern = pattern, .is_glob = is_glob(pattern), .visit = visit, .context = context
	};
	struct inlined_index *index = debuginfo_inlined_index(info);
	_array_ struct die_list units = {};

	if (!plain_walk && (index->skim_only || index->searches < SEARCHES_BEFORE_READING_ALL)) {
		skim_for_function(info, pattern, &units);
		index->searches += 1 + units.count / UNITS_FOR_A_SEARCH;
		walk_units(&walk, &units);
		return;
	}
	if (!index->complete) {
		debuginfo_units(info, &units);
		walk_units(&(struct walk){ .visit = add_to_index, .context = &index->copies },
			   &units);
		index->complete = true;
	}
	if (!walk.is_glob) {
		visit_all(&walk, map_get_string(&index->copies, pattern));
		return;
	}
	map_for_each(entry, &index->copies)
		if (matches(&walk, entry->key))
			visit_all(&walk, entry->value);
}
