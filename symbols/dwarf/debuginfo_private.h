/* What the files about an image's DWARF share. For symbols/ only. */
#pragma once

#include "symbols/dwarf/dwp.h"
#include "symbols/dwarf/inlined.h"
#include "symbols/elf/cursor.h"
#include "util/map.h"

/* A range of code, and the unit or function that it belongs to. */
struct span {
	uint64_t start, end;
	Dwarf_Die die;
};

struct span_list {
	ARRAY_OF(struct span);
};

struct split_units {
	ARRAY(struct dwp *) packages;
	bool packages_sought;
	char *package_reason; /* why a unit that they lack is not in the first; NULL if none is
				 there */
	struct map reasons;   /* a skeleton's Dwarf_CU, to why its unit is missing or to NULL */
	size_t missing_count;
	struct site first_site; /* in the first that is missing */
	const char *first_reason;
};

struct debuginfo {
	struct image *image;
	struct elf_file *file;
	Dwarf *dwarf;
	struct span_list units;
	bool units_read;
	struct map functions; /* a unit's Dwarf_CU, to the span_list of its functions */
	struct map paths;     /* the address of a raw path, to the tidy one */
	struct map tidy_paths;
	struct bytes lines, line_strings;
	struct map file_tables, line_tables; /* by Dwarf_CU */
	struct inlined_index inlined;
	struct split_units split;
	struct map dead_extents; /* by Dwarf_CU */
};

/* Replaces a skeleton by its unit in a .dwo or .dwp file, if that is found. */
void debuginfo_follow_skeleton(struct debuginfo *info, Dwarf_Die *unit);
void split_units_free(struct split_units *split);
/* Whether a function or a unit's range that starts here is live code. */
bool debuginfo_code_starts_at(struct debuginfo *info, uint64_t address);
