#include "recording/rows.h"

#include <sys/param.h>

#include "recording/grouping.h"
#include "recording/order.h"

const char *const group_by_names[] = { "lock",	"caller", "holder", "task",  "cgroup", "probe",
				       "cause", "what",	  "other",  "worst", NULL };
const char *const row_order_names[] = { "wait", "waits", "max", "avg", "p50", "p99", "name", NULL };

struct rec_row *add_to_row(struct grouping *grouping, struct group_key key, struct rec_row first,
			   const char *label, const struct stats *waits)
{
	void **place = map_slot(&grouping->places, &key, sizeof(key));
	struct rec_row *row;

	if (!*place) {
		*place = xmemdup(&grouping->rows->count, sizeof(size_t));
		first.label = xstrdup(label);
		array_push(grouping->rows, first);
	}
	row = &grouping->rows->items[*(size_t *)*place];
	if (waits)
		stats_add(&row->waits, waits);
	return row;
}

void add_share(struct rec_row *row, const struct rec_lock *lock, uint64_t total_ns)
{
	struct row_share *last =
		row->shares.count ? &row->shares.items[row->shares.count - 1] : NULL;

	if (last && last->lock == lock)
		last->total_ns = add_capped(last->total_ns, total_ns);
	else
		array_push(&row->shares, (struct row_share){ lock, total_ns });
}

static struct group_key place_key(const struct rec_stack *stack, bool whole, uint64_t extra)
{
	const struct rec_frame *frame = rec_stack_caller(stack);

	if (whole)
		return (struct group_key){ { stack }, { 0, extra } };
	return (struct group_key){ { frame->function, frame->file, frame->object },
				   { frame->line, extra } };
}

static struct group_key task_key(const struct rec_task *task)
{
	return (struct group_key){ { NULL, NULL, task->comm }, { task->pid, task->tid + 1ULL } };
}

static void add_path(struct grouping *grouping, const struct rec_path *path, enum rows_by key)
{
	struct rec_row *row;

	if (key == ROWS_BY_MODE)
		row = add_to_row(grouping, (struct group_key){ .numbers = { path->mode } },
				 (struct rec_row){ .mode = path->mode }, wait_mode_name(path->mode),
				 &path->waits);
	else if (key == ROWS_BY_PROBE)
		row = add_to_row(grouping, (struct group_key){ .pointers = { path->probe } },
				 (struct rec_row){}, path->probe ?: "outside every probe",
				 &path->waits);
	else
		row = add_to_row(grouping,
				 place_key(path->stack, key == ROWS_BY_CALLER_STACK, path->mode),
				 (struct rec_row){ .stack = path->stack, .mode = path->mode },
				 rec_stack_caller(path->stack)->function, &path->waits);
	add_share(row, grouping->lock, path->waits.total_ns);
}

void count_task(struct grouping *grouping, struct rec_row *row, const struct rec_task *task)
{
	const uint64_t key[] = { row - grouping->rows->items, task->pid, task->tid };

	if (rec_task_is_known(task) && map_add(&grouping->tasks_seen, key, sizeof(key)))
		row->task_count++;
}

static void add_program(struct grouping *grouping, const struct rec_path *path)
{
	const struct rec_frame *from = stack_program_caller(path->stack);

	if (from)
		add_to_row(grouping,
			   (struct group_key){ { from->function, from->file, from->object },
					       { from->line } },
			   (struct rec_row){ .place.from = from }, from->function, &path->waits);
}

static void add_holder(struct grouping *grouping, const struct rec_holder *holder, bool whole)
{
	struct group_key key =
		holder->stack ? place_key(holder->stack, whole, 0) : task_key(&holder->task);
	struct rec_row *row;

	key.pointers[3] = holder->task.comm;
	key.pointers[4] = holder->task.cgroup;
	row = add_to_row(grouping, key,
			 (struct rec_row){ .stack = holder->stack, .task = holder->task }, NULL,
			 &holder->waits);
	add_share(row, grouping->lock, holder->waits.total_ns);
	count_task(grouping, row, &holder->task);
	if (!rec_task_is_known(&row->task))
		row->task = holder->task;
}

/* A holder's cgroup is part of its label where its name alone would not tell it from another. */
static void label_holders(struct rows *rows)
{
	_cleanup_(map_free) struct map pairs = {}, names = {}, ambiguous = {};

	array_for_each(row, rows) {
		const void *pair[] = { row->task.comm, row->task.cgroup };

		if (row->task.cgroup && map_add(&pairs, pair, sizeof(pair)) &&
		    !map_add(&names, pair, sizeof(*pair)))
			map_add(&ambiguous, pair, sizeof(*pair));
	}
	array_for_each(row, rows) {
		const char *function = rec_stack_caller(row->stack)->function;
		_free_ char *tasks = tasks_label(&row->task, row->task_count);
		struct text label = {};

		if (row->task_count)
			text_add(&label, tasks);
		if (row->task_count && row->task.cgroup &&
		    map_find(&ambiguous, &row->task.comm, sizeof(row->task.comm)))
			text_printf(&label, " of %s", row->task.cgroup);
		if (function)
			text_printf(&label, "%s%s", label.length ? " in " : "", function);
		row->label = label.data;
	}
}

static struct rec_row *add_task(struct grouping *grouping, const struct rec_task *task,
				const struct stats *waits)
{
	_free_ char *label = task_label(task);

	return add_to_row(grouping, task_key(task),
			  (struct rec_row){ .task = *task, .task_count = 1 }, label, waits);
}

static struct rec_row *add_cgroup(struct grouping *grouping, const char *path,
				  const struct stats *waits)
{
	return add_to_row(grouping, (struct group_key){ .pointers = { path } }, (struct rec_row){},
			  path, waits);
}

static void add_what(struct grouping *grouping, const struct rec_instance *instance)
{
	if (instance->what)
		add_share(add_to_row(grouping, (struct group_key){ .pointers = { instance->what } },
				     (struct rec_row){}, instance->what, &instance->waits),
			  grouping->lock, instance->waits.total_ns);
}

/* With @sums false, tasks and cgroups are only given their shares. */
static void add_lock(struct grouping *grouping, const struct rec_lock *lock, enum rows_by key,
		     bool sums)
{
	grouping->lock = lock;
	switch (key) {
	case ROWS_BY_LOCK:
		add_to_row(grouping, (struct group_key){ .pointers = { lock } },
			   (struct rec_row){ .lock = lock, .mode = lock_only_mode(lock) },
			   lock->id.name, &lock->waits);
		break;
	case ROWS_BY_HOLDER:
	case ROWS_BY_HOLDER_STACK:
		array_for_each(holder, &lock->holders)
			add_holder(grouping, *holder, key == ROWS_BY_HOLDER_STACK);
		break;
	case ROWS_BY_TASK:
		array_for_each(task, &lock->tasks)
			add_share(add_task(grouping, &(*task)->task, sums ? &(*task)->waits : NULL),
				  lock, (*task)->waits.total_ns);
		break;
	case ROWS_BY_CGROUP:
		array_for_each(group, &lock->cgroups)
			add_share(add_cgroup(grouping, (*group)->path,
					     sums ? &(*group)->waits : NULL),
				  lock, (*group)->waits.total_ns);
		break;
	case ROWS_BY_WHAT:
		array_for_each(instance, &lock->instances)
			add_what(grouping, *instance);
		break;
	case ROWS_BY_PROGRAM:
		array_for_each(path, &lock->paths)
			add_program(grouping, *path);
		break;
	case ROWS_BY_CAUSE:
	case ROWS_BY_CAUSE_STACK:
		array_for_each(blame, &lock->causes)
			add_cause(grouping, *blame, key == ROWS_BY_CAUSE_STACK);
		break;
	default:
		array_for_each(path, &lock->paths)
			add_path(grouping, *path, key);
	}
}

static int compare_shares(const void *left, const void *right)
{
	const struct row_share *a = left, *b = right;

	return compare_numbers(b->total_ns, a->total_ns)
		       ?: order_texts(a->lock->id.name, b->lock->id.name);
}

bool row_is_futex(const struct rec_row *row)
{
	return row->other && row->other->kind == REC_OTHER_FUTEX;
}

static bool comes_last(const struct rec_row *row)
{
	return row_is_futex(row) || (row->cause && !row->worst && !cause_is_known(row->cause));
}

static uint64_t whole_of(const struct rec_row *row, const struct recording *recording)
{
	return row_is_futex(row) ? recording->other_ns[REC_OTHER_FUTEX]
	       : row->other	 ? recording_other_ns(recording)
				 : recording->total.total_ns;
}

static int compare_totals(const void *left, const void *right)
{
	const struct rec_row *a = left, *b = right;

	return compare_numbers(comes_last(a), comes_last(b)) ?: order_stats(&a->waits, &b->waits) ?: compare_numbers(a->rank, b->rank);
}

void rows_collect(struct rows *rows, const struct recording *recording, const struct rec_lock *lock,
		  enum rows_by key)
{
	struct grouping grouping = { .rows = rows };

	if (key == ROWS_BY_OTHER || key == ROWS_BY_OTHER_STACK) {
		array_for_each(other, &recording->other_waits)
			add_other(&grouping, *other, key == ROWS_BY_OTHER_STACK);
	} else if (key == ROWS_BY_WORST) {
		array_for_each(worst, &recording->worst)
			add_worst(&grouping, worst);
	} else if (lock) {
		add_lock(&grouping, lock, key, true);
	} else {
		for (size_t i = 0; key == ROWS_BY_TASK && i < recording->tasks.count; i++)
			add_task(&grouping, &recording->tasks.items[i]->task,
				 &recording->tasks.items[i]->waits);
		for (size_t i = 0; key == ROWS_BY_CGROUP && i < recording->cgroups.count; i++)
			add_cgroup(&grouping, recording->cgroups.items[i]->path,
				   &recording->cgroups.items[i]->waits);
		array_for_each(each, &recording->locks)
			add_lock(&grouping, *each, key, false);
	}
	if (key == ROWS_BY_HOLDER || key == ROWS_BY_HOLDER_STACK)
		label_holders(rows);
	describe_stalls(&grouping);
	array_for_each(row, rows) {
		row->label = row->label ?: xstrdup("unknown");
		row->whole_ns = lock ? lock->waits.total_ns : whole_of(row, recording);
		row->rank = row - rows->items;
		array_sort(&row->shares, compare_shares);
	}
	array_sort(rows, compare_totals);
	array_for_each(row, rows)
		row->rank = row - rows->items;
	map_free_values(&grouping.places);
	map_free(&grouping.tasks_seen);
	map_free_values(&grouping.votes);
}

static uint64_t sort_value(const struct stats *waits, enum row_order sort)
{
	switch (sort) {
	case SORT_BY_WAITS:
		return waits->count;
	case SORT_BY_MAX:
		return waits->max_ns;
	case SORT_BY_AVG:
		return waits->total_ns / (waits->count ?: 1);
	case SORT_BY_P50:
		return stats_percentile(waits, 50);
	case SORT_BY_P99:
		return stats_percentile(waits, 99);
	default:
		return 0;
	}
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct rec_row *a = left, *b = right;
	enum row_order sort = *(enum row_order *)context;
	uint64_t first = sort_value(&a->waits, sort), second = sort_value(&b->waits, sort);
	int order = sort == SORT_BY_NAME ? order_texts(a->label, b->label)
					 : compare_numbers(second, first);

	return compare_numbers(row_is_futex(a), row_is_futex(b)) ?: order ?: compare_numbers(a->rank, b->rank);
}

void rows_sort(struct rows *rows, enum row_order sort)
{
	if (rows->count > 1)
		qsort_r(rows->items, rows->count, sizeof(*rows->items), compare_rows, &sort);
}

enum rows_by rows_key(enum group_by by, bool stacks)
{
	switch (by) {
	case GROUP_BY_CALLER:
		return stacks ? ROWS_BY_CALLER_STACK : ROWS_BY_CALLER;
	case GROUP_BY_HOLDER:
		return stacks ? ROWS_BY_HOLDER_STACK : ROWS_BY_HOLDER;
	case GROUP_BY_TASK:
		return ROWS_BY_TASK;
	case GROUP_BY_CGROUP:
		return ROWS_BY_CGROUP;
	case GROUP_BY_PROBE:
		return ROWS_BY_PROBE;
	case GROUP_BY_CAUSE:
		return stacks ? ROWS_BY_CAUSE_STACK : ROWS_BY_CAUSE;
	case GROUP_BY_WHAT:
		return ROWS_BY_WHAT;
	case GROUP_BY_OTHER:
		return stacks ? ROWS_BY_OTHER_STACK : ROWS_BY_OTHER;
	case GROUP_BY_WORST:
		return ROWS_BY_WORST;
	default:
		return ROWS_BY_LOCK;
	}
}

size_t rows_shown(size_t count, size_t limit)
{
	return limit ? MIN(count, limit) : count;
}

void rows_free(struct rows *rows)
{
	array_for_each(row, rows) {
		free(row->label);
		stats_free(&row->waits);
		array_free(&row->shares);
	}
	array_free(rows);
}

static char *lasting_worst(const struct rec_worst *worst)
{
	bool named = worst->lock && !str_starts(worst->lock, "0x");
	_free_ char *lock = rec_name_without_indexes(named ? worst->lock : worst->type ?: "a lock");

	return xasprintf("%s on %s", worst->task.comm ?: "unknown", lock);
}

/* Where a running task is found most varies from run to run, so that is left out. */
static char *lasting_cause(const struct rec_row *row)
{
	const struct rec_cause *cause = row->cause;
	struct rec_cause bare = { cause->state, .task.comm = cause->task.comm };

	return cause_label(
		&bare, 1,
		(struct rec_place){ .in = cause->state == REC_RUNNING ? NULL : row->place.in });
}

char *row_lasting_name(const struct rec_row *row)
{
	if (row->lock)
		return lock_lasting_name(row->lock);
	if (row->worst)
		return lasting_worst(row->worst);
	if (row->cause)
		return lasting_cause(row);
	if (row->other)
		return other_label(row->other, (struct rec_place){ .in = row->place.in });
	return xstrdup(rec_stack_caller(row->stack)->function ?: row->task.comm ?: row->label);
}
