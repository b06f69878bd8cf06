/* What the files about an image's DWARF share. For symbols/ only. */
#pragma once

#include "symbols/cursor.h"
#include "symbols/inlined.h"
#include "util/map.h"

/* A range of code, and the unit or function that it belongs to. */
struct span {
	uint64_t start, end;
	Dwarf_Die die;
};

struct span_list {
	ARRAY_OF(struct span);
};

struct debuginfo {
	struct image *image;
	struct elf_file *file, *shared_file;
	Dwarf *dwarf, *shared; /* dwz moves what several files have in common into a shared one */
	struct span_list units;
	bool units_read;
	struct map functions; /* a unit's Dwarf_CU, to the span_list of its functions */
	struct map paths;     /* the address of a raw path, to the tidy one */
	struct map tidy_paths;
	struct bytes lines, line_strings;
	struct map file_tables, line_tables; /* by Dwarf_CU */
	struct inlined_index inlined;
	Dwarf_CFI *eh_frame;
};
