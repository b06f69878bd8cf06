/* Where the runs of one line start in one compiled function. */
#pragma once

#include "symbols/code/function.h"
#include "symbols/places/line_body.h"

#define DOUBT_SHARED "the line starts there on some paths, and is already running on others"

#define DOUBT_MERGED "the optimiser may have made that code serve another line too"

struct line_start {
	struct site site;
	unsigned int view;
	const struct declaration *function; /* NULL if unknown */
	uint32_t copy;			    /* NO_COPY if unknown */
	const char *doubt;		    /* why a probe there might count wrongly; or NULL */
	bool has_effect; /* the line starts with a call or a store, so it cannot run without code */
	const struct insn *effect; /* which shows that the line runs, if no mark does; or NULL */
};

struct line_starts {
	ARRAY_OF(struct line_start);
};

/* Whether the line has code or marks in the body. If so, the body's copies have been read. */
bool line_body_has(struct line_body *body, int line);
/* Fills the empty @starts, by address. */
void line_starts_in(const struct line_body *body, int line, struct line_starts *starts);

/* An instruction of no line that does what @effect does, as merged copies leave; or NULL. */
const struct insn *line_body_merged_effect(const struct line_body *body, const struct insn *effect);

/* The two ways that it has: by gcc's marks, and by the calls, stores and branches of one copy. */
void starts_by_statements(const struct line_body *body, const struct function *function, int line,
			  struct line_starts *starts);
void starts_by_effects(const struct line_body *body, const struct function *function, uint32_t copy,
		       int line, struct line_starts *starts);
/* Whether the line's first effect in the copy is a call or a store. A branch can be optimised away.
 */
bool line_has_effect(const struct line_body *body, const struct function *function, uint32_t copy,
		     int line);
