/* The inlined copies in an image's DWARF, by name: skimmed for, or after many searches indexed. */
#pragma once

#include "symbols/dwarf/debuginfo.h"
#include "util/map.h"

struct inlined_index {
	struct map copies; /* a function's name, to a struct die_list: each copy, then its host */
	size_t searches;
	bool complete;
	bool skim_only; /* for the check of the one way against the other */
};

/*
 * @copy is an inlined one in the compiled function @host, or it is @host. Returns whether to go on.
 */
typedef bool inlined_visitor(Dwarf_Die *copy, Dwarf_Die *host, void *context);

/* Visits the copies of each function that matches the glob. With @plain_walk, nothing is skimmed.
 */
void inlined_find(struct debuginfo *info, const char *pattern, bool plain_walk,
		  inlined_visitor *visit, void *context);

/* Whether @copy is the rest of a function that gcc split, and so no call. */
bool die_is_inlined_part(Dwarf_Die *copy, Dwarf_Die *enclosing);

struct inlined_index *debuginfo_inlined_index(struct debuginfo *info);
