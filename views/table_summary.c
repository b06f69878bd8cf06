/* What the table says above and below its rows. */
#include <sys/param.h>

#include "recording/cost.h"
#include "recording/coverage.h"
#include "recording/open_time.h"
#include "util/format.h"
#include "views/table.h"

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

static bool hides_type_that(const struct recording *recording, bool spins)
{
	_strings_ struct strings hidden = {};

	recording_hidden_types(recording, &hidden);
	return array_any(type, &hidden,
			 wait_type_has(wait_type_named(*type), TRAIT_SPINS) == spins);
}

static uint64_t ended_spin_ns(const struct recording *recording)
{
	return MIN(recording->total.spin_ns, recording->total.total_ns);
}

/* None of what was seen is not none at all, if some could not be. */
static void put_lost_time(struct text_page *page, const struct recording *recording, bool spins,
			  uint64_t ns)
{
	double whole =
		spins ? recording_cpu_ns(recording) / 100 : (double)recording->origin.duration_ns;

	page_put(page, STYLE_PLAIN, "%s on locks ", spins ? "Spinning" : "Sleeping");
	if (!ns && hides_type_that(recording, spins)) {
		page_put_line(page, STYLE_PLAIN, "%7s   none was seen, but not all can be", "?");
		return;
	}
	page_put(page, STYLE_PLAIN, "%7s", format_time(ns).text);
	if (whole > 0)
		page_put(page, STYLE_PLAIN, "   %.*f%s", decimals_for((double)ns / whole),
			 (double)ns / whole,
			 spins ? "% of all CPU time" : " tasks blocked on average");
	page_end_line(page);
}

static const char *mostly(const struct recording *recording)
{
	return recording->other_ns[REC_OTHER_IO] > recording->other_ns[REC_OTHER_UNINTERRUPTIBLE]
		       ? "disk I/O"
		       : "uninterruptible sleep";
}

void table_put_headline(struct text_page *page, const struct recording *recording)
{
	uint64_t other = recording_other_ns(recording),
		 futex = recording->other_ns[REC_OTHER_FUTEX];
	struct open_time open = recording_open_time(recording);
	uint64_t spin = ended_spin_ns(recording);

	if (!recording->total.count && !recording->stuck.count && !other && !futex)
		return;
	put_lost_time(page, recording, false,
		      add_capped(recording->total.total_ns - spin, open.sleep_ns));
	put_lost_time(page, recording, true, add_capped(spin, open.spin_ns));
	if (other)
		page_put_line(page, STYLE_PLAIN,
			      "Blocked elsewhere %7s   mostly %s (--by other shows it)",
			      format_time(other).text, mostly(recording));
	else if (recording->tasks_sampled)
		page_put_line(page, STYLE_PLAIN, "Blocked elsewhere %7s   no sample found any",
			      "0");
	if (futex)
		page_put_line(page, STYLE_PLAIN,
			      "Asleep in futexes %7s   idle or not (--by other shows it)",
			      format_time(futex).text);
}

/* With a filter on locks, those that it left out may be the problem. */
bool table_put_verdict(struct text_page *page, const struct recording *recording)
{
	_strings_ struct strings hidden = {};

	if (recording_other_ns(recording) <= recording_stalled_ns(recording) ||
	    recording->deadlocks.count || recording_has_filter(recording, "type") ||
	    recording_has_filter(recording, "lock") || recording_has_filter(recording, "caller"))
		return false;
	recording_hidden_types(recording, &hidden);
	page_words_line(page, STYLE_HEADING, 2,
			"Locks are not the problem%s: more time went to %s.",
			hidden.count ? ", as far as they can be seen here" : "", mostly(recording));
	return true;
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
	uint64_t total_ns = recording->total.total_ns;

	if (total_ns)
		page_put(page, STYLE_PLAIN, "Named %s",
			 format_share(recording->named_ns, total_ns).text);
	if (total_ns && (recording->tasks_sampled || recording->explained_ns))
		page_put(page, STYLE_PLAIN, ", explained %s",
			 format_share(recording->explained_ns, total_ns).text);
	if (total_ns)
		page_put(page, STYLE_PLAIN, ". ");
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
