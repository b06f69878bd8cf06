/* The parts of the table format, which `top` and the HTML page use too. */
#pragma once

#include "views/page.h"
#include "views/view.h"

/* The machine, the duration and the filters. */
void table_put_origin(struct text_page *page, const struct recording *recording, enum style style);
/* Those, and the time lost sleeping and spinning. */
void table_put_summary(struct text_page *page, const struct recording *recording);
void table_put_stuck(struct text_page *page, const struct recording *recording,
		     const struct view *view);
/* The scopes, then the sites of `add --locks`. */
void table_put_probes(struct text_page *page, const struct recording *recording,
		      const struct view *view);
/* What was named, lost and not seen, and what that cost. */
void table_put_footer(struct text_page *page, const struct recording *recording);

void table_put_heading(struct text_page *page, const struct view *view);
/* A row's figures and name, without the line's end. */
void table_put_row(struct text_page *page, const struct recording *recording,
		   const struct rec_row *row);
/* The indented lines beneath a row. */
void table_put_details(struct text_page *page, const struct recording *recording,
		       const struct rec_row *row, const struct view *view);
/* The sentence that stands in place of no rows. */
void table_put_nothing(struct text_page *page, const struct recording *recording,
		       const struct view *view);
void table_put_histogram(struct text_page *page, const char *title, const struct stats *stats);
/* The frames from the @first on, one a line. */
void table_put_stack(struct text_page *page, const struct rec_stack *stack, size_t first,
		     size_t indent);
