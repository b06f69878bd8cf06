#include "recording/diff.h"

#include <math.h>
#include <string.h>

#include "recording/coverage.h"
#include "recording/merge.h"
#include "recording/order.h"

static double rate_of(const struct stats *waits, const struct recording *recording)
{
	return (double)waits->total_ns * 1e9 / (double)recording->origin.duration_ns;
}

static void add_side(struct diff_side *side, const struct stats *waits,
		     const struct recording *recording)
{
	side->present = true;
	stats_add(&side->waits, waits);
	side->rate = rate_of(&side->waits, recording);
}

static void note_cause(struct diff_side *side, const struct recording *recording,
		       const struct rec_lock *lock)
{
	_rows_ struct rows causes = {};

	rows_collect(&causes, recording, lock, ROWS_BY_CAUSE);
	if (!causes.count || !cause_is_known(causes.items->cause) ||
	    causes.items->waits.total_ns <= side->cause_ns)
		return;
	free(side->cause);
	side->cause = take(causes.items->label);
	side->state = causes.items->cause->state;
	side->cause_ns = causes.items->waits.total_ns;
}

/* A lock's type is no part of its identity: PREEMPT_RT, or a later kernel, may have changed it. */
static void add_rows(struct diff *diff, struct map *places, enum group_by by,
		     const struct recording *recording, bool after)
{
	struct stats other = { .total_ns = recording_other_ns(recording) };
	_rows_ struct rows rows = {};

	rows_collect(&rows, recording, NULL, rows_key(by, false));
	add_side(after ? &diff->total.after : &diff->total.before,
		 by == GROUP_BY_OTHER ? &other : &recording->total, recording);
	array_for_each(row, &rows) {
		_free_ char *name = row_lasting_name(row);
		void **place = map_slot_string(places, name);
		const char *shown = row->lock && rec_lock_is_named(row->lock) && !row->lock->id.user
					    ? row->label
					    : name;
		struct diff_row *pair;

		if (row_is_futex(row))
			continue;
		if (!*place) {
			*place = xmemdup(&diff->rows.count, sizeof(size_t));
			array_push(&diff->rows, (struct diff_row){ .name = xstrdup(shown) });
		}
		pair = &diff->rows.items[*(size_t *)*place];
		if (!str_equal(pair->name, shown)) {
			free(pair->name);
			pair->name = take(name);
		}
		if (row->lock && row->lock->id.type)
			strings_add_once(&pair->types, row->lock->id.type);
		add_side(after ? &pair->after : &pair->before, &row->waits, recording);
		if (row->lock)
			note_cause(after ? &pair->after : &pair->before, recording, row->lock);
	}
}

static int compare_changes(const void *left, const void *right)
{
	const struct diff_row *a = left, *b = right;
	double first = fabs(a->after.rate - a->before.rate);
	double second = fabs(b->after.rate - b->before.rate);

	return compare_numbers(second, first) ?: order_texts(a->name, b->name);
}

/* @judged has the types that have been looked at. */
static void compare_type(struct diff *diff, struct map *judged, const char *type)
{
	if (type && map_add(judged, type, strlen(type)) &&
	    recording_coverage(diff->before, type) != recording_coverage(diff->after, type))
		strings_add(&diff->uncompared, type);
}

static void find_uncompared(struct diff *diff, struct map *judged,
			    const struct recording *recording)
{
	array_for_each(type, &recording->types)
		compare_type(diff, judged, *type);
	array_for_each(lock, &recording->locks)
		compare_type(diff, judged, (*lock)->id.type);
	array_for_each(stuck, &recording->stuck)
		compare_type(diff, judged, stuck->type);
}

static bool after_saw_less(const struct diff *diff, const char *type)
{
	return strings_contain(&diff->uncompared, type) &&
	       recording_coverage(diff->after, type) < recording_coverage(diff->before, type);
}

static void find_blind(struct diff *diff)
{
	array_for_each(type, &diff->uncompared)
		if (after_saw_less(diff, *type) &&
		    (array_any(lock, &diff->before->locks, str_equal((*lock)->id.type, *type)) ||
		     array_any(stuck, &diff->before->stuck, str_equal(stuck->type, *type))))
			strings_add(&diff->blind, *type);
}

static void add_gap(struct diff *diff, struct map *places, const struct rec_lock *lock, bool after)
{
	_free_ char *name = lock_lasting_name(lock);
	_free_ char *key = xasprintf("%s %s", lock->id.type, name);
	size_t *place = map_get_or_new_string(places, key, sizeof(*place));
	struct diff_gap *gap;

	if (!*place) {
		array_push(&diff->gaps, (struct diff_gap){ .name = take(name),
							   .type = lock->id.type,
							   .after_saw_less = after_saw_less(
								   diff, lock->id.type) });
		*place = diff->gaps.count;
	}
	gap = &diff->gaps.items[*place - 1];
	add_side(after ? &gap->after : &gap->before, &lock->waits,
		 after ? diff->after : diff->before);
}

/* One side without the locks that cannot be compared, which become gaps. NULL if it has none. */
static struct recording *comparable_part(struct diff *diff, struct map *places, bool after)
{
	const struct recording *from = after ? diff->after : diff->before;
	_cleanup_(copy_free) struct recording_copy copy = {};

	if (!array_any(lock, &from->locks, strings_contain(&diff->uncompared, (*lock)->id.type)))
		return NULL;
	copy.into = recording_new();
	copy_header(&copy, from);
	stats_add(&copy.into->unlisted, &from->unlisted);
	array_for_each(lock, &from->locks) {
		if (strings_contain(&diff->uncompared, (*lock)->id.type))
			add_gap(diff, places, *lock, after);
		else
			copy_lock_and_waiters(&copy, *lock);
	}
	array_for_each(worst, &from->worst)
		if (!strings_contain(&diff->uncompared, worst->type))
			copy_worst(&copy, worst);
	array_for_each(other, &from->other_waits)
		copy_other(&copy, *other);
	recording_finish(copy.into);
	return copy.into;
}

void diff_compute(struct diff *diff, const struct recording *before, const struct recording *after,
		  enum group_by by)
{
	_cleanup_(map_free_values) struct map places = {}, gap_places = {}, judged = {};
	_recording_ struct recording *before_part = NULL, *after_part = NULL;

	*diff = (struct diff){ .before = before, .after = after };
	find_uncompared(diff, &judged, before);
	find_uncompared(diff, &judged, after);
	find_blind(diff);
	before_part = comparable_part(diff, &gap_places, false);
	after_part = comparable_part(diff, &gap_places, true);
	add_rows(diff, &places, by, before_part ?: before, false);
	add_rows(diff, &places, by, after_part ?: after, true);
	array_sort(&diff->rows, compare_changes);
}

static void judge_row(struct diff *diff, struct diff_row *row, double least)
{
	double growth = row->after.rate - row->before.rate;

	/* The last term keeps a rounding error from failing a growth of exactly the limit. */
	row->regressed =
		growth >= least && growth > row->before.rate * (diff->fail_over / 100 + 1e-12);
	diff->failed |= row->regressed;
}

void diff_judge(struct diff *diff, double percent, uint64_t noise_ns)
{
	double all = fmax(diff->total.before.rate, diff->total.after.rate);

	diff->judged = true;
	diff->fail_over = percent;
	diff->failed = diff->blind.count;
	judge_row(diff, &diff->total, (double)noise_ns);
	array_for_each(row, &diff->rows)
		judge_row(diff, row, fmax((double)noise_ns, all / 100));
}

static void free_side(struct diff_side *side)
{
	stats_free(&side->waits);
	free(side->cause);
}

static void free_row(struct diff_row *row)
{
	free(row->name);
	strings_free(&row->types);
	free_side(&row->before);
	free_side(&row->after);
}

void diff_free(struct diff *diff)
{
	free_row(&diff->total);
	array_for_each(row, &diff->rows)
		free_row(row);
	array_free(&diff->rows);
	array_for_each(gap, &diff->gaps) {
		free(gap->name);
		free_side(&gap->before);
		free_side(&gap->after);
	}
	array_free(&diff->gaps);
	strings_free(&diff->uncompared);
	strings_free(&diff->blind);
}
