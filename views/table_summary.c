/* What the table says above and below its rows. */
#include <sys/param.h>

#include "recording/cost.h"
#include "util/clock.h"
#include "util/format.h"
#include "views/table.h"

#define STUCK_NS (500 * NS_PER_MS)
#define STUCK_SHOWN 5

void table_put_origin(struct text_page *page, const struct recording *recording, enum style style)
{
	const struct rec_origin *origin = &recording->origin;
	_text_ struct text line = {};

	if (recording->parts.count)
		text_printf(&line, "%zu recordings, ", recording->parts.count);
	if (origin->release)
		text_printf(&line, "Linux %s, ", origin->release);
	if (origin->cpus)
		text_printf(&line, "%u CPU%s, ", origin->cpus, origin->cpus == 1 ? "" : "s");
	page_words(page, style, 2, "%s%s%s", text_string(&line),
		   format_time(origin->duration_ns).text, recording->parts.count ? " in all" : "");
	page_end_line(page);
	array_for_each(filter, &recording->filters)
		page_words(page, STYLE_PLAIN, 5, "%s --%s %s",
			   filter == recording->filters.items ? "Only" : "", filter->name,
			   filter->value ?: "");
	if (recording->filters.count)
		page_end_line(page);
}

/* Enough decimals to show that a small figure is not zero. */
static int decimals_for(double value)
{
	return value >= 0.095 || value == 0 ? 1 : value >= 0.0095 ? 2 : 3;
}

void table_put_summary(struct text_page *page, const struct recording *recording)
{
	uint64_t spin = MIN(recording->total.spin_ns, recording->total.total_ns);
	uint64_t sleep = recording->total.total_ns - spin;
	double duration = (double)recording->origin.duration_ns, cpu = recording_cpu_ns(recording);

	table_put_origin(page, recording, STYLE_HEADING);
	if (!recording->total.count)
		return;
	page_put(page, STYLE_PLAIN, "Sleeping on locks %7s", format_time(sleep).text);
	if (duration > 0)
		page_put(page, STYLE_PLAIN, "   %.*f tasks blocked on average",
			 decimals_for((double)sleep / duration), (double)sleep / duration);
	page_end_line(page);
	page_put(page, STYLE_PLAIN, "Spinning on locks %7s", format_time(spin).text);
	if (cpu > 0)
		page_put(page, STYLE_PLAIN, "   %.*f%% of all CPU time",
			 decimals_for(100 * (double)spin / cpu), 100 * (double)spin / cpu);
	page_end_line(page);
}

static void put_stuck(struct text_page *page, const struct rec_stuck *stuck,
		      const struct view *view)
{
	_free_ char *task = task_label(&stuck->task), *holder = task_label(&stuck->holder);
	const char *caller = rec_stack_caller(stuck->stack)->function;
	_free_ char *source = frame_source(rec_stack_caller(stuck->stack));
	size_t indent;

	page_put(page, STYLE_BAD, "STUCK for %s%s:", stuck->before_start ? "over " : "",
		 format_time(stuck->wait_ns).text);
	indent = page->column + 1;
	page_words(page, STYLE_PLAIN, indent, " %s on ", task);
	if (stuck->lock)
		page_name(page, STYLE_NAME, 0, indent, stuck->lock);
	else
		page_words(page, STYLE_PLAIN, indent, "an unknown %s", stuck->type ?: "lock");
	if (caller)
		page_words(page, STYLE_PLAIN, indent, " in %s", caller);
	if (source)
		page_words(page, STYLE_FAINT, indent, " (%s)", source);
	if (rec_task_is_known(&stuck->holder)) {
		page_words(page, STYLE_PLAIN, indent, ",");
		page_end_line(page);
		page_pad(page, indent);
		page_words(page, STYLE_PLAIN, indent, "held by %s", holder);
	}
	page_end_line(page);
	if (!view->stacks)
		return;
	table_put_stack(page, stuck->stack, 0, 4);
	if (stuck->holder_stack) {
		page_put(page, STYLE_PLAIN, "  the holder is in:");
		page_end_line(page);
		table_put_stack(page, stuck->holder_stack, 0, 4);
	}
}

/* On a busy machine some waits are under way at any moment, and those are not stuck. */
void table_put_stuck(struct text_page *page, const struct recording *recording,
		     const struct view *view)
{
	uint64_t threshold = MIN(STUCK_NS, recording->origin.duration_ns / 2), longest = 0;
	size_t shown = 0, left = 0;

	array_for_each(stuck, &recording->stuck) {
		if ((stuck->before_start || stuck->wait_ns >= threshold) &&
		    (!view->limit || shown < STUCK_SHOWN)) {
			put_stuck(page, stuck, view);
			shown++;
		} else {
			longest = MAX(longest, stuck->wait_ns);
			left++;
		}
	}
	if (!left)
		return;
	page_words(page, STYLE_PLAIN, 0, "%zu%s %s still waiting at the end, for up to %s.", left,
		   shown ? " more" : "", left == 1 ? "task was" : "tasks were",
		   format_time(longest).text);
	page_end_line(page);
}

static void put_coverage(struct text_page *page, const struct recording *recording)
{
	bool first = true;

	array_for_each(note, &recording->notes) {
		if (note->kind != REC_NOTE_UNSEEN)
			continue;
		page_words(page, STYLE_PLAIN, 0, "%s %s", first ? " Not seen here:" : ";",
			   note->text);
		first = false;
	}
	if (!first)
		page_words(page, STYLE_PLAIN, 0, ".");
	page_end_line(page);
	if (!recording->origin.source || str_equal(recording->origin.source, "tracepoint"))
		return;
	page_words(page, STYLE_PLAIN, 0, "Source: %s", recording->origin.source);
	array_for_each(type, &recording->types)
		page_words(page, STYLE_PLAIN, 0, "%s %s",
			   type == recording->types.items ? ", covering" : ",", *type);
	page_words(page, STYLE_PLAIN, 0, ".");
	page_end_line(page);
}

static void put_cost(struct text_page *page, const struct recording *recording)
{
	const struct rec_cost *cost = &recording->cost;
	double all = 100 * recording_cpu_share(recording, cost->cpu_ns);
	double counting = 100 * recording_cpu_share(recording, cost->counting_ns);
	uint64_t sampled = recording_sampled_waits(recording);

	if (cost->known && recording_cpu_ns(recording) > 0) {
		page_words(page, STYLE_PLAIN, 2, "Measuring took %.*f%% of the CPUs.",
			   decimals_for(all), all);
		page_end_line(page);
	}
	if (counting_passed_budget(recording)) {
		page_words(page, STYLE_BAD, 2,
			   "Counting alone took %.*f%%, more than the budget of %g%%.",
			   decimals_for(counting), counting, cost->budget_ppm / 1e4);
		page_end_line(page);
	}
	if (sampled) {
		page_words(page, STYLE_PLAIN, 2,
			   "The callers of %s waits are estimates; --budget 0 takes every stack.",
			   format_exact_count(sampled).text);
		page_end_line(page);
	}
}

void table_put_footer(struct text_page *page, const struct recording *recording)
{
	if (recording->total.total_ns)
		page_put(page, STYLE_PLAIN, "Named %s. ",
			 format_share(recording->named_ns, recording->total.total_ns).text);
	page_put(page, recording->lost ? STYLE_BAD : STYLE_PLAIN, "Lost %s.",
		 format_exact_count(recording->lost).text);
	put_coverage(page, recording);
	array_for_each(loss, &recording->losses) {
		page_words(page, STYLE_PLAIN, 4, "  %s %s%s%s.", format_exact_count(loss->count).text,
			   loss->what ?: loss->kind ?: "were lost", loss->hint ? ": " : "",
			   loss->hint ?: "");
		page_end_line(page);
	}
	put_cost(page, recording);
	array_for_each(note, &recording->notes) {
		if (note->kind == REC_NOTE_UNSEEN)
			continue;
		page_words(page, STYLE_PLAIN, 2, "%s", note->text);
		page_end_line(page);
	}
}
