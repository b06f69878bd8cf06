/* A compiled function as the DWARF has it: its rows, and the functions that were inlined into it.
 */
#pragma once

#include "symbols/places/line_unit.h"

#define NO_COPY UINT32_MAX

struct source_position {
	const char *file;
	int line;
	uint32_t column;
};

/* The function itself, or an inlined copy in it. */
struct function_copy {
	Dwarf_Die die;
	uint32_t parent; /* or NO_COPY */
	struct declaration declaration;
	struct source_position call;
};

/* A line of the unit's file that has code or an inlined call in the function that starts at @first.
 */
struct line_use {
	int first, line;
};

struct line_body {
	const struct line_unit *unit;
	Dwarf_Die die;
	struct line_rows rows; /* by address */
	/*
	 * When gcc optimises, it marks the start of each statement with an is_stmt row, which
	 * follows the flow of control and not the instructions. Other rows only say whose an
	 * instruction is.
	 */
	bool marks_statements;
	/* The rest is filled in by line_body_read_copies(). */
	ARRAY(struct function_copy) copies; /* each before those inside it */
	ARRAY(struct copy_extent) extents;
	ARRAY(struct line_use) uses;
};

void line_body_read_rows(struct line_body *body, const struct line_unit *unit, Dwarf_Die *function);
void line_body_read_copies(struct line_body *body);
void line_body_free(struct line_body *body);

/* The compiled function, or NULL if it has no symbol. */
const struct symbol *line_body_symbol(const struct line_body *body);
/* The row that describes the code at @address, or NULL. */
const struct line_row *line_body_row_at(const struct line_body *body, uint64_t address);
/* The innermost copy that has the code at @address, or NO_COPY. */
uint32_t line_body_copy_at(const struct line_body *body, uint64_t address);
/*
 * The function that a line of the unit's file belongs to, or NULL. A statement without code can lie
 * in another function's range, so this goes by lines. @sure is false if it could also be a
 * lambda's.
 */
const struct declaration *line_body_owner(const struct line_body *body, int line, bool *sure);
/* Whether it is a copy of the function that starts at line @first of the unit's file. */
bool copy_is_of(const struct line_body *body, const struct function_copy *copy, int first);
/* For a copy of a function in the unit's file. */
bool copy_marks_statements(const struct line_body *body, const struct function_copy *copy);
