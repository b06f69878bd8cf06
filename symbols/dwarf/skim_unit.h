/* The raw reading of one DWARF unit, for symbols/dwarf/skim.c. Thread-safe, unlike libdw. */
#pragma once

#include "symbols/elf/cursor.h"

#define NAME_OFFSETS_MAX 3

struct skim_search {
	struct bytes info, abbreviations, strings, string_offsets, lines, line_strings;
	int tag; /* of the DIEs whose names are compared; 0 to look for a file */
	const char *name;
	size_t literal_length; /* how much of @name comes before any wildcard */
	bool is_glob;
	uint32_t offsets[NAME_OFFSETS_MAX]; /* where @name is in @strings */
	int offset_count;		    /* -1 if they are of no use */
	const bool
		*names_file; /* for each offset in @line_strings: the string there ends in @name */
};

/* The size of the unit at @offset, and where its first DIE is. 0 if there is no sound unit. */
size_t skim_unit_size(const struct skim_search *search, size_t offset, size_t *first_die);
/* False only if the unit certainly has no match. */
bool skim_unit_may_match(const struct skim_search *search, size_t offset);
