/* The formats of a comparison. */
#include <math.h>

#include "recording/cost.h"
#include "recording/open_time.h"
#include "util/clock.h"
#include "util/format.h"
#include "util/json_text.h"
#include "views/csv.h"
#include "views/table.h"
#include "views/view.h"

#define NAME_COLUMN 37
#define CAUSE_COLUMN 28

static uint64_t rounded(double value)
{
	return value >= 0x1p64 ? UINT64_MAX : (uint64_t)round(value);
}

static double growth(const struct diff_row *row)
{
	return row->after.rate - row->before.rate;
}

/* -1 for better, 1 for worse, and 0 for a change too small to show. */
static int direction(const struct diff_row *row)
{
	return fabs(growth(row)) <= row->before.rate / 1000 ? 0 : growth(row) > 0 ? 1 : -1;
}

static const char *match(const struct diff_row *row)
{
	if (!row->before.present || !row->after.present)
		return row->after.present ? "new" : "gone";
	return direction(row) > 0 ? "worse" : direction(row) ? "better" : "same";
}

static void put_figures(struct text_page *page, const struct diff_row *row)
{
	double ratio = row->before.rate > 0 ? row->after.rate / row->before.rate : INFINITY;
	enum style style = direction(row) > 0 ? STYLE_BAD : STYLE_GOOD;
	_free_ char *change = xasprintf("%s%s",
					growth(row) > 0	  ? "+"
					: growth(row) < 0 ? "-"
							  : "",
					format_time(rounded(fabs(growth(row)))).text);

	page_put(page, STYLE_PLAIN, "%8s %8s ", format_time(rounded(row->before.rate)).text,
		 format_time(rounded(row->after.rate)).text);
	page_put(page, direction(row) ? style : STYLE_PLAIN, "%9s ", change);
	if (!direction(row))
		page_put(page, STYLE_PLAIN, "%7s  ", "same");
	else if (isinf(ratio) || !row->after.present)
		page_put(page, style, "%7s  ", row->after.present ? "new" : "gone");
	else if (ratio >= 10)
		page_put(page, style, "%6sx  ", format_count(rounded(ratio)).text);
	else
		page_put(page, style, "%+6.*f%%  ", fabs(ratio - 1) < 0.1, 100 * (ratio - 1));
}

static void put_cause(struct text_page *page, const char *title, const struct diff_side *side)
{
	if (!side->cause)
		return;
	page_put(page, STYLE_FAINT, "%*s %4s  ", CAUSE_COLUMN - 7, title,
		 format_share(side->cause_ns, side->waits.total_ns).text);
	page_words_line(page, STYLE_PLAIN, CAUSE_COLUMN, "%s", side->cause);
}

static void put_section(struct text_page *page, const struct diff *diff, const struct view *view,
			int sign)
{
	size_t count = 0, hidden = 0;

	page_gap(page);
	array_for_each(row, &diff->rows) {
		_free_ char *types = strings_join(&row->types, ", ");

		if (direction(row) != sign)
			continue;
		if (!count++) {
			page_put(page, STYLE_HEADING, "%s",
				 sign > 0 ? "Worse"
				 : sign	  ? "Better"
					  : "The same");
			page_end_line(page);
		}
		if (view->limit && count > view->limit && !row->regressed) {
			hidden++;
			continue;
		}
		put_figures(page, row);
		page_words(page, STYLE_NAME, NAME_COLUMN, "%s", row->name);
		if (*types)
			page_words(page, STYLE_PLAIN, NAME_COLUMN, " (%s)", types);
		if (row->regressed)
			page_words(page, STYLE_BAD, NAME_COLUMN, " FAILS");
		page_end_line(page);
		put_cause(page, "cause before", &row->before);
		put_cause(page, "cause after", &row->after);
	}
	if (hidden) {
		page_put(page, STYLE_PLAIN, "  and %zu more (--limit 0 shows all)", hidden);
		page_end_line(page);
	}
}

static struct formatted gap_figure(const struct diff_side *side, bool saw_less)
{
	return side->present || !saw_less ? format_time(rounded(side->rate))
					  : (struct formatted){ "?" };
}

static void put_gaps(struct text_page *page, const struct diff *diff, const struct view *view)
{
	_free_ char *types = strings_join(&diff->uncompared, ", ");
	size_t shown = rows_shown(diff->gaps.count, view->limit);

	if (!diff->uncompared.count)
		return;
	page_gap(page);
	page_put(page, STYLE_HEADING, "Not compared");
	page_words_line(page, STYLE_PLAIN, 2, ", since only one could see all of: %s", types);
	for (size_t i = 0; i < shown; i++) {
		const struct diff_gap *gap = &diff->gaps.items[i];

		page_put(page, STYLE_PLAIN, "%8s %8s",
			 gap_figure(&gap->before, !gap->after_saw_less).text,
			 gap_figure(&gap->after, gap->after_saw_less).text);
		page_pad(page, NAME_COLUMN);
		page_words(page, STYLE_NAME, NAME_COLUMN, "%s", gap->name);
		page_words(page, STYLE_PLAIN, NAME_COLUMN, " (%s)", gap->type);
		if (diff->judged && strings_contain(&diff->blind, gap->type))
			page_words(page, STYLE_BAD, NAME_COLUMN, " FAILS");
		page_end_line(page);
	}
	if (shown < diff->gaps.count)
		page_put_line(page, STYLE_PLAIN, "  and %zu more (--limit 0 shows all)",
			      diff->gaps.count - shown);
}

/* A machine that hangs ends few waits, and would pass for a better one. */
static void put_open_waits(struct text_page *page, const struct recording *recording)
{
	uint64_t ns = recording_stalled_ns(recording) - recording->total.total_ns;

	if (recording->deadlocks.count)
		page_put_line(page, STYLE_BAD,
			      "        It has a DEADLOCK: `lprobe report` shows it.");
	if (ns >= NS_PER_S && ns > recording->total.total_ns / 10)
		page_put_line(page, STYLE_BAD,
			      "        %s in waits that had not ended is in no figure below.",
			      format_time(ns).text);
}

static void put_side(struct text_page *page, const char *title, const struct recording *recording)
{
	page_put(page, STYLE_HEADING, "%-8s", title);
	if (recording->origin.host)
		page_words(page, STYLE_PLAIN, 8, "%s, ", recording->origin.host);
	table_put_origin(page, recording, STYLE_PLAIN);
	put_open_waits(page, recording);
	if (recording->lost) {
		page_put(page, STYLE_BAD, "        Lost %s: `lprobe report` says of what.",
			 format_exact_count(recording->lost).text);
		page_end_line(page);
	}
	if (recording_sampled_waits(recording)) {
		page_put(page, STYLE_PLAIN, "        Its split by caller is an estimate.");
		page_end_line(page);
	}
}

static void render_table(const struct diff *diff, const struct view *view, struct text *out)
{
	struct text_page page = page_start(view, out);

	put_side(&page, "Before", diff->before);
	put_side(&page, "After", diff->after);
	page_gap(&page);
	page_put(&page, STYLE_HEADING, "  BEFORE    AFTER    CHANGE          WAIT TIME PER SECOND");
	page_end_line(&page);
	put_figures(&page, &diff->total);
	page_put(&page, STYLE_PLAIN, "%s",
		 view->by == GROUP_BY_OTHER ? "all blocked elsewhere"
		 : diff->gaps.count	    ? "all locks compared"
					    : "all locks");
	page_put(&page, STYLE_BAD, "%s", diff->total.regressed ? " FAILS" : "");
	page_end_line(&page);
	put_section(&page, diff, view, 1);
	put_section(&page, diff, view, -1);
	put_section(&page, diff, view, 0);
	put_gaps(&page, diff, view);
	if (out->data[out->length - 2] == '\n')
		out->data[--out->length] = '\0';
}

static void set_real(struct json_object *object, const char *key, bool known, double value)
{
	_free_ char *digits = xasprintf("%.3f", value);

	json_object_object_add(object, key, known ? json_object_new_double_s(value, digits) : NULL);
}

static double waits_per_second(const struct diff_side *side, const struct recording *recording)
{
	return (double)side->waits.count * 1e9 / (double)recording->origin.duration_ns;
}

static void set_side(struct json_object *object, const struct diff_side *side,
		     const struct recording *recording)
{
	uint64_t p99 = stats_percentile(&side->waits, 99);

	json_set_number(object, "waits", side->waits.count);
	json_set_number(object, "wait_ns", side->waits.total_ns);
	set_real(object, "waits_per_second", true, waits_per_second(side, recording));
	json_set_number(object, "wait_ns_per_second", rounded(side->rate));
	json_set_number_if(object, "p99_ns", p99, p99);
	json_set_number_if(object, "max_ns", side->waits.max_ns, side->waits.max_ns);
	if (side->cause) {
		struct json_object *cause = json_set_object(object, "cause");

		json_set_string(cause, "state", rec_state_name(side->state));
		json_set_string(cause, "text", side->cause);
		json_set_number(cause, "wait_ns", side->cause_ns);
	}
}

static void set_change(struct json_object *object, const struct diff *diff,
		       const struct diff_row *row)
{
	double change = fmax(-0x1p62, fmin(0x1p62, round(growth(row))));

	json_set_string(object, "verdict", match(row));
	json_set_bool(object, "regressed", row->regressed);
	json_object_object_add(object, "change_ns_per_second",
			       json_object_new_int64((int64_t)change));
	set_real(object, "change_percent", row->before.rate > 0,
		 100 * growth(row) / (row->before.rate > 0 ? row->before.rate : 1));
	set_side(json_set_object(object, "before"), &row->before, diff->before);
	set_side(json_set_object(object, "after"), &row->after, diff->after);
}

static void set_recording(struct json_object *object, const struct recording *recording)
{
	json_set_string(object, "host", recording->origin.host);
	json_set_string(object, "release", recording->origin.release);
	json_set_number(object, "duration_ns", recording->origin.duration_ns);
	json_set_number(object, "lost", recording->lost);
	json_set_bool(object, "sampled", recording_sampled_waits(recording));
	json_set_number(object, "deadlocks", recording->deadlocks.count);
}

static void set_types(struct json_object *object, const char *key, const struct strings *types)
{
	struct json_object *array = json_set_array(object, key);

	array_for_each(type, types)
		json_object_array_add(array, json_string(*type));
}

static void set_gaps(struct json_object *document, const struct diff *diff)
{
	struct json_object *gaps = json_set_array(document, "not_compared");

	array_for_each(gap, &diff->gaps) {
		struct json_object *object = json_push_object(gaps);

		json_set_string(object, "name", gap->name);
		json_set_string(object, "type", gap->type);
		json_set_string(object, "not_seen_in", gap->after_saw_less ? "after" : "before");
		if (gap->before.present)
			set_side(json_set_object(object, "before"), &gap->before, diff->before);
		if (gap->after.present)
			set_side(json_set_object(object, "after"), &gap->after, diff->after);
	}
	set_types(document, "types_not_compared", &diff->uncompared);
	set_types(document, "types_lost", &diff->blind);
}

static void render_json(const struct diff *diff, const struct view *view, struct text *out)
{
	_json_ struct json_object *document = json_object_new_object();
	_free_ char *key = xasprintf("%ss", group_by_names[view->by]);
	struct json_object *rows;

	json_set_string(document, "format", "lprobe-diff");
	json_set_number(document, "version", 1);
	set_recording(json_set_object(document, "before"), diff->before);
	set_recording(json_set_object(document, "after"), diff->after);
	set_real(document, "fail_over_percent", diff->judged, diff->fail_over);
	json_set_bool(document, "failed", diff->failed);
	set_change(json_set_object(document, "total"), diff, &diff->total);
	rows = json_set_array(document, key);
	for (size_t i = 0; i < rows_shown(diff->rows.count, view->limit); i++) {
		const struct diff_row *row = &diff->rows.items[i];
		struct json_object *object = json_push_object(rows);

		json_set_string(object, "name", row->name);
		json_set_string(object, "type", row->types.count ? row->types.items[0] : NULL);
		set_change(object, diff, row);
	}
	set_gaps(document, diff);
	text_add_json(out, document, true);
	text_add(out, "\n");
}

static void render_csv(const struct diff *diff, const struct view *view, struct text *out)
{
	text_add(out, "name,type,verdict,regressed,before_wait_ns_per_second,"
		      "after_wait_ns_per_second,before_waits_per_second,after_waits_per_second\n");
	for (size_t i = 0; i < rows_shown(diff->rows.count, view->limit); i++) {
		const struct diff_row *row = &diff->rows.items[i];

		csv_add_text(out, row->name);
		csv_add_text(out, row->types.count ? row->types.items[0] : NULL);
		csv_add_text(out, match(row));
		csv_add_text(out, row->regressed ? "true" : "false");
		csv_add_number(out, true, rounded(row->before.rate));
		csv_add_number(out, true, rounded(row->after.rate));
		text_printf(out, "%.3f,%.3f\n", waits_per_second(&row->before, diff->before),
			    waits_per_second(&row->after, diff->after));
	}
	array_for_each(gap, &diff->gaps) {
		csv_add_text(out, gap->name);
		csv_add_text(out, gap->type);
		csv_add_text(out, "not compared");
		csv_add_text(out, "false");
		csv_add_number(out, gap->before.present, rounded(gap->before.rate));
		csv_add_number(out, gap->after.present, rounded(gap->after.rate));
		text_add(out, ",\n");
	}
}

void diff_render(const struct diff *diff, const struct view *view, struct text *out)
{
	if (view->format == VIEW_JSON)
		render_json(diff, view, out);
	else if (view->format == VIEW_CSV)
		render_csv(diff, view, out);
	else
		render_table(diff, view, out);
}
