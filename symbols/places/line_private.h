/* What line.c and line_list.c share. */
#pragma once

#include "symbols/places/line.h"
#include "symbols/places/line_starts.h"

/* A source function, in a unit that has a copy of it. */
struct source_function {
	struct line_unit unit;
	int first;
};

struct source_functions {
	ARRAY_OF(struct source_function);
};

/* Adds the source functions of @entries, once for each unit. Their units are not read yet. */
struct error *source_functions_of(const struct place_list *entries,
				  struct source_functions *functions);
/* The error for a line that is not in @ranges, with the nearest that are. */
_error_ struct error *line_has_no_code(const struct line_ranges *ranges, int line, bool relative);
