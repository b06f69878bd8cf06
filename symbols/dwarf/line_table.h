/*
 * The rows of a unit's line program. libdw answers only after storing and sorting every row. This
 * runs the program once, keeping a few bookmarks to resume from.
 */
#pragma once

#include "symbols/elf/cursor.h"

struct line_state {
	uint64_t address;
	uint64_t file; /* an index in the unit's file_table */
	uint32_t line, column;
	uint32_t view; /* how many rows at this address come before it */
	bool is_stmt;
};

struct line_table;

/* Whether the code at @start is in the file, or else the linker discarded it. */
typedef bool line_sequence_test(uint64_t start, void *context);
/* The row describes the code up to @end, which is its own address if another row is there too. */
typedef void line_row_visitor(const struct line_state *row, uint64_t end, void *context);

/* NULL if the program is damaged. */
struct line_table *line_table_read(struct bytes lines, uint64_t offset, line_sequence_test *is_live,
				   void *context);
void line_table_free(struct line_table *table);
/* Of several rows at one address, the last counts. */
bool line_table_find(const struct line_table *table, uint64_t address, struct line_state *row);
/* Visits the rows from @start to before @end, by address and then by view. */
void line_table_visit(const struct line_table *table, uint64_t start, uint64_t end,
		      line_row_visitor *visit, void *context);
