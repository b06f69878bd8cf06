#include "recording/recording.h"

#include <string.h>

#include "recording/index.h"
#include "util/text.h"

/* Best first. */
static const char *const ladder[] = { "symbol", "known", "slab", "site", "hint", "address" };
#define NAMED_RUNGS 4

static size_t rung(const char *named_by)
{
	size_t i = 0;

	while (i < ARRAY_SIZE(ladder) && !str_equal(ladder[i], named_by))
		i++;
	return i;
}

bool rec_lock_is_named(const struct rec_lock *lock)
{
	return rung(lock->id.named_by) < NAMED_RUNGS;
}

bool rec_task_is_known(const struct rec_task *task)
{
	return task->comm || task->tid || task->pid;
}

const struct rec_frame *rec_stack_caller(const struct rec_stack *stack)
{
	static const struct rec_frame unknown;

	return stack ? &stack->frames[0] : &unknown;
}

struct recording *recording_new(void)
{
	return xcalloc(1, sizeof(struct recording));
}

static void free_lock(struct rec_lock *lock)
{
	stats_free(&lock->waits);
	array_free(&lock->paths);
	array_free(&lock->instances);
	array_free(&lock->holders);
	array_free(&lock->causes);
	array_free(&lock->timeline);
	array_free(&lock->tasks);
	array_free(&lock->cgroups);
}

static void free_probe(struct rec_probe *probe)
{
	stats_free(&probe->inside);
	stats_free(&probe->waits);
	stats_free(&probe->hold);
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;
	map_for_each(entry, &recording->index) {
		if (*(const uint64_t *)entry->key == ROW_LOCK)
			free_lock(entry->value);
		else if (*(const uint64_t *)entry->key == ROW_PATH)
			stats_free(&((struct rec_path *)entry->value)->waits);
		else if (*(const uint64_t *)entry->key == ROW_PROBE)
			free_probe(entry->value);
	}
	array_for_each(part, &recording->parts)
		array_free(&part->command);
	array_free(&recording->origin.command);
	array_free(&recording->parts);
	array_free(&recording->types);
	array_free(&recording->unseen_types);
	array_free(&recording->sources);
	array_free(&recording->locks);
	array_free(&recording->tasks);
	array_free(&recording->cgroups);
	array_free(&recording->probes);
	array_free(&recording->stuck);
	array_free(&recording->worst);
	array_free(&recording->deadlocks);
	array_free(&recording->other_waits);
	array_free(&recording->losses);
	array_free(&recording->notes);
	array_free(&recording->filters);
	array_free(&recording->programs);
	array_free(&recording->stacks);
	stats_free(&recording->unlisted);
	stats_free(&recording->total);
	map_free_values(&recording->index);
	map_free(&recording->texts);
	free(recording);
}

const char *recording_text(struct recording *recording, const char *text)
{
	return map_intern(&recording->texts, text);
}

struct rec_frame recording_frame(struct recording *recording, struct rec_frame frame)
{
	frame.function = recording_text(recording, frame.function);
	frame.object = recording_text(recording, frame.object);
	frame.file = recording_text(recording, frame.file);
	return frame;
}

struct rec_task recording_task(struct recording *recording, struct rec_task task)
{
	task.comm = recording_text(recording, task.comm);
	task.cgroup = recording_text(recording, task.cgroup);
	return task;
}

const struct rec_stack *recording_joined_stack(struct recording *recording,
					       const struct rec_frame *frames, size_t count,
					       size_t program_at)
{
	_free_ struct rec_stack *stack = NULL;
	_free_ uint64_t *key = NULL;
	size_t words = 0;
	void **slot;

	if (!count)
		return NULL;
	stack = xcalloc(1, sizeof(*stack) + count * sizeof(*frames));
	key = xcalloc(2 + 4 * count, sizeof(*key));
	stack->program_at = program_at < count ? program_at : 0;
	key[words++] = ROW_STACK;
	key[words++] = stack->program_at;
	for (size_t i = 0; i < count; i++) {
		struct rec_frame frame = recording_frame(recording, frames[i]);

		stack->frames[i] = frame;
		key[words++] = WORD(frame.function);
		key[words++] = WORD(frame.object);
		key[words++] = WORD(frame.file);
		key[words++] = (uint64_t)frame.line << 1 | frame.inlined;
	}
	slot = map_slot(&recording->index, key, words * sizeof(*key));
	if (!*slot) {
		stack->id = recording->stacks.count;
		stack->count = count;
		array_push(&recording->stacks, stack);
		*slot = take(stack);
	}
	return *slot;
}

const struct rec_stack *recording_stack(struct recording *recording, const struct rec_frame *frames,
					size_t count)
{
	return recording_joined_stack(recording, frames, count, 0);
}

/* The length of the "[12]" or "[*]" at @text, or 0. */
static size_t index_length(const char *text)
{
	size_t inside;

	if (*text != '[')
		return 0;
	inside = text[1] == '*' ? 1 : strspn(text + 1, "0123456789");
	return inside && text[1 + inside] == ']' ? inside + 2 : 0;
}

/* @name with [*] for each index that is not the same in @other, a name of the same shape. */
static char *blur_indexes(const char *name, const char *other)
{
	struct text blurred = {};

	while (*name) {
		size_t length = index_length(name);

		if (length && (!other || strncmp(name, other, length) != 0))
			text_add(&blurred, "[*]");
		else
			text_add_bytes(&blurred, name, length ?: 1);
		name += length ?: 1;
		if (other)
			other += index_length(other) ?: 1;
	}
	return text_take(&blurred);
}

char *rec_name_without_indexes(const char *name)
{
	return blur_indexes(name, NULL);
}

struct rec_lock *recording_lock(struct recording *recording, struct rec_lock_id id)
{
	_free_ char *shape = NULL, *name = NULL;
	struct rec_lock *lock;
	const char *family;

	id.name = recording_text(recording, id.name ?: "unknown");
	id.named_by = recording_text(recording, id.named_by ?: "address");
	id.type = recording_text(recording, id.type);
	id.object = recording_text(recording, id.object);
	shape = rec_name_without_indexes(id.name);
	family = recording_text(recording, shape);
	lock = find_row(recording, &recording->locks, ROW_LOCK, WORD(family), WORD(id.type),
			WORD(id.object), id.user, rung(id.named_by) < NAMED_RUNGS);
	if (!lock->id.name)
		lock->id = id;
	if (lock->id.name != id.name) {
		name = blur_indexes(lock->id.name, id.name);
		lock->id.name = recording_text(recording, name);
	}
	if (rung(id.named_by) < rung(lock->id.named_by))
		lock->id.named_by = id.named_by;
	return lock;
}

void recording_add_waits(struct recording *recording, struct rec_lock *lock,
			 const struct rec_stack *stack, enum wait_mode mode, const char *probe,
			 const struct stats *waits)
{
	struct rec_path *path;

	if (!waits->count && !waits->total_ns)
		return;
	probe = recording_text(recording, probe);
	path = find_row(recording, &lock->paths, ROW_PATH, WORD(lock), WORD(stack), mode,
			WORD(probe));
	path->stack = stack;
	path->mode = mode;
	path->probe = probe;
	stats_add(&path->waits, waits);
	stats_add(&lock->waits, waits);
}

void recording_add_instance(struct recording *recording, struct rec_lock *lock, const char *name,
			    uint64_t address, const char *what, const struct stats *waits)
{
	struct rec_instance *instance;

	name = recording_text(recording, name);
	what = recording_text(recording, what);
	instance = find_row(recording, &lock->instances, ROW_INSTANCE, WORD(lock), WORD(name),
			    address, WORD(what));
	instance->what = what;
	instance->name = name;
	instance->address = address;
	stats_add_sums(&instance->waits, waits);
}

void recording_add_holder(struct recording *recording, struct rec_lock *lock, struct rec_task task,
			  const struct rec_stack *stack, const struct stats *waits)
{
	struct rec_holder *holder;

	if (!stack && !rec_task_is_known(&task))
		return;
	task = recording_task(recording, task);
	holder = find_row(recording, &lock->holders, ROW_HOLDER, WORD(lock), WORD(task.comm),
			  task.pid, task.tid, WORD(task.cgroup), WORD(stack));
	holder->task = task;
	holder->stack = stack;
	stats_add_sums(&holder->waits, waits);
}

void recording_add_task_to(struct recording *recording, struct rec_waiters *list,
			   struct rec_task task, const struct stats *waits)
{
	struct rec_waiter *waiter;

	task.cgroup = NULL;
	task = recording_task(recording, task);
	waiter = find_row(recording, list, ROW_TASK, WORD(list), WORD(task.comm), task.pid,
			  task.tid);
	waiter->task = task;
	stats_add_sums(&waiter->waits, waits);
}

void recording_add_task(struct recording *recording, struct rec_lock *lock, struct rec_task task,
			const struct stats *waits)
{
	recording_add_task_to(recording, &recording->tasks, task, waits);
	if (lock)
		recording_add_task_to(recording, &lock->tasks, task, waits);
}

void recording_add_cgroup_to(struct recording *recording, struct rec_cgroups *list,
			     const char *path, const struct stats *waits)
{
	struct rec_cgroup *cgroup;

	path = recording_text(recording, path);
	cgroup = find_row(recording, list, ROW_CGROUP, WORD(list), WORD(path));
	cgroup->path = path;
	stats_add_sums(&cgroup->waits, waits);
}

void recording_add_cgroup(struct recording *recording, struct rec_lock *lock, const char *path,
			  const struct stats *waits)
{
	recording_add_cgroup_to(recording, &recording->cgroups, path, waits);
	if (lock)
		recording_add_cgroup_to(recording, &lock->cgroups, path, waits);
}

struct rec_probe *recording_probe(struct recording *recording, const char *event, const char *place)
{
	struct rec_probe *probe;

	event = recording_text(recording, event ?: "unknown");
	place = recording_text(recording, place);
	probe = find_row(recording, &recording->probes, ROW_PROBE, WORD(event), WORD(place));
	probe->event = event;
	probe->place = place;
	probe->is_site |= place != NULL;
	return probe;
}

void recording_add_probe(struct recording *recording, const struct rec_probe *from)
{
	struct rec_probe *probe = recording_probe(recording, from->event, from->place);

	if (!probe->where.function)
		probe->where = recording_frame(recording, from->where);
	if (from->hold.max_ns >= probe->hold.max_ns && rec_task_is_known(&from->longest_holder))
		probe->longest_holder = recording_task(recording, from->longest_holder);
	probe->is_site |= from->is_site;
	probe->lock = probe->lock ?: recording_text(recording, from->lock);
	probe->type = probe->type ?: recording_text(recording, from->type);
	probe->note = probe->note ?: recording_text(recording, from->note);
	probe->mode = probe->mode ?: from->mode;
	probe->calls = add_capped(probe->calls, from->calls);
	probe->missed = add_capped(probe->missed, from->missed);
	probe->has_inside |= from->has_inside;
	probe->has_hold |= from->has_hold;
	probe->detached |= from->detached;
	probe->cost_ns = probe->cost_ns ?: from->cost_ns;
	stats_add(&probe->inside, &from->inside);
	stats_add(&probe->waits, &from->waits);
	stats_add(&probe->hold, &from->hold);
}

void recording_add_loss(struct recording *recording, struct rec_loss loss)
{
	void **place;

	if (!loss.count)
		return;
	loss.kind = recording_text(recording, loss.kind);
	loss.what = recording_text(recording, loss.what);
	loss.hint = recording_text(recording, loss.hint);
	place = map_slot(&recording->index, KEY(ROW_LOSS, WORD(loss.kind)));
	if (*place) {
		struct rec_loss *known = &recording->losses.items[*(size_t *)*place];

		known->count = add_capped(known->count, loss.count);
		return;
	}
	*place = xmemdup(&recording->losses.count, sizeof(size_t));
	array_push(&recording->losses, loss);
}

void recording_add_program(struct recording *recording, struct rec_program program)
{
	program.name = recording_text(recording, program.name);
	program.tag = recording_text(recording, program.tag);
	program.type = recording_text(recording, program.type);
	array_push(&recording->programs, program);
}

void recording_add_note(struct recording *recording, enum rec_note_kind kind, const char *text)
{
	text = recording_text(recording, text);
	if (text && map_add(&recording->index, KEY(ROW_NOTE, kind, WORD(text))))
		array_push(&recording->notes, (struct rec_note){ kind, text });
}

void recording_add_filter(struct recording *recording, const char *name, const char *value)
{
	name = recording_text(recording, name);
	value = recording_text(recording, value);
	if (name && map_add(&recording->index, KEY(ROW_FILTER, WORD(name), WORD(value))))
		array_push(&recording->filters, (struct rec_filter){ name, value });
}

void recording_add_type(struct recording *recording, const char *type)
{
	type = recording_text(recording, type);
	if (type && map_add(&recording->index, KEY(ROW_TYPE, WORD(type))))
		array_push(&recording->types, type);
}

void recording_add_source(struct recording *recording, const char *type, const char *source)
{
	type = recording_text(recording, type);
	source = recording_text(recording, source);
	if (type && map_add(&recording->index, KEY(ROW_SOURCE, WORD(type))))
		array_push(&recording->sources, (struct rec_source){ type, source });
}

void recording_add_unseen_type(struct recording *recording, const char *type)
{
	type = recording_text(recording, type);
	if (type && map_add(&recording->index, KEY(ROW_UNSEEN_TYPE, WORD(type))))
		array_push(&recording->unseen_types, type);
}
