#include "recording/diff.h"

#include <math.h>

#include "recording/order.h"
#include "recording/rows.h"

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

/* A lock's type is no part of its identity: PREEMPT_RT, or a later kernel, may have changed it. */
static void add_rows(struct diff *diff, struct map *places, enum group_by by, bool after)
{
	const struct recording *recording = after ? diff->after : diff->before;
	_rows_ struct rows rows = {};

	rows_collect(&rows, recording, NULL, rows_key(by, false));
	array_for_each(row, &rows) {
		_free_ char *name = row_lasting_name(row);
		void **place = map_slot_string(places, name);
		const char *shown = row->lock && rec_lock_is_named(row->lock) && !row->lock->id.user
					    ? row->label
					    : name;
		struct diff_row *pair;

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
	}
}

static int compare_changes(const void *left, const void *right)
{
	const struct diff_row *a = left, *b = right;
	double first = fabs(a->after.rate - a->before.rate);
	double second = fabs(b->after.rate - b->before.rate);

	return compare_numbers(second, first) ?: order_texts(a->name, b->name);
}

void diff_compute(struct diff *diff, const struct recording *before, const struct recording *after,
		  enum group_by by)
{
	_cleanup_(map_free_values) struct map places = {};

	*diff = (struct diff){ .before = before, .after = after };
	add_side(&diff->total.before, &before->total, before);
	add_side(&diff->total.after, &after->total, after);
	add_rows(diff, &places, by, false);
	add_rows(diff, &places, by, true);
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
	judge_row(diff, &diff->total, (double)noise_ns);
	array_for_each(row, &diff->rows)
		judge_row(diff, row, fmax((double)noise_ns, all / 100));
}

static void free_row(struct diff_row *row)
{
	free(row->name);
	strings_free(&row->types);
	stats_free(&row->before.waits);
	stats_free(&row->after.waits);
}

void diff_free(struct diff *diff)
{
	free_row(&diff->total);
	array_for_each(row, &diff->rows)
		free_row(row);
	array_free(&diff->rows);
}
