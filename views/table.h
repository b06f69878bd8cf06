/* The parts of the table format, which `top` and the HTML page use too. */
#pragma once

#include "views/page.h"
#include "views/view.h"

/* table_summary.c */
/* The machine, the duration and the filters. */
void table_put_origin(struct text_page *page, const struct recording *recording, enum style style);
/* The time lost sleeping on locks, spinning, and blocked elsewhere. */
void table_put_headline(struct text_page *page, const struct recording *recording);
/* If more time was lost elsewhere than on locks, says so, and returns true. */
bool table_put_verdict(struct text_page *page, const struct recording *recording);
/* What was named, explained, lost and not seen, and what that cost. */
void table_put_footer(struct text_page *page, const struct recording *recording);

/* table_stalls.c */
void table_put_deadlocks(struct text_page *page, const struct recording *recording,
			 const struct view *view);
/* Waits that may be by design come after the rows, unless there is no real stall to make way for.
 */
enum stuck_place {
	STUCK_FIRST,
	STUCK_LAST,
};

/* The open waits that belong there, and are in no deadlock. */
void table_put_stuck(struct text_page *page, const struct recording *recording,
		     const struct view *view, enum stuck_place place);
/* The longest @count single waits. */
void table_put_worst(struct text_page *page, const struct recording *recording, size_t count);
/* "12:00:03.2 UTC", or "+3.2 s" if the recording has no date. The caller frees it. */
char *table_moment(const struct recording *recording, int64_t time_ns);

/* table_probes.c: the scopes, then the sites of `add --locks`. */
void table_put_probes(struct text_page *page, const struct recording *recording,
		      const struct view *view);

/* table.c */
void table_put_heading(struct text_page *page, const struct view *view);
/* A row's figures and name, without the line's end. A path is cut at its start to end by @edge. */
void table_put_row(struct text_page *page, const struct recording *recording,
		   const struct rec_row *row, size_t edge);
/* The sentence that stands in place of no rows. */
void table_put_nothing(struct text_page *page, const struct recording *recording,
		       const struct view *view);
/* All the rows of @view, and what stands beneath them. */
void table_put_rows(struct text_page *page, const struct recording *recording,
		    const struct view *view);
/* The few largest other waits. */
void table_put_elsewhere(struct text_page *page, const struct recording *recording,
			 const struct view *view);

/* table_details.c */
/* The indented lines beneath a row. */
void table_put_details(struct text_page *page, const struct recording *recording,
		       const struct rec_row *row, const struct view *view);
void table_put_histogram(struct text_page *page, const char *title, const struct stats *stats);
/* The frames from the @first on, one a line, but no more than @most of them. */
void table_put_frames(struct text_page *page, const struct rec_stack *stack, size_t first,
		      size_t most, size_t indent);
#define table_put_stack(page, stack, first, indent) \
	table_put_frames(page, stack, first, SIZE_MAX, indent)
