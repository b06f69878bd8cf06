/* Folded stacks for flame graph tools: "outer;inner;lock NANOSECONDS". */
#include <inttypes.h>
#include <string.h>

#include "views/view.h"

static void add_name(struct text *line, const char *name)
{
	_free_ char *safe = str_printable(name ?: "[unknown]");

	for (char *at = safe; (at = strchr(at, ';'));)
		*at = ':';
	text_printf(line, "%s%s", line->length ? ";" : "", safe);
}

/* Lines that differ only in what the format cannot show, such as line numbers, add up. */
static void add_line(struct map *lines, const char *root, const struct rec_stack *stack,
		     const struct rec_lock *lock, uint64_t ns)
{
	_text_ struct text line = {};
	uint64_t *sum;

	if (!ns)
		return;
	if (root || !stack)
		add_name(&line, root);
	for (size_t i = stack ? stack->count : 0; i--;)
		add_name(&line, stack->frames[i].function);
	if (lock)
		add_name(&line, lock->id.name);
	sum = map_get_or_new_string(lines, text_string(&line), sizeof(*sum));
	*sum = add_capped(*sum, ns);
}

static void add_lock(struct map *lines, const struct rec_lock *lock, enum group_by by)
{
	if (by == GROUP_BY_HOLDER) {
		array_for_each(holder, &lock->holders)
			add_line(lines, (*holder)->task.comm, (*holder)->stack, lock,
				 (*holder)->waits.total_ns);
		add_line(lines, NULL, NULL, lock, lock_unknown_holder_ns(lock));
		return;
	}
	array_for_each(path, &lock->paths)
		add_line(lines, by == GROUP_BY_PROBE ? (*path)->probe ?: "[no probe]" : NULL,
			 (*path)->stack, lock, (*path)->waits.total_ns);
}

static void add_group(struct map *lines, const struct rec_row *row)
{
	const char *name = row->task.comm ?: row->label;
	uint64_t left = row->waits.total_ns;

	array_for_each(share, &row->shares) {
		add_line(lines, name, NULL, share->lock, share->total_ns);
		left = subtract_capped(left, share->total_ns);
	}
	add_line(lines, name, NULL, NULL, left);
}

void format_folded(const struct recording *recording, const struct view *view, struct text *out)
{
	bool groups = view->by == GROUP_BY_TASK || view->by == GROUP_BY_CGROUP;
	_cleanup_(map_free_values) struct map lines = {};
	_rows_ struct rows rows = {};

	rows_collect(&rows, recording, NULL,
		     groups ? rows_key(view->by, view->stacks) : ROWS_BY_LOCK);
	rows_sort(&rows, view->sort);
	for (size_t i = 0; i < rows_shown(rows.count, view->limit); i++) {
		if (groups)
			add_group(&lines, &rows.items[i]);
		else
			add_lock(&lines, rows.items[i].lock, view->by);
	}
	if (!groups && !view->limit)
		add_line(&lines, NULL, NULL, NULL, recording->unlisted.total_ns);
	map_for_each(line, &lines)
		text_printf(out, "%s %" PRIu64 "\n", line->key, *(uint64_t *)line->value);
}
