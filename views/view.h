/* How a recording is to be shown, and the formats that show it. Each appends to a text. */
#pragma once

#include "recording/recording.h"
#include "util/text.h"

enum view_by {
	VIEW_BY_LOCK,
	VIEW_BY_CALLER,
	VIEW_BY_HOLDER,
	VIEW_BY_TASK,
	VIEW_BY_CGROUP,
	VIEW_BY_PROBE,
	VIEW_BY_COUNT,
};

enum view_sort {
	VIEW_SORT_WAIT,
	VIEW_SORT_WAITS,
	VIEW_SORT_MAX,
	VIEW_SORT_AVG,
	VIEW_SORT_P50,
	VIEW_SORT_P99,
	VIEW_SORT_NAME,
	VIEW_SORT_COUNT,
};

enum view_format {
	VIEW_TABLE,
	VIEW_JSON,
	VIEW_CSV,
	VIEW_FOLDED,
	VIEW_HTML,
	VIEW_PROMETHEUS,
};

/* The words for these on the command line, each list ended by NULL. */
extern const char *const view_by_names[], *const view_sort_names[], *const view_format_names[];

struct view {
	enum view_format format;
	enum view_by by;
	enum view_sort sort;
	size_t limit; /* 0: all */
	bool histograms, stacks, colour;
	size_t width; /* of a table; 0: 80 columns */
};

void format_table(const struct recording *recording, const struct view *view, struct text *out);
/* Always the whole recording, whatever the view. */
void format_json(const struct recording *recording, struct text *out);
void format_csv(const struct recording *recording, const struct view *view, struct text *out);
void format_folded(const struct recording *recording, const struct view *view, struct text *out);
void format_html(const struct recording *recording, const struct view *view, struct text *out);
void format_prometheus(const struct recording *recording, const struct view *view,
		       struct text *out);
/* Whichever of them @view asks for. */
void view_render(const struct recording *recording, const struct view *view, struct text *out);
