#include "recording/rows.h"

#include <sys/param.h>

#include "recording/order.h"
#include "util/format.h"

const char *const group_by_names[] = {
	"lock", "caller", "holder", "task", "cgroup", "probe", NULL
};
const char *const row_order_names[] = { "wait", "waits", "max", "avg", "p50", "p99", "name", NULL };

char *task_label(const struct rec_task *task)
{
	if (!rec_task_is_known(task))
		return xstrdup("unknown");
	if (!task->tid && !task->pid)
		return xstrdup(task->comm);
	return xasprintf("%s (%u)", task->comm ?: "task", task->tid ?: task->pid);
}

char *frame_source(const struct rec_frame *frame)
{
	if (frame->file && frame->line)
		return xasprintf("%s:%u", frame->file, frame->line);
	return xstrdup(frame->file);
}

uint64_t lock_unknown_holder_ns(const struct rec_lock *lock)
{
	uint64_t left = lock->waits.total_ns;

	array_for_each(holder, &lock->holders)
		left = subtract_capped(left, (*holder)->waits.total_ns);
	return left;
}

/* Waits for an rwsem's own wait_lock have no mode, and do not count here. */
enum wait_mode lock_only_mode(const struct rec_lock *lock)
{
	bool seen[WAIT_MODE_COUNT] = {};

	array_for_each(path, &lock->paths)
		seen[(*path)->mode] = true;
	if (seen[WAIT_READ] == seen[WAIT_WRITE])
		return WAIT_EXCLUSIVE;
	return seen[WAIT_READ] ? WAIT_READ : WAIT_WRITE;
}

char *lock_kind_label(const struct rec_lock *lock)
{
	uint64_t in_mode[WAIT_MODE_COUNT] = {};
	enum wait_mode only = lock_only_mode(lock);
	struct text label = {};

	array_for_each(path, &lock->paths)
		in_mode[(*path)->mode] =
			add_capped(in_mode[(*path)->mode], (*path)->waits.total_ns);
	text_add(&label, lock->id.type ?: "lock");
	for (enum wait_mode mode = WAIT_READ; mode < WAIT_MODE_COUNT; mode++) {
		if (only == mode)
			text_printf(&label, ", %s", wait_mode_name(mode));
		else if (in_mode[mode])
			text_printf(&label, ", %s %s",
				    format_share(in_mode[mode], lock->waits.total_ns).text,
				    wait_mode_name(mode));
	}
	if (lock->id.object)
		text_printf(&label, ", %s %s", lock->id.user ? "in" : "module",
			    path_base(lock->id.object));
	return text_take(&label);
}

struct grouping {
	struct rows *rows;
	const struct rec_lock *lock; /* the one being added */
	struct map places;	     /* a key's row, as its index */
	struct map tasks_seen;
};

/* What tells two rows apart. Texts and stacks are shared, so their addresses serve. */
struct group_key {
	const void *pointers[3];
	uint64_t numbers[2];
};

/* Adds @waits to the row for @key, which starts as @first. */
static struct rec_row *add_to_row(struct grouping *grouping, struct group_key key,
				  struct rec_row first, const char *label,
				  const struct stats *waits)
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

static void add_share(struct rec_row *row, const struct rec_lock *lock, uint64_t total_ns)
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

static void add_holder(struct grouping *grouping, const struct rec_holder *holder, bool whole)
{
	struct group_key key[2] = { place_key(holder->stack, whole, 0), task_key(&holder->task) };
	struct rec_row *row =
		add_to_row(grouping, holder->stack ? key[0] : key[1],
			   (struct rec_row){ .stack = holder->stack, .task = holder->task }, NULL,
			   &holder->waits);

	add_share(row, grouping->lock, holder->waits.total_ns);
	if (!rec_task_is_known(&holder->task) || !map_add(&grouping->tasks_seen, key, sizeof(key)))
		return;
	if (!row->task_count++)
		row->task = holder->task;
	row->mixed_comms |= !str_equal(row->task.comm, holder->task.comm);
}

static char *holder_label(const struct rec_row *row)
{
	const char *function = rec_stack_caller(row->stack)->function;
	_free_ char *first = task_label(&row->task);
	struct text label = {};

	if (row->task_count == 1)
		text_add(&label, first);
	else if (row->task_count && !row->mixed_comms && row->task.comm)
		text_printf(&label, "%s (%zu tasks)", row->task.comm, row->task_count);
	else if (row->task_count)
		text_printf(&label, "%s +%zu", first, row->task_count - 1);
	if (function)
		text_printf(&label, "%s%s", label.length ? " in " : "", function);
	return label.data;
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

static void add_instance(struct grouping *grouping, const struct rec_instance *instance)
{
	bool own_name = instance->name && !str_equal(instance->name, grouping->lock->id.name);
	_free_ char *address = xasprintf("0x%llx", (unsigned long long)instance->address);

	add_to_row(grouping, (struct group_key){ .pointers = { instance } }, (struct rec_row){},
		   own_name ? instance->name : address, &instance->waits);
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
	case ROWS_BY_INSTANCE:
		array_for_each(instance, &lock->instances)
			add_instance(grouping, *instance);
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

static int compare_totals(const void *left, const void *right)
{
	const struct rec_row *a = left, *b = right;

	return order_stats(&a->waits, &b->waits) ?: compare_numbers(a->rank, b->rank);
}

void rows_collect(struct rows *rows, const struct recording *recording, const struct rec_lock *lock,
		  enum rows_by key)
{
	struct grouping grouping = { .rows = rows };
	bool holders = key == ROWS_BY_HOLDER || key == ROWS_BY_HOLDER_STACK;

	if (lock) {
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
	array_for_each(row, rows) {
		row->label = row->label ?: (holders ? holder_label(row) : NULL) ?: xstrdup("unknown");
		row->rank = row - rows->items;
		array_sort(&row->shares, compare_shares);
	}
	array_sort(rows, compare_totals);
	array_for_each(row, rows)
		row->rank = row - rows->items;
	map_free_values(&grouping.places);
	map_free(&grouping.tasks_seen);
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

	return order ?: compare_numbers(a->rank, b->rank);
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

char *lock_lasting_name(const struct rec_lock *lock)
{
	_free_ char *family = rec_name_without_indexes(lock->id.name);

	if (str_equal(lock->id.named_by, "address"))
		return xasprintf("unnamed %s", lock->id.type ?: "lock");
	if (lock->id.user && lock->id.object)
		return xasprintf("%s:%s", path_base(lock->id.object), family);
	return take(family);
}

char *row_lasting_name(const struct rec_row *row)
{
	if (row->lock)
		return lock_lasting_name(row->lock);
	return xstrdup(rec_stack_caller(row->stack)->function ?: row->task.comm ?: row->label);
}
