/*
 * A line has many marks in a line table: one for each statement of a macro, and for each copy that
 * the optimiser made. This picks those at which control enters the line, so that one execution of
 * it is one hit.
 */
#pragma once

#include "symbols/image.h"

/* A statement's start. */
struct mark {
	struct site site;
	int line;
	size_t order; /* among marks at one site, the lower comes first */
};

struct mark_list {
	ARRAY_OF(struct mark);
};

/*
 * Adds the marks of @line that control reaches from @entries without passing another of them. With
 * @exact, also those that it reaches from any other line's mark, as in a loop that was peeled.
 * @marks, which are those of one source function, get sorted.
 */
void line_flow_starts(struct image *image, struct mark_list *marks, const struct mark_list *entries,
		      int line, bool exact, struct mark_list *starts);
