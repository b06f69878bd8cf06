/* What C++ adds to a struct: base classes, static members, and constructors that must run. */
#pragma once

#include "symbols/dwarf/debuginfo.h"
#include "symbols/dwarf/type.h"

enum triviality {
	TRIVIAL,
	TRIVIALITY_UNKNOWN,
	NOT_TRIVIAL,
};

/* Whether a call may pass the type as plain bytes: "trivial for the purposes of calls". */
enum triviality class_triviality(struct image *image, struct type type);

enum member_match {
	MEMBER_NONE,
	MEMBER_HIDDEN, /* not found, but the class or a base is only declared */
	MEMBER_DATA,
	MEMBER_STATIC,
	MEMBER_VIRTUAL, /* in a virtual base, whose offset only the vtable knows */
	MEMBER_AMBIGUOUS,
};

struct class_member {
	struct member data;
	Dwarf_Die declaration; /* of a static one */
};

/* Looks @name up as the language does, in a C struct or union too. */
enum member_match class_find_member(struct image *image, struct type type, const char *name,
				    struct class_member *found);
