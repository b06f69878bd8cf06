/* What stands beneath a row of the table. */
#include <math.h>
#include <sys/param.h>

#include "recording/timeline.h"
#include "util/format.h"
#include "views/table.h"

#define DETAIL_COLUMN 19
#define TEXT_COLUMN 14
#define DETAILS_SHOWN 3
#define BAR_WIDTH 36
#define WHEN_CELLS 60
#define WHEN_LEAST_STEPS 4

/* Column 49 of 80. A wider page gives the names before it more room. */
static size_t source_column(const struct text_page *page)
{
	return MIN(page->width - 31, 64);
}

void table_put_frames(struct text_page *page, const struct rec_stack *stack, size_t first,
		      size_t most, size_t indent)
{
	for (size_t i = first; stack && i < stack->count && i - first < most; i++) {
		const struct rec_frame *frame = &stack->frames[i];

		page_name(page, STYLE_PLAIN, indent, indent, frame->function ?: "unknown");
		if (frame->inlined)
			page_name(page, STYLE_FAINT, 1, indent, "(inlined)");
		if (i && i == stack->program_at && frame->object)
			page_words(page, STYLE_FAINT, indent, " (in %s)", frame->object);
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

static void put_place(struct text_page *page, const struct rec_row *row, bool with_mode,
		      const struct view *view)
{
	page_words(page, STYLE_PLAIN, DETAIL_COLUMN + 2, "%s", row->label);
	if (with_mode && row->mode)
		page_words(page, STYLE_PLAIN, DETAIL_COLUMN + 2, " (%s)",
			   wait_mode_name(row->mode));
	if (!row->cause)
		page_source(page, source_column(page),
			    row->place.from ?: rec_stack_caller(row->stack));
	page_end_line(page);
	if (view->stacks)
		table_put_stack(page, row->stack, !row->cause, DETAIL_COLUMN + 2);
}

static void put_unknown(struct text_page *page, const char *title, uint64_t part, uint64_t whole)
{
	start_detail(page, title, part, whole);
	page_put_line(page, STYLE_PLAIN, "unknown");
}

/* A small share of samples may be a single one, so a cause needs five times as much to be listed.
 */
static void put_list(struct text_page *page, const struct recording *recording,
		     const struct rec_lock *lock, enum rows_by key, const char *title,
		     const struct view *view)
{
	uint64_t whole = lock->waits.total_ns, rest = 0, unknown = 0;
	bool mixed = lock_only_mode(lock) == WAIT_EXCLUSIVE;
	_rows_ struct rows rows = {};
	size_t left = 0;

	rows_collect(&rows, recording, lock, key);
	array_for_each(row, &rows)
		if (row->cause && !cause_is_known(row->cause))
			unknown = row->waits.total_ns;
	if (unknown > whole / 2) {
		put_unknown(page, title, unknown, whole);
		title = "";
		unknown = 0;
	}
	array_for_each(row, &rows) {
		if (row->cause && !cause_is_known(row->cause))
			continue;
		if (is_listed(row->rank, row->waits.total_ns / (row->cause ? 5 : 1), whole, view)) {
			start_detail(page, row->rank ? "" : title, row->waits.total_ns, whole);
			put_place(page, row, mixed, view);
		} else {
			rest = add_capped(rest, row->waits.total_ns);
			left++;
		}
	}
	put_rest(page, left, rest, whole);
	if (unknown && (!view->limit || unknown >= whole / 20))
		put_unknown(page, "", unknown, whole);
}

/* Returns whether it named any. */
static bool put_objects(struct text_page *page, const struct recording *recording,
			const struct rec_lock *lock, const struct view *view)
{
	_rows_ struct rows rows = {};

	rows_collect(&rows, recording, lock, ROWS_BY_WHAT);
	array_for_each(row, &rows) {
		if (!is_listed(row->rank, row->waits.total_ns / 10, row->whole_ns, view))
			break;
		page_put(page, STYLE_PLAIN, "    %s on",
			 format_share(row->waits.total_ns, row->whole_ns).text);
		page_name(page, STYLE_PLAIN, 1, 6, row->label);
		if (!row->rank && rows.count > DETAILS_SHOWN && view->limit)
			page_words(page, STYLE_FAINT, 6, " (1 of %zu)", rows.count);
		page_end_line(page);
	}
	return rows.count;
}

static void put_instances(struct text_page *page, const struct recording *recording,
			  const struct rec_lock *lock, const struct view *view)
{
	bool described = put_objects(page, recording, lock, view), own_name;
	const struct rec_instance *hottest;

	if (lock->instance_count < 2 || !lock->instances.count)
		return;
	hottest = lock->instances.items[0];
	own_name = hottest->name && !str_equal(hottest->name, lock->id.name);
	if (described && !own_name)
		return;
	page_put(page, STYLE_PLAIN, "    1 of %s instances has %s",
		 format_exact_count(lock->instance_count).text,
		 format_share(hottest->waits.total_ns, lock->waits.total_ns).text);
	if (own_name)
		page_words(page, STYLE_PLAIN, 6, ": %s", hottest->name);
	page_end_line(page);
}

static bool has_cause(const struct rec_lock *lock)
{
	return array_any(blame, &lock->causes, cause_is_known(&(*blame)->cause));
}

static void put_causes(struct text_page *page, const struct recording *recording,
		       const struct rec_lock *lock, const struct view *view)
{
	bool spins = wait_type_has(wait_type_named(lock->id.type), TRAIT_SPINS);

	if (has_cause(lock))
		put_list(page, recording, lock, rows_key(GROUP_BY_CAUSE, view->stacks), "because",
			 view);
	else if (recording->tasks_sampled && lock->holders.count && !spins)
		page_words_line(page, STYLE_PLAIN, TEXT_COLUMN,
				"    because   unknown: no sample found its holder");
}

/* A cell's height is its wait time per second, so a short last one does not look like a lull. */
static void put_when(struct text_page *page, const struct recording *recording,
		     const struct rec_lock *lock, const struct view *view)
{
	static const char *const blocks[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char *const letters[] = { "_", ".", ",", ":", "-", "=", "+", "#" };
	size_t steps = lock->timeline.count ? timeline_steps(recording) : 0;
	size_t pooled = howmany(steps, WHEN_CELLS), cells = pooled ? howmany(steps, pooled) : 0;
	double rates[WHEN_CELLS] = {}, most = 0;

	if (steps < WHEN_LEAST_STEPS ||
	    (view->limit && lock->waits.total_ns < recording->total.total_ns / 20))
		return;
	for (size_t i = 0; i < steps; i++)
		rates[i / pooled] += (double)timeline_at(lock, i);
	for (size_t i = 0; i < cells; i++) {
		rates[i] /= fmax((double)timeline_span_ns(recording, i * pooled, (i + 1) * pooled),
				 (double)recording->timeline_step_ns * (double)pooled / 2);
		most = fmax(most, rates[i]);
	}
	page_put(page, STYLE_PLAIN, "%-*s", DETAIL_COLUMN, "    when");
	for (size_t i = 0; i < cells; i++)
		page_put(page, STYLE_PLAIN, "%s",
			 (view->ascii ? letters
				      : blocks)[most > 0 ? lround(7 * rates[i] / most) : 0]);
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
	if (unknown && unknown >= lock->waits.total_ns / 200)
		put_unknown(page, "", unknown, lock->waits.total_ns);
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
		sampled |= row->stack && !row->cause && share->lock->sampled_waits;
	return sampled;
}

static void put_fact(struct text_page *page, const char *title, const char *fact)
{
	if (fact)
		page_words_line(page, STYLE_PLAIN, TEXT_COLUMN, "    %-10s%s", title, fact);
}

static void put_frame(struct text_page *page, const char *title, const struct rec_frame *frame)
{
	if (!frame || !frame->function)
		return;
	page_words(page, STYLE_PLAIN, TEXT_COLUMN, "    %-10s%s", title, frame->function);
	page_source(page, source_column(page), frame);
	page_end_line(page);
}

static void put_lock(struct text_page *page, const struct recording *recording,
		     const struct rec_lock *lock, const struct view *view)
{
	put_instances(page, recording, lock, view);
	put_list(page, recording, lock, rows_key(GROUP_BY_CALLER, view->stacks), "waits", view);
	if (!view->stacks)
		put_list(page, recording, lock, ROWS_BY_PROGRAM, "from", view);
	/* A declared wait need not be for anything that has a holder. */
	if (lock->holders.count ||
	    !(has_cause(lock) || wait_type_named(lock->id.type) == WAIT_DECLARED))
		put_holders(page, recording, lock, view);
	put_causes(page, recording, lock, view);
	put_when(page, recording, lock, view);
	if (view->stacks && lock->program_sampled_waits)
		put_fact(page, "sampled", "the split by the program's functions is an estimate");
}

static void put_single(struct text_page *page, const struct rec_worst *worst,
		       const struct view *view)
{
	const struct rec_cause *cause = &worst->cause;
	_free_ char *because = cause_label(cause, 1, stack_place(cause->stack));

	put_fact(page, "on", worst->what);
	put_frame(page, "in", rec_stack_caller(worst->stack));
	if (view->stacks)
		table_put_stack(page, worst->stack, 1, TEXT_COLUMN + 2);
	else
		put_frame(page, "from", stack_program_caller(worst->stack));
	put_fact(page, "because", because);
	if (view->stacks)
		table_put_stack(page, cause->stack, 0, TEXT_COLUMN + 2);
}

static void put_group(struct text_page *page, const struct rec_row *row, const struct view *view)
{
	bool stall = row->cause || row->other;
	_free_ char *source = frame_source(stall ? row->place.in ?: rec_stack_caller(NULL)
						 : rec_stack_caller(row->stack));

	if (!(stall && view->stacks) && (!row->cause || state_has_place(row->cause->state)))
		put_fact(page, "at", source);
	if (view->stacks)
		table_put_stack(page, row->stack, !stall, TEXT_COLUMN);
	if (!row->cause || row->cause->state != REC_THROTTLED)
		put_fact(page, "cgroup",
			 str_equal(row->task.cgroup, "/") ? NULL : row->task.cgroup);
	put_shares(page, row, view);
}

void table_put_details(struct text_page *page, const struct recording *recording,
		       const struct rec_row *row, const struct view *view)
{
	if (row->lock)
		put_lock(page, recording, row->lock, view);
	else if (row->worst)
		put_single(page, row->worst, view);
	else
		put_group(page, row, view);
	if (has_sampled_callers(row))
		put_fact(page, "sampled", "the split by caller is an estimate");
	if (view->histograms)
		table_put_histogram(page, "spread", &row->waits);
}
