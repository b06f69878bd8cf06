/* The ranked rows of the table, and what stands beneath each. */
#include "views/table.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "util/format.h"

#define NAME_COLUMN 39
#define DETAIL_COLUMN 19
#define DETAILS_SHOWN 3
#define BAR_WIDTH 36

/* Column 49 of 80. A wider page gives the names before it more room. */
static size_t source_column(const struct text_page *page)
{
	return MIN(page->width - 31, 64);
}

void table_put_stack(struct text_page *page, const struct rec_stack *stack, size_t first,
		     size_t indent)
{
	for (size_t i = first; stack && i < stack->count; i++) {
		const struct rec_frame *frame = &stack->frames[i];

		page_name(page, STYLE_PLAIN, indent, indent, frame->function ?: "unknown");
		if (frame->inlined)
			page_name(page, STYLE_FAINT, 1, indent, "(inlined)");
		page_source(page, source_column(page), frame);
		page_end_line(page);
	}
}

/* One line for each power of two. */
void table_put_histogram(struct text_page *page, const char *title, const struct stats *stats)
{
	uint64_t counts[64], most = stats_by_power(stats, counts);
	int first = 0, last = 63;

	while (last >= 0 && !counts[last])
		last--;
	while (first < last && !counts[first])
		first++;
	for (int power = first; power <= last; power++) {
		int length = (int)((double)counts[power] / (double)most * (BAR_WIDTH - 1)) +
			     !!counts[power];

		page_put(page, STYLE_PLAIN, "    %-8s  under %7s %7s  ",
			 power == first ? title : "",
			 format_rough_time(power < 63 ? 2ULL << power : UINT64_MAX).text,
			 format_count(counts[power]).text);
		page_put(page, STYLE_GOOD, "%.*s", length, "####################################");
		page_end_line(page);
	}
}

static void start_detail(struct text_page *page, const char *title, uint64_t part, uint64_t whole)
{
	page_put(page, STYLE_PLAIN, "    %-8s%5s  ", title, format_share(part, whole).text);
}

/* A list beneath a row leaves out slivers, and says what it left out. */
static bool is_listed(size_t index, uint64_t part, uint64_t whole, const struct view *view)
{
	return !index || !view->limit || (index < DETAILS_SHOWN && part >= whole / 100);
}

static void put_rest(struct text_page *page, size_t count, uint64_t part, uint64_t whole)
{
	if (!count || part < whole / 100)
		return;
	start_detail(page, "", part, whole);
	page_put(page, STYLE_FAINT, "%zu more", count);
	page_end_line(page);
}

static void put_list(struct text_page *page, const struct recording *recording,
		     const struct rec_lock *lock, enum rows_by key, const char *title,
		     const struct view *view)
{
	bool mixed = lock_only_mode(lock) == WAIT_EXCLUSIVE;
	uint64_t whole = lock->waits.total_ns, rest = 0;
	_rows_ struct rows rows = {};
	size_t left = 0;

	rows_collect(&rows, recording, lock, key);
	array_for_each(row, &rows) {
		if (!is_listed(row->rank, row->waits.total_ns, whole, view)) {
			rest = add_capped(rest, row->waits.total_ns);
			left++;
			continue;
		}
		start_detail(page, row->rank ? "" : title, row->waits.total_ns, whole);
		page_words(page, STYLE_PLAIN, DETAIL_COLUMN + 2, "%s", row->label);
		if (mixed && row->mode)
			page_words(page, STYLE_PLAIN, DETAIL_COLUMN + 2, " (%s)",
				   wait_mode_name(row->mode));
		page_source(page, source_column(page), rec_stack_caller(row->stack));
		page_end_line(page);
		if (view->stacks)
			table_put_stack(page, row->stack, 1, DETAIL_COLUMN + 2);
	}
	put_rest(page, left, rest, whole);
}

static void put_instances(struct text_page *page, const struct rec_lock *lock)
{
	const struct rec_instance *hottest;

	if (lock->instance_count < 2 || !lock->instances.count)
		return;
	hottest = lock->instances.items[0];
	page_put(page, STYLE_PLAIN, "    1 of %s instances has %s",
		 format_exact_count(lock->instance_count).text,
		 format_share(hottest->waits.total_ns, lock->waits.total_ns).text);
	if (hottest->name && !str_equal(hottest->name, lock->id.name))
		page_words(page, STYLE_PLAIN, 6, ": %s", hottest->name);
	page_end_line(page);
}

static void put_holders(struct text_page *page, const struct recording *recording,
			const struct rec_lock *lock, const struct view *view)
{
	uint64_t unknown = lock_unknown_holder_ns(lock);

	if (!lock->holders.count) {
		page_words(page, STYLE_PLAIN, 14, "    held by   not seen%s%s",
			   lock->holder_hint ? "; " : "", lock->holder_hint ?: "");
		page_end_line(page);
		return;
	}
	put_list(page, recording, lock, view->stacks ? ROWS_BY_HOLDER_STACK : ROWS_BY_HOLDER,
		 "held by", view);
	if (unknown && unknown >= lock->waits.total_ns / 200) {
		start_detail(page, "", unknown, lock->waits.total_ns);
		page_put(page, STYLE_PLAIN, "unknown");
		page_end_line(page);
	}
}

static void put_lock_name(struct text_page *page, const struct rec_lock *lock, enum style style,
			  size_t indent)
{
	_free_ char *label = lock_kind_label(lock), *kind = xasprintf("(%s)", label);

	page_name(page, style, 0, indent, lock->id.name);
	page_name(page, STYLE_PLAIN, 1, indent, kind);
}

static void put_shares(struct text_page *page, const struct rec_row *row, const struct view *view)
{
	uint64_t rest = 0;
	size_t left = 0;

	for (size_t i = 0; i < row->shares.count; i++) {
		const struct row_share *share = &row->shares.items[i];

		if (!is_listed(i, share->total_ns, row->waits.total_ns, view)) {
			rest = add_capped(rest, share->total_ns);
			left++;
			continue;
		}
		start_detail(page, i ? "" : "on", share->total_ns, row->waits.total_ns);
		page_name(page, STYLE_PLAIN, 0, DETAIL_COLUMN, share->lock->id.name);
		page_words(page, STYLE_PLAIN, DETAIL_COLUMN, " (%s)",
			   share->lock->id.type ?: "lock");
		page_end_line(page);
	}
	put_rest(page, left, rest, row->waits.total_ns);
}

/* Tasks and cgroups are never estimated, but where a task waited or took a lock may be. */
static bool has_sampled_callers(const struct rec_row *row)
{
	bool sampled = row->lock && row->lock->sampled_waits;

	array_for_each(share, &row->shares)
		sampled |= row->stack && share->lock->sampled_waits;
	return sampled;
}

void table_put_details(struct text_page *page, const struct recording *recording,
		       const struct rec_row *row, const struct view *view)
{
	_free_ char *source = frame_source(rec_stack_caller(row->stack));

	if (row->lock) {
		put_instances(page, row->lock);
		put_list(page, recording, row->lock,
			 view->stacks ? ROWS_BY_CALLER_STACK : ROWS_BY_CALLER, "waits", view);
		put_holders(page, recording, row->lock, view);
	} else {
		if (source) {
			page_words(page, STYLE_PLAIN, 14, "    at        %s", source);
			page_end_line(page);
		}
		if (view->stacks)
			table_put_stack(page, row->stack, 1, 14);
		put_shares(page, row, view);
	}
	if (has_sampled_callers(row)) {
		page_words(page, STYLE_PLAIN, 14,
			   "    sampled   the split by caller is an estimate");
		page_end_line(page);
	}
	if (view->histograms)
		table_put_histogram(page, "spread", &row->waits);
}

void table_put_heading(struct text_page *page, const struct view *view)
{
	_free_ char *name = xstrdup(group_by_names[view->by]);

	for (char *letter = name; *letter; letter++)
		*letter = (char)toupper(*letter);
	page_put(page, STYLE_HEADING, "SHARE    WAIT   WAITS     P99     MAX  %s", name);
	page_end_line(page);
}

void table_put_row(struct text_page *page, const struct recording *recording,
		   const struct rec_row *row)
{
	page_put(page, STYLE_PLAIN, "%5s %7s %7s %7s %7s  ",
		 format_share(row->waits.total_ns, recording->total.total_ns).text,
		 format_time(row->waits.total_ns).text, format_count(row->waits.count).text,
		 format_rough_time(stats_percentile(&row->waits, 99)).text,
		 format_rough_time(row->waits.max_ns).text);
	if (row->lock) {
		put_lock_name(page, row->lock, STYLE_NAME, NAME_COLUMN);
		return;
	}
	page_words(page, STYLE_NAME, NAME_COLUMN, "%s", row->label);
	if (row->mode)
		page_words(page, STYLE_PLAIN, NAME_COLUMN, " (%s)", wait_mode_name(row->mode));
}

void table_put_nothing(struct text_page *page, const struct recording *recording,
		       const struct view *view)
{
	if (recording->total.count)
		page_words(page, STYLE_PLAIN, 0, "No %s is known for any of the %s waits.",
			   group_by_names[view->by],
			   format_exact_count(recording->total.count).text);
	else if (recording->stuck.count)
		page_words(page, STYLE_PLAIN, 0, "No other lock was contended.");
	else
		page_words(page, STYLE_PLAIN, 0, "No lock was contended%s.",
			   recording->filters.count ? " within these filters" : "");
	page_end_line(page);
}

static void start_remainder(struct text_page *page, const struct recording *recording, uint64_t ns)
{
	page_put(page, STYLE_PLAIN, "%5s %7s  ", format_share(ns, recording->total.total_ns).text,
		 format_time(ns).text);
}

static void put_rows(struct text_page *page, const struct recording *recording,
		     const struct view *view)
{
	uint64_t hidden = 0, unaccounted = recording->total.total_ns;
	const char *noun = group_by_names[view->by];
	_rows_ struct rows rows = {};
	size_t shown;

	rows_collect(&rows, recording, NULL, rows_key(view->by, view->stacks));
	rows_sort(&rows, view->sort);
	shown = rows_shown(rows.count, view->limit);
	if (!rows.count) {
		table_put_nothing(page, recording, view);
		return;
	}
	table_put_heading(page, view);
	array_for_each(row, &rows) {
		unaccounted = subtract_capped(unaccounted, row->waits.total_ns);
		if (row >= rows.items + shown) {
			hidden = add_capped(hidden, row->waits.total_ns);
			continue;
		}
		table_put_row(page, recording, row);
		page_end_line(page);
		table_put_details(page, recording, row, view);
	}
	if (shown < rows.count) {
		start_remainder(page, recording, hidden);
		page_put(page, STYLE_PLAIN, "in %zu more %s%s (--limit 0 shows all)",
			 rows.count - shown, noun, rows.count - shown == 1 ? "" : "s");
		page_end_line(page);
	}
	if (unaccounted > recording->total.total_ns / 1000) {
		start_remainder(page, recording, unaccounted);
		page_put(page, STYLE_PLAIN, "with no known %s", noun);
		page_end_line(page);
	}
}

void format_table(const struct recording *recording, const struct view *view, struct text *out)
{
	struct text_page page = page_start(view, out);

	table_put_summary(&page, recording);
	page_gap(&page);
	table_put_stuck(&page, recording, view);
	page_gap(&page);
	put_rows(&page, recording, view);
	page_gap(&page);
	table_put_probes(&page, recording, view);
	page_gap(&page);
	table_put_footer(&page, recording);
}
