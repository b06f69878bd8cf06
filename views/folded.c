/* Folded stacks for flame graph tools: "outer;inner;lock NANOSECONDS". */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "views/view.h"

static void add_name(struct text *line, const char *name)
{
	_free_ char *safe = str_printable(name ?: "[unknown]");

	for (char *at = safe; (at = strchr(at, ';'));)
		*at = ':';
	text_printf(line, "%s%s", line->length ? ";" : "", safe);
}

/* The outer ends of a line. Those that are NULL are left out. */
struct roots {
	const char *first, *second;
};

/* Lines that differ only in what the format cannot show, such as line numbers, add up. */
static void add_line(struct map *lines, struct roots roots, const struct rec_stack *stack,
		     const char *lock, uint64_t ns)
{
	_text_ struct text line = {};
	uint64_t *sum;

	if (!ns)
		return;
	if (roots.first || !stack)
		add_name(&line, roots.first);
	if (roots.second)
		add_name(&line, roots.second);
	for (size_t i = stack ? stack->count : 0; i--;)
		add_name(&line, stack->frames[i].function);
	if (lock)
		add_name(&line, lock);
	sum = map_get_or_new_string(lines, text_string(&line), sizeof(*sum));
	*sum = add_capped(*sum, ns);
}

static void add_causes(struct map *lines, const struct rec_lock *lock)
{
	array_for_each(blame, &lock->causes) {
		const struct rec_cause *cause = &(*blame)->cause;

		add_line(lines,
			 (struct roots){ cause->state ? rec_state_name(cause->state) : "[unknown]",
					 cause->task.comm },
			 cause->stack, lock->id.name, (*blame)->wait_ns);
	}
}

static void add_objects(struct map *lines, const struct rec_lock *lock)
{
	uint64_t left = lock->waits.total_ns;

	array_for_each(instance, &lock->instances) {
		uint64_t ns = MIN(left, (*instance)->waits.total_ns);

		add_line(lines, (struct roots){ .first = (*instance)->what }, NULL, lock->id.name,
			 ns);
		left -= ns;
	}
	add_line(lines, (struct roots){}, NULL, lock->id.name, left);
}

static void add_holders(struct map *lines, const struct rec_lock *lock)
{
	array_for_each(holder, &lock->holders)
		add_line(lines, (struct roots){ .first = (*holder)->task.comm }, (*holder)->stack,
			 lock->id.name, (*holder)->waits.total_ns);
	add_line(lines, (struct roots){}, NULL, lock->id.name, lock_unknown_holder_ns(lock));
}

static void add_lock(struct map *lines, const struct rec_lock *lock, enum group_by by)
{
	if (by == GROUP_BY_HOLDER)
		add_holders(lines, lock);
	else if (by == GROUP_BY_CAUSE)
		add_causes(lines, lock);
	else if (by == GROUP_BY_WHAT)
		add_objects(lines, lock);
	else
		array_for_each(path, &lock->paths)
			add_line(lines,
				 (struct roots){ .first = by == GROUP_BY_PROBE
								  ? (*path)->probe ?: "[no probe]"
								  : NULL },
				 (*path)->stack, lock->id.name, (*path)->waits.total_ns);
}

static void add_group(struct map *lines, const struct rec_row *row)
{
	struct roots roots = { .first = row->task.comm ?: row->label };
	uint64_t left = row->waits.total_ns;

	array_for_each(share, &row->shares) {
		add_line(lines, roots, NULL, share->lock->id.name, share->total_ns);
		left = subtract_capped(left, share->total_ns);
	}
	add_line(lines, roots, NULL, NULL, left);
}

static void add_row(struct map *lines, const struct rec_row *row, enum group_by by)
{
	if (row->lock)
		add_lock(lines, row->lock, by);
	else if (row->other)
		add_line(lines,
			 (struct roots){ rec_other_kind_name(row->other->kind), row->task.comm },
			 row->stack, row->stack ? NULL : row->place.in->function,
			 row->waits.total_ns);
	else if (row->worst)
		add_line(lines, (struct roots){ .first = row->task.comm }, row->stack,
			 row->worst->lock, row->waits.total_ns);
	else
		add_group(lines, row);
}

void format_folded(const struct recording *recording, const struct view *view, struct text *out)
{
	bool groups = view->by == GROUP_BY_TASK || view->by == GROUP_BY_CGROUP ||
		      view->by == GROUP_BY_OTHER || view->by == GROUP_BY_WORST;
	_cleanup_(map_free_values) struct map lines = {};
	_rows_ struct rows rows = {};

	rows_collect(&rows, recording, NULL, groups ? rows_key(view->by, true) : ROWS_BY_LOCK);
	rows_sort(&rows, view->sort);
	for (size_t i = 0; i < rows_shown(rows.count, view->limit); i++)
		add_row(&lines, &rows.items[i], view->by);
	if (!groups && !view->limit)
		add_line(&lines, (struct roots){}, NULL, NULL, recording->unlisted.total_ns);
	map_for_each(line, &lines)
		text_printf(out, "%s %" PRIu64 "\n", line->key, *(uint64_t *)line->value);
}
