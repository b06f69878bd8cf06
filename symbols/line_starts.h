/* Where the runs of one line start in one compiled function. */
#pragma once

#include "symbols/function.h"
#include "symbols/line_body.h"

#define DOUBT_SHARED "the line starts there on some paths, and is already running on others"

struct line_start {
	struct site site;
	unsigned int view;
	const struct declaration *function; /* NULL if unknown */
	uint32_t copy;			    /* NO_COPY if unknown */
	const char *doubt;		    /* why a probe there might count wrongly; or NULL */
};

struct line_starts {
	ARRAY_OF(struct line_start);
};

/* For a body that marks its statements. */
void starts_by_statements(const struct line_body *body, const struct function *function, int line,
			  struct line_starts *starts);
/* For any other, from the line's calls, stores and branches. */
void starts_by_effects(const struct line_body *body, const struct function *function, int line,
		       struct line_starts *starts);
