/* One source file in one DWARF unit: the functions that it declares, and those that hold its code.
 */
#pragma once

#include "symbols/dwarf/debuginfo.h"

/* Where a function starts in the source. */
struct declaration {
	const char *name;
	const char *file;
	int line;
	bool stated; /* by the DIE itself, and not inferred */
};

struct line_unit {
	struct image *image;
	struct debuginfo *info;
	Dwarf_Die die;
	const char *file;
	/* The rest is filled in by line_unit_read(). */
	ARRAY(struct declaration) declarations; /* in @file; after LTO they are in another unit */
	struct die_list functions;		/* all that were compiled and not discarded */
	bool by_gcc, by_clang;
	bool unoptimised; /* by the switches that gcc has recorded */
	bool nests;	  /* its language has functions inside functions */
};

struct line_units {
	ARRAY_OF(struct line_unit);
};

/* Adds a unit for each file, in each unit of the images, that @wanted means. Fails if none does. */
struct error *line_units_of_file(struct image *const *images, size_t count, const char *wanted,
				 struct line_units *units);
void line_unit_read(struct line_unit *unit);
void line_unit_free(struct line_unit *unit);
/* Of a function or an inlined copy. */
struct declaration declaration_of(struct debuginfo *info, Dwarf_Die *function);
