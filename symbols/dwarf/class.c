#include "symbols/dwarf/class.h"

#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

/* Damaged data can make a class that contains itself. */
#define NESTING_LIMIT 32
#define CLASS_BUDGET 4096

struct walk {
	struct image *image;
	int budget;
};

/* A template's constructor is named without the class's arguments. */
static bool is_constructor(Dwarf_Die *method, struct type class)
{
	const char *name = dwarf_diename(method), *own = type_name(class);

	return name && own && strlen(name) == strcspn(own, "<") && str_starts(own, name);
}

/* How many parameters it has beside `this`, if the first is a reference to @class; else 0. */
static size_t parameters_if_copying(Dwarf_Die *method, struct type class)
{
	size_t count = 0;

	die_for_each_child(child, method) {
		struct type type = type_strip(type_of_die(&child));

		if (dwarf_tag(&child) != DW_TAG_formal_parameter ||
		    dwarf_hasattr(&child, DW_AT_artificial) || count++)
			continue;
		if (!type_is_reference(type) ||
		    !str_equal(type_name(type_strip(type_target(type))), type_name(class)))
			return 0;
	}
	return count;
}

static bool is_user_provided(Dwarf_Die *method)
{
	return !dwarf_hasattr(method, DW_AT_artificial) && !dwarf_hasattr(method, DW_AT_deleted) &&
	       die_number(method, DW_AT_defaulted, DW_DEFAULTED_no) != DW_DEFAULTED_in_class;
}

/* gcc does not say, so it is worked out as the Itanium C++ ABI does. */
static enum triviality triviality_of_methods(struct type class)
{
	enum triviality worst = TRIVIAL;
	bool any_deleted = false, any_usable = false;

	die_for_each_child(child, &class.die) {
		size_t parameters;

		if (die_number(&child, DW_AT_virtuality, DW_VIRTUALITY_none))
			return NOT_TRIVIAL;
		if (dwarf_tag(&child) != DW_TAG_subprogram)
			continue;
		if (str_starts(dwarf_diename(&child) ?: "", "~") && is_user_provided(&child))
			return NOT_TRIVIAL;
		parameters =
			is_constructor(&child, class) ? parameters_if_copying(&child, class) : 0;
		if (parameters == 1 && is_user_provided(&child))
			return NOT_TRIVIAL;
		/* It copies if the others have defaults, which DWARF leaves out. */
		if (parameters > 1)
			worst = TRIVIALITY_UNKNOWN;
		any_deleted |= parameters == 1 && dwarf_hasattr(&child, DW_AT_deleted);
		any_usable |= parameters == 1 && !dwarf_hasattr(&child, DW_AT_deleted);
	}
	return any_deleted && !any_usable ? NOT_TRIVIAL : worst;
}

static enum triviality triviality(struct walk *walk, struct type type, int depth)
{
	_array_ struct member_list members = {};
	enum triviality worst;
	uint64_t stated;

	type = type_strip(type);
	if (--walk->budget < 0 || depth > NESTING_LIMIT)
		return TRIVIALITY_UNKNOWN;
	if (type_kind(type) == TYPE_ARRAY)
		return triviality(walk, type_target(type), depth + 1);
	if (!type_is_aggregate(type) || !type.die.addr)
		return TRIVIAL;
	type = type_strip(type_complete(walk->image, type));
	stated = die_number(&type.die, DW_AT_calling_convention, 0);
	if (stated == DW_CC_pass_by_value || stated == DW_CC_pass_by_reference)
		return stated == DW_CC_pass_by_value ? TRIVIAL : NOT_TRIVIAL;
	if (type_is_incomplete(type))
		return TRIVIALITY_UNKNOWN;
	worst = triviality_of_methods(type);
	type_members(type, &members);
	array_for_each(member, &members) {
		enum triviality each = triviality(walk, member->type, depth + 1);

		worst = MAX(worst, each);
	}
	return worst;
}

enum triviality class_triviality(struct image *image, struct type type)
{
	return triviality(&(struct walk){ image, CLASS_BUDGET }, type, 0);
}

static enum member_match find_own(struct type type, const struct member_list *members,
				  const char *name, struct class_member *found)
{
	array_for_each(member, members) {
		found->data = *member;
		if (str_equal(member->name, name))
			return MEMBER_DATA;
	}
	if (!type.die.addr)
		return MEMBER_NONE;
	die_for_each_child(child, &type.die) {
		found->declaration = child;
		if ((dwarf_tag(&child) == DW_TAG_member || dwarf_tag(&child) == DW_TAG_variable) &&
		    str_equal(dwarf_diename(&child), name))
			return MEMBER_STATIC;
	}
	return MEMBER_NONE;
}

/* Adds what one base class has to what the others had. */
static enum member_match combine(enum member_match so_far, struct class_member *found,
				 enum member_match match, const struct class_member *other)
{
	if (so_far <= MEMBER_HIDDEN && match > MEMBER_HIDDEN)
		*found = *other;
	if (so_far <= MEMBER_HIDDEN || match <= MEMBER_HIDDEN)
		return MAX(so_far, match);
	if (so_far == MEMBER_STATIC && match == MEMBER_STATIC &&
	    found->declaration.addr == other->declaration.addr)
		return MEMBER_STATIC;
	return so_far == MEMBER_VIRTUAL || match == MEMBER_VIRTUAL ? MEMBER_VIRTUAL
								   : MEMBER_AMBIGUOUS;
}

static enum member_match find(struct walk *walk, struct type type, const char *name,
			      struct class_member *found, int depth)
{
	_array_ struct member_list members = {};
	struct class_member inner = {};
	enum member_match match, each;

	type = type_strip(type_complete(walk->image, type));
	if (!type_is_aggregate(type))
		return MEMBER_NONE;
	if (--walk->budget < 0 || depth > NESTING_LIMIT || type_is_incomplete(type))
		return MEMBER_HIDDEN;
	type_members(type, &members);
	match = find_own(type, &members, name, found);
	if (match)
		return match;
	array_for_each(member, &members) {
		each = member->name ? MEMBER_NONE
				    : find(walk, member->type, name, &inner, depth + 1);
		inner.data.bit_offset += member->bit_offset;
		/* An anonymous struct's members are the class's own, and hide those of a base. */
		if (each == MEMBER_DATA && !type_name(member->type)) {
			*found = inner;
			return each;
		}
		match = combine(match, found, each, &inner);
	}
	if (!type.die.addr)
		return match;
	die_for_each_child(child, &type.die) {
		if (dwarf_tag(&child) != DW_TAG_inheritance ||
		    !die_number(&child, DW_AT_virtuality, DW_VIRTUALITY_none))
			continue;
		each = find(walk, type_of_die(&child), name, &inner, depth + 1);
		match = combine(match, found, each == MEMBER_DATA ? MEMBER_VIRTUAL : each, &inner);
	}
	return match;
}

enum member_match class_find_member(struct image *image, struct type type, const char *name,
				    struct class_member *found)
{
	return find(&(struct walk){ image, CLASS_BUDGET }, type, name, found, 0);
}
