/* The ranked rows of the table, and the order of its parts. */
#include "views/table.h"

#include "recording/coverage.h"
#include "util/format.h"

#define ELSEWHERE_SHOWN 3
#define WAITS_HEADING "SHARE    WAIT   WAITS     P99     MAX  "
#define TIME_HEADING "SHARE    WAIT  "

static const struct {
	const char *heading, *noun;
} groupings[GROUP_BY_COUNT] = {
	[GROUP_BY_LOCK] = { WAITS_HEADING "LOCK", "lock" },
	[GROUP_BY_CALLER] = { WAITS_HEADING "CALLER", "caller" },
	[GROUP_BY_HOLDER] = { WAITS_HEADING "HOLDER", "holder" },
	[GROUP_BY_TASK] = { WAITS_HEADING "TASK", "task" },
	[GROUP_BY_CGROUP] = { WAITS_HEADING "CGROUP", "cgroup" },
	[GROUP_BY_PROBE] = { WAITS_HEADING "PROBE", "probe" },
	[GROUP_BY_CAUSE] = { TIME_HEADING "CAUSE", "cause" },
	[GROUP_BY_WHAT] = { WAITS_HEADING "WHAT", "object" },
	[GROUP_BY_OTHER] = { TIME_HEADING "BLOCKED ELSEWHERE", "place" },
	[GROUP_BY_WORST] = { TIME_HEADING "BEGAN           WORST", "wait" },
};

void table_put_heading(struct text_page *page, const struct view *view)
{
	page_put_line(page, STYLE_HEADING, "%s", groupings[view->by].heading);
}

static void put_time(struct text_page *page, uint64_t ns, uint64_t whole_ns)
{
	page_put(page, STYLE_PLAIN, "%5s %7s ", format_share(ns, whole_ns).text,
		 format_time(ns).text);
}

static void put_name(struct text_page *page, const struct rec_row *row, size_t edge)
{
	size_t indent = page->column;

	if (row->lock) {
		_free_ char *label = lock_kind_label(row->lock), *kind = xasprintf("(%s)", label);

		page_name(page, STYLE_NAME, 0, indent, row->lock->id.name);
		page_name(page, STYLE_PLAIN, 1, indent, kind);
	} else if (edge > indent && *row->label == '/') {
		_free_ char *tail = page_tail(row->label, edge - indent);

		page_put(page, STYLE_NAME, "%s", tail);
	} else {
		page_words(page, STYLE_NAME, indent, "%s", row->label);
		if (row->mode)
			page_words(page, STYLE_PLAIN, indent, " (%s)", wait_mode_name(row->mode));
	}
}

void table_put_row(struct text_page *page, const struct recording *recording,
		   const struct rec_row *row, size_t edge)
{
	put_time(page, row->waits.total_ns, row->whole_ns);
	if (row->worst) {
		_free_ char *moment = table_moment(recording, row->worst->start_ns);

		page_put(page, STYLE_PLAIN, " %-14s ", moment);
	} else if (!row->cause && !row->other) {
		page_put(page, STYLE_PLAIN, "%7s %7s %7s ", format_count(row->waits.count).text,
			 format_rough_time(stats_percentile(&row->waits, 99)).text,
			 format_rough_time(row->waits.max_ns).text);
	}
	page_put(page, STYLE_PLAIN, " ");
	put_name(page, row, edge);
}

static void put_no_contention(struct text_page *page, const struct recording *recording)
{
	bool some = recording->stuck.count || recording->deadlocks.count;
	_strings_ struct strings hidden = {};
	_free_ char *types = NULL;

	recording_hidden_types(recording, &hidden);
	types = strings_join(&hidden, ", ");
	if (array_any(probe, &recording->probes, (*probe)->waits.count))
		page_words(page, STYLE_PLAIN, 0, "The only waits that ended are the probes'.");
	else if (hidden.count)
		page_words(page, STYLE_PLAIN, 0, "No %swait for a lock was seen.",
			   some ? "other " : "");
	else
		page_words(page, STYLE_PLAIN, 0, "No %slock was contended%s.", some ? "other " : "",
			   recording->filters.count ? " within these filters" : "");
	if (hidden.count)
		page_words(page, STYLE_BAD, 0, " These types could not be seen, or not wholly: %s.",
			   types);
}

void table_put_nothing(struct text_page *page, const struct recording *recording,
		       const struct view *view)
{
	if (view->by == GROUP_BY_OTHER)
		page_words(page, STYLE_PLAIN, 0,
			   recording->tasks_sampled
				   ? "No sample found a task blocked on anything but a lock."
				   : "Blocked time outside locks was not measured.");
	else if (!recording->total.count)
		put_no_contention(page, recording);
	else if (view->by == GROUP_BY_WORST)
		page_words(page, STYLE_PLAIN, 0, "None of the %s waits was kept singly.",
			   format_exact_count(recording->total.count).text);
	else
		page_words(page, STYLE_PLAIN, 0, "No %s is known for any of the %s waits.",
			   groupings[view->by].noun,
			   format_exact_count(recording->total.count).text);
	page_end_line(page);
}

/* Some of the rows, which are shares of one whole. Returns the part of it that none of them has. */
static uint64_t put_range(struct text_page *page, const struct recording *recording,
			  const struct view *view, const struct rec_row *rows, size_t count)
{
	size_t shown = rows_shown(count, view->limit);
	uint64_t hidden = 0, rest = rows->whole_ns;

	for (size_t i = 0; i < count; i++) {
		rest = subtract_capped(rest, rows[i].waits.total_ns);
		if (i >= shown) {
			hidden = add_capped(hidden, rows[i].waits.total_ns);
			continue;
		}
		table_put_row(page, recording, &rows[i], 0);
		page_end_line(page);
		table_put_details(page, recording, &rows[i], view);
	}
	if (shown < count) {
		put_time(page, hidden, rows->whole_ns);
		page_put_line(page, STYLE_PLAIN, " in %zu more %s%s (--limit 0 shows all)",
			      count - shown, groupings[view->by].noun,
			      count - shown == 1 ? "" : "s");
	}
	return rest;
}

void table_put_rows(struct text_page *page, const struct recording *recording,
		    const struct view *view)
{
	_rows_ struct rows rows = {};
	uint64_t rest = 0;
	size_t counted;

	rows_collect(&rows, recording, NULL, rows_key(view->by, view->stacks));
	rows_sort(&rows, view->sort);
	counted = array_partition_point(row, &rows, !row_is_futex(row));
	if (!rows.count)
		table_put_nothing(page, recording, view);
	if (counted) {
		table_put_heading(page, view);
		rest = put_range(page, recording, view, rows.items, counted);
	}
	if (rest > recording->total.total_ns / 1000 && view->by != GROUP_BY_WORST) {
		put_time(page, rest, recording->total.total_ns);
		page_put_line(page, STYLE_PLAIN, " with no known %s", groupings[view->by].noun);
	}
	if (counted == rows.count)
		return;
	page_gap(page);
	page_put_line(page, STYLE_HEADING, TIME_HEADING "ASLEEP IN FUTEXES, idle or not");
	put_range(page, recording, view, rows.items + counted, rows.count - counted);
}

void table_put_elsewhere(struct text_page *page, const struct recording *recording,
			 const struct view *view)
{
	_rows_ struct rows rows = {};

	rows_collect(&rows, recording, NULL, rows_key(GROUP_BY_OTHER, view->stacks));
	table_put_heading(page, &(struct view){ .by = GROUP_BY_OTHER });
	array_for_each(row, &rows) {
		if (row->rank == ELSEWHERE_SHOWN || row_is_futex(row) ||
		    (row->rank && row->waits.total_ns < row->whole_ns / 20))
			break;
		table_put_row(page, recording, row, 0);
		page_end_line(page);
		if (view->stacks)
			table_put_details(page, recording, row, view);
	}
}

void format_table(const struct recording *recording, const struct view *view, struct text *out)
{
	struct text_page page = page_start(view, out);

	table_put_origin(&page, recording, STYLE_HEADING);
	if (recording->deadlocks.count) {
		page_gap(&page);
		table_put_deadlocks(&page, recording, view);
		page_gap(&page);
	}
	table_put_headline(&page, recording);
	page_gap(&page);
	table_put_stuck(&page, recording, view, STUCK_FIRST);
	page_gap(&page);
	if (table_put_verdict(&page, recording) && view->by != GROUP_BY_OTHER)
		table_put_elsewhere(&page, recording, view);
	page_gap(&page);
	table_put_rows(&page, recording, view);
	page_gap(&page);
	table_put_worst(&page, recording, view->by != GROUP_BY_WORST && view->by != GROUP_BY_OTHER);
	page_gap(&page);
	table_put_stuck(&page, recording, view, STUCK_LAST);
	page_gap(&page);
	table_put_probes(&page, recording, view);
	page_gap(&page);
	table_put_footer(&page, recording);
}
