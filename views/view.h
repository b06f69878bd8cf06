/* How a recording is to be shown, and the formats that show it. Each appends to a text. */
#pragma once

#include "recording/diff.h"
#include "util/text.h"

enum view_format {
	VIEW_TABLE,
	VIEW_JSON,
	VIEW_CSV,
	VIEW_FOLDED,
	VIEW_HTML,
	VIEW_TRACE,
	VIEW_PROMETHEUS,
};

/* The words for these on the command line, ended by NULL. */
extern const char *const view_format_names[];

struct view {
	enum view_format format;
	enum group_by by;
	enum row_order sort;
	size_t limit; /* 0: all */
	bool histograms, stacks, colour;
	bool ascii;   /* the terminal has no block characters */
	size_t width; /* of a table; 0: 80 columns */
};

void format_table(const struct recording *recording, const struct view *view, struct text *out);
void format_csv(const struct recording *recording, const struct view *view, struct text *out);
void format_folded(const struct recording *recording, const struct view *view, struct text *out);
void format_html(const struct recording *recording, const struct view *view, struct text *out);
void format_trace(const struct recording *recording, struct text *out);
void format_prometheus(const struct recording *recording, const struct view *view,
		       struct text *out);
/* Whichever of them @view asks for. */
void view_render(const struct recording *recording, const struct view *view, struct text *out);

/* As a table, JSON or CSV. */
void diff_render(const struct diff *diff, const struct view *view, struct text *out);
