/* Finds the definition of a struct that one unit only declares, among the others. */
#include <dwarf.h>
#include <sys/param.h>

#include "symbols/dwarf/skim.h"
#include "symbols/dwarf/type.h"

#define NESTING_LIMIT 8
/* Thousands of the kernel's units define each of its common structs, from the same header. */
#define KERNEL_UNIT_LIMIT 32

struct search_for_type {
	struct debuginfo *info;
	const char *name;
	struct path_list scopes; /* the namespaces and classes around it, outermost first */
	bool one_definition;	 /* C++'s rule: the name means the same in every unit */
	struct type found;
	bool doubtful;
};

static bool is_composite_tag(int tag)
{
	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static bool same_layout(struct type a, struct type b, int depth)
{
	_array_ struct member_list first = {}, second = {};

	a = type_strip(a);
	b = type_strip(b);
	if (type_kind(a) != type_kind(b) || !str_equal(type_name(a) ?: "", type_name(b) ?: ""))
		return false;
	if (depth > NESTING_LIMIT || type_kind(a) == TYPE_VOID || type_kind(a) == TYPE_FUNCTION ||
	    (depth && type_name(a)))
		return true;
	if (type_size(a) != type_size(b) || !same_layout(type_target(a), type_target(b), depth + 1))
		return false;
	type_members(a, &first);
	type_members(b, &second);
	for (size_t i = 0; i < MIN(first.count, second.count); i++) {
		const struct member *x = &first.items[i], *y = &second.items[i];

		if (!str_equal(x->name ?: "", y->name ?: "") || x->bit_offset != y->bit_offset ||
		    x->bit_size != y->bit_size || !same_layout(x->type, y->type, depth + 1))
			return false;
	}
	return first.count == second.count;
}

/* Whether @type leads to @definition, by pointers, results and parameters, or its own members. */
static bool mentions(struct type type, Dwarf_Die *definition, int depth, int *budget)
{
	_array_ struct member_list members = {};

	if (type.die.addr == definition->addr)
		return true;
	if (!type.die.addr || depth > NESTING_LIMIT || --*budget < 0)
		return false;
	if (!depth || type_kind(type) == TYPE_FUNCTION)
		type_members(type, &members);
	return array_any(member, &members, mentions(member->type, definition, depth + 1, budget)) ||
	       mentions(type_target(type), definition, depth + 1, budget);
}

static bool is_from_header(struct debuginfo *info, Dwarf_Die *die, Dwarf_Die *unit)
{
	const char *file = debuginfo_die_file(info, die, DW_AT_decl_file);

	return !file || !str_equal(path_base(file), path_base(dwarf_diename(unit) ?: ""));
}

/* A struct that nothing outside its source file can refer to is not the one that another means. */
static bool is_shared(struct debuginfo *info, Dwarf_Die *definition, Dwarf_Die *unit)
{
	if (is_from_header(info, definition, unit))
		return true;
	die_for_each_child(child, unit) {
		bool is_object = dwarf_tag(&child) == DW_TAG_variable;
		struct type type = is_object ? type_of_die(&child) : type_from_die(&child);
		int budget = 256;

		if (type.die.addr == definition->addr || !mentions(type, definition, 0, &budget))
			continue;
		if (dwarf_hasattr(&child, DW_AT_external) ||
		    (dwarf_hasattr(&child, DW_AT_decl_file) && is_from_header(info, &child, unit)))
			return true;
	}
	return false;
}

static void offer(struct search_for_type *search, Dwarf_Die *definition)
{
	struct type type = type_from_die(definition);

	if (type_is_incomplete(type))
		return;
	if (!search->found.die.addr)
		search->found = type;
	else if (!search->one_definition && !same_layout(search->found, type, 0))
		search->doubtful = true;
}

static void search_scope(struct search_for_type *search, Dwarf_Die *scope, size_t level,
			 int imports)
{
	die_for_each_child(child, scope) {
		int tag = dwarf_tag(&child);
		Dwarf_Die unit;

		if (tag == DW_TAG_imported_unit && imports < NESTING_LIMIT / 2 &&
		    die_follow(&child, DW_AT_import, &unit))
			search_scope(search, &unit, level, imports + 1);
		else if (level == search->scopes.count && is_composite_tag(tag) &&
			 str_equal(dwarf_diename(&child), search->name))
			offer(search, &child);
		else if (level < search->scopes.count &&
			 (tag == DW_TAG_namespace || is_composite_tag(tag)) &&
			 str_equal(dwarf_diename(&child), search->scopes.items[level]))
			search_scope(search, &child, level + 1, imports);
	}
}

/* False if it is in an anonymous namespace or a function, where no other unit can define it. */
static bool note_scopes(struct search_for_type *search, Dwarf_Die *declaration)
{
	_free_ Dwarf_Die *scopes = NULL;

	for (int i = dwarf_getscopes_die(declaration, &scopes) - 2; i > 0; i--) {
		if (!dwarf_diename(&scopes[i]) || die_is_function(&scopes[i]))
			return false;
		array_push(&search->scopes, dwarf_diename(&scopes[i]));
	}
	return true;
}

static void search_units(struct search_for_type *search, int tag, size_t limit)
{
	_array_ struct die_list units = {};

	skim_for_type(search->info, tag, search->name, &units);
	for (size_t i = 0; i < MIN(units.count, limit); i++) {
		if (search->doubtful || (search->found.die.addr && search->one_definition))
			return;
		search_scope(search, &units.items[i], 0, 0);
	}
}

static struct search_for_type search_definition(struct image *image, struct type type)
{
	struct type declared = type_strip(type);
	struct search_for_type search = { .name = type_name(declared) };
	size_t limit = image_kind(image) == IMAGE_PROGRAM ? SIZE_MAX : KERNEL_UNIT_LIMIT;
	Dwarf_Die unit;
	bool is_c;
	int tag;

	if (!type_is_incomplete(type) || !declared.die.addr || !search.name ||
	    !image_debuginfo(image) || !dwarf_diecu(&declared.die, &unit, NULL, NULL))
		return search;
	search.info = image_debuginfo(image);
	tag = dwarf_tag(&declared.die);
	is_c = language_is_c(dwarf_srclang(&unit));
	if (is_c || note_scopes(&search, &declared.die)) {
		/* A global C++ name may still be that of a struct in a C file. */
		search.one_definition = search.scopes.count;
		search_units(&search, tag, limit);
		if (!is_c && !search.found.die.addr && tag != DW_TAG_union_type)
			search_units(&search,
				     tag == DW_TAG_class_type ? DW_TAG_structure_type
							      : DW_TAG_class_type,
				     limit);
	}
	if (is_c && image_kind(image) == IMAGE_PROGRAM && search.found.die.addr &&
	    dwarf_diecu(&search.found.die, &unit, NULL, NULL))
		search.doubtful |= !is_shared(search.info, &search.found.die, &unit);
	array_free(&search.scopes);
	return search;
}

struct type type_complete(struct image *image, struct type type)
{
	struct search_for_type search = search_definition(image, type);

	return search.found.die.addr && !search.doubtful ? search.found : type;
}

bool type_has_namesakes(struct image *image, struct type type)
{
	return search_definition(image, type).doubtful;
}
