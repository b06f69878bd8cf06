/* One page that needs no network. The report is plain HTML; only the flame graphs use a script. */
#include "views/html.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "util/embed.h"
#include "util/format.h"
#include "views/table.h"

EMBED(html_style, "views/html.css");

#define TEXT_WIDTH 140
#define WORST_SHOWN 3

static void add_escaped(struct text *out, const char *string)
{
	for (;; string++) {
		size_t plain = strcspn(string, "<>&\"'");

		text_add_bytes(out, string, plain);
		string += plain;
		if (!*string)
			return;
		text_printf(out, "&#%d;", *string);
	}
}

void html_add_name(struct text *out, const char *name)
{
	_free_ char *safe = str_printable(name);

	add_escaped(out, safe);
}

/* Moves what is on @page into a block of its own. */
static void add_block(struct text *out, const char *class, struct text_page *page)
{
	if (page->out->length) {
		text_printf(out, "<pre class=\"%s\">", class);
		add_escaped(out, page->out->data);
		text_add(out, "</pre>\n");
	}
	text_free(page->out);
}

/* A bar for each power of two, on one scale for all rows. */
static void add_chart(struct text *out, const struct stats *waits, int first, int last)
{
	uint64_t counts[64], most = stats_by_power(waits, counts);

	text_printf(out,
		    "<svg class=\"spread\" viewBox=\"0 0 %d 20\" preserveAspectRatio=\"none\">",
		    4 * MAX(1, last - first + 1));
	for (int power = first; power <= last; power++) {
		double height = 1 + 19 * (double)counts[power] / (double)(most ?: 1);

		if (counts[power])
			text_printf(out,
				    "<rect x=\"%d\" y=\"%.1f\" width=\"3.4\" height=\"%.1f\">"
				    "<title>%s from %s</title></rect>",
				    4 * (power - first), 20 - height, height,
				    format_count(counts[power]).text,
				    format_rough_time(1ULL << power).text);
	}
	text_add(out, "</svg>");
}

static void add_cell(struct text *out, struct formatted formatted)
{
	text_add(out, "<span>");
	add_escaped(out, formatted.text);
	text_add(out, "</span>");
}

static void add_figures(struct text *out, const struct recording *recording,
			const struct rec_row *row)
{
	_free_ char *kind = row->lock	 ? lock_kind_label(row->lock)
			    : row->worst ? table_moment(recording, row->worst->start_ns)
					 : xstrdup(wait_mode_name(row->mode));

	text_add(out, "<span class=\"name\"><b>");
	html_add_name(out, row->label);
	text_add(out, "</b> <i>");
	html_add_name(out, kind ?: "");
	text_printf(out, "</i></span><span class=\"share\" style=\"--share:%.1f%%\">",
		    fmin(100, 100 * (double)row->waits.total_ns / (double)(row->whole_ns ?: 1)));
	add_escaped(out, format_share(row->waits.total_ns, row->whole_ns).text);
	text_add(out, "</span>");
	add_cell(out, format_time(row->waits.total_ns));
	add_cell(out,
		 row->waits.count ? format_count(row->waits.count) : (struct formatted){ "-" });
	add_cell(out, format_rough_time(stats_percentile(&row->waits, 50)));
	add_cell(out, format_rough_time(stats_percentile(&row->waits, 99)));
	add_cell(out, format_rough_time(row->waits.max_ns));
}

static void add_rows(struct text *out, const struct recording *recording, const struct view *view,
		     struct text_page *page)
{
	struct view details = { .limit = 1,
				.stacks = view->stacks,
				.histograms = view->histograms };
	_rows_ struct rows rows = {};
	uint64_t counts[64];
	int first = 0, last = 63;
	size_t shown;

	rows_collect(&rows, recording, NULL, rows_key(view->by, view->stacks));
	rows_sort(&rows, view->sort);
	shown = rows_shown(rows.count, view->limit);
	if (!shown) {
		table_put_nothing(page, recording, view);
		add_block(out, "note", page);
		return;
	}
	stats_by_power(&recording->total, counts);
	while (last > 0 && !counts[last])
		last--;
	while (first < last && !counts[first])
		first++;
	text_printf(
		out,
		"<div class=\"row head\"><span class=\"name\">%s</span><span>share</span>"
		"<span>wait</span><span>waits</span><span>p50</span><span>p99</span>"
		"<span>max</span><span class=\"axis\"><span>%s</span><span>%s</span></span></div>\n",
		group_by_names[view->by], last ? format_rough_time(1ULL << first).text : "",
		last && last < 63 ? format_rough_time(2ULL << last).text : "");
	for (size_t i = 0; i < shown; i++) {
		text_printf(out, "<details%s><summary class=\"row\">", i ? "" : " open");
		add_figures(out, recording, &rows.items[i]);
		add_chart(out, &rows.items[i].waits, first, last);
		text_add(out, "</summary>");
		table_put_details(page, recording, &rows.items[i], &details);
		add_block(out, "details", page);
		text_add(out, "</details>\n");
	}
	if (shown < rows.count)
		text_printf(out, "<p>and %zu more</p>\n", rows.count - shown);
}

static void add_head(struct text *out, const struct rec_origin *origin)
{
	_text_ struct text title = {};

	text_add(&title, "Lock contention");
	if (origin->host)
		text_printf(&title, " on %s", origin->host);
	text_add(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
		      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
		      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
		      "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n<title>");
	html_add_name(out, title.data);
	text_printf(out, "</title>\n<style>\n%s</style>\n</head>\n<body>\n<h1>", html_style);
	html_add_name(out, title.data);
	text_add(out, " <i>");
	html_add_name(out, origin->started ?: "");
	text_add(out, "</i></h1>\n");
}

void format_html(const struct recording *recording, const struct view *view, struct text *out)
{
	struct view plain = { .limit = view->limit ?: 50,
			      .stacks = view->stacks,
			      .histograms = view->histograms,
			      .width = TEXT_WIDTH };
	_text_ struct text scratch = {};
	struct text_page page = page_start(&plain, &scratch);

	add_head(out, &recording->origin);
	table_put_deadlocks(&page, recording, &plain);
	add_block(out, "stuck", &page);
	table_put_origin(&page, recording, STYLE_PLAIN);
	table_put_headline(&page, recording);
	add_block(out, "summary", &page);
	table_put_stuck(&page, recording, &plain, STUCK_FIRST);
	add_block(out, "stuck", &page);
	if (table_put_verdict(&page, recording) && view->by != GROUP_BY_OTHER)
		table_put_elsewhere(&page, recording, &plain);
	add_block(out, "verdict", &page);
	html_add_timeline(out, recording);
	text_add(out, "<div class=\"rows\">\n");
	add_rows(out, recording, view, &page);
	text_add(out, "</div>\n");
	table_put_worst(&page, recording, view->by == GROUP_BY_WORST ? 0 : WORST_SHOWN);
	add_block(out, "longest", &page);
	html_add_flames(out, recording);
	table_put_stuck(&page, recording, &plain, STUCK_LAST);
	page_gap(&page);
	table_put_probes(&page, recording, &plain);
	add_block(out, "probes", &page);
	table_put_footer(&page, recording);
	array_for_each(word, &recording->origin.command)
		page_words(&page, STYLE_PLAIN, 2, "%s %s",
			   word == recording->origin.command.items ? "Made with:" : "", *word);
	add_block(out, "note", &page);
	text_add(out, "</body>\n</html>\n");
}
