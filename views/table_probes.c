/* The table's lists of scopes and of lock sites. */
#include <string.h>

#include "util/format.h"
#include "views/table.h"

#define CALLS_END 32
#define SITE_NAME_COLUMN 4

static bool needs_attention(const struct rec_probe *probe)
{
	return probe->detached || probe->missed;
}

static void put_warnings(struct text_page *page, const struct rec_probe *probe)
{
	if (probe->detached)
		page_words_line(page, STYLE_BAD, 6,
				"    detached for passing --max-rate; its figures stop there");
	if (probe->note)
		page_words_line(page, STYLE_PLAIN, 6, "    %s", probe->note);
}

static void put_scope(struct text_page *page, const struct rec_probe *probe,
		      const struct view *view)
{
	struct formatted calls = format_exact_count(probe->calls);

	page_name(page, STYLE_NAME, 0, 0, str_after(probe->event, "lprobe/") ?: probe->event);
	if (page->column + 1 + strlen(calls.text) > CALLS_END)
		page_end_line(page);
	page_pad(page, CALLS_END - strlen(calls.text));
	page_put_line(page, STYLE_PLAIN, "%s %7s %7s %7s %7s %7s %7s", calls.text,
		      probe->has_inside ? format_time(probe->inside.total_ns).text : "-",
		      format_time(probe->waits.total_ns).text, format_count(probe->missed).text,
		      format_rough_time(stats_percentile(&probe->inside, 50)).text,
		      format_rough_time(stats_percentile(&probe->inside, 99)).text,
		      format_rough_time(probe->inside.max_ns).text);
	put_warnings(page, probe);
	if (view->histograms)
		table_put_histogram(page, "inside", &probe->inside);
}

static void put_hold_warnings(struct text_page *page, const struct rec_probe *probe)
{
	_free_ char *task = task_label(&probe->longest_holder);
	_strings_ struct strings warnings = {};
	_free_ char *line = NULL;

	if (!probe->has_hold && !probe->note)
		strings_add(&warnings, "hold time unknown");
	if (probe->has_hold && rec_task_is_known(&probe->longest_holder))
		array_push(&warnings, xasprintf("longest hold by %s", task));
	if (probe->has_hold && probe->cost_ns)
		array_push(&warnings, xasprintf("the probes add about %s to a hold",
						format_rough_time(probe->cost_ns).text));
	if (probe->missed)
		array_push(&warnings,
			   xasprintf("%s missed", format_exact_count(probe->missed).text));
	if (!warnings.count)
		return;
	line = strings_join(&warnings, "; ");
	page_words_line(page, STYLE_PLAIN, 6, "    %s", line);
}

static void put_site(struct text_page *page, const struct rec_probe *probe, const struct view *view)
{
	const struct stats *hold = &probe->hold;

	page_name(page, STYLE_NAME, 0, 0, probe->lock ?: "unnamed lock");
	if (probe->type)
		page_words(page, STYLE_PLAIN, SITE_NAME_COLUMN, " (%s%s%s)", probe->type,
			   probe->mode ? ", " : "", wait_mode_name(probe->mode) ?: "");
	page_words(page, STYLE_PLAIN, SITE_NAME_COLUMN, " in %s",
		   probe->where.function ?: probe->place ?: probe->event);
	page_source(page, SITE_NAME_COLUMN, &probe->where);
	page_end_line(page);
	page_put_line(page, STYLE_PLAIN, "%14s %9s %9s %9s %9s %9s %9s",
		      format_exact_count(probe->calls).text,
		      format_exact_count(probe->waits.count).text,
		      format_time(probe->waits.total_ns).text,
		      probe->has_hold ? format_time(hold->total_ns).text : "-",
		      format_rough_time(stats_percentile(hold, 50)).text,
		      format_rough_time(stats_percentile(hold, 99)).text,
		      format_rough_time(hold->max_ns).text);
	put_hold_warnings(page, probe);
	put_warnings(page, probe);
	if (view->histograms) {
		table_put_histogram(page, "waits", &probe->waits);
		table_put_histogram(page, "holds", hold);
	}
}

static void put_list(struct text_page *page, const struct recording *recording,
		     const struct view *view, bool sites)
{
	size_t shown = 0, hidden = 0, idle = 0;
	const char *noun = sites ? "site" : "probe";

	array_for_each(entry, &recording->probes) {
		const struct rec_probe *probe = *entry;
		bool full = view->limit && (shown >= view->limit || (sites && !probe->calls));

		if (probe->is_site != sites)
			continue;
		if (full && !needs_attention(probe)) {
			hidden++;
			idle += !probe->calls;
			continue;
		}
		if (!shown++)
			page_put_line(
				page, STYLE_HEADING,
				sites ? "SITE  ACQUIRED    WAITED      WAIT      HOLD  HOLD P50  HOLD P99  HOLD MAX"
				      : "PROBE                      CALLS  INSIDE WAITING  MISSED     P50     P99     MAX");
		(sites ? put_site : put_scope)(page, probe, view);
	}
	if (hidden)
		page_words_line(page, STYLE_PLAIN, 0,
				"%zu%s %s%s, of which %zu never ran (--limit 0 shows all)", hidden,
				shown ? " more" : "", noun, hidden == 1 ? "" : "s", idle);
}

void table_put_probes(struct text_page *page, const struct recording *recording,
		      const struct view *view)
{
	put_list(page, recording, view, false);
	page_gap(page);
	put_list(page, recording, view, true);
}
