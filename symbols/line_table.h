/*
 * From an address to its file and line. libdw answers only after storing and sorting every row of
 * the unit's line program. This runs the program once, keeping a few bookmarks to resume from.
 */
#pragma once

#include "symbols/cursor.h"

struct line_position {
	uint64_t file; /* an index in the unit's file_table */
	uint32_t line;
};

struct line_table;

/* NULL if the program is damaged, or of a kind that is not understood here. */
struct line_table *line_table_read(struct bytes lines, uint64_t offset);
void line_table_free(struct line_table *table);
/* Of several rows at one address, the last counts. */
bool line_table_find(const struct line_table *table, uint64_t address,
		     struct line_position *position);
