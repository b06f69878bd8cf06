#include "recording/merge.h"

#include <sys/param.h>

#include "recording/cost.h"
#include "recording/order.h"
#include "util/text.h"

void recording_list_free(struct recording_list *list)
{
	array_for_each(recording, list)
		recording_free(*recording);
	array_free(list);
}

void copy_free(struct recording_copy *copy)
{
	map_free(&copy->stacks);
}

const struct rec_stack *copy_stack(struct recording_copy *copy, const struct rec_stack *stack)
{
	uintptr_t key = (uintptr_t)stack;
	void **known;

	if (!stack)
		return NULL;
	known = map_slot(&copy->stacks, &key, sizeof(key));
	*known = *known
			 ?: (void *)recording_joined_stack(copy->into, stack->frames, stack->count,
							   stack->program_at);
	return *known;
}

static void add_signed(uint64_t *sum, uint64_t value, bool negate)
{
	*sum = negate ? subtract_capped(*sum, value) : add_capped(*sum, value);
}

static void copy_tasks(struct recording_copy *copy, struct rec_waiters *into,
		       const struct rec_waiters *from)
{
	array_for_each(task, from) {
		struct stats waits = stats_signed(&(*task)->waits, copy->negate);

		recording_add_task_to(copy->into, into, (*task)->task, &waits);
	}
}

static void copy_cgroups(struct recording_copy *copy, struct rec_cgroups *into,
			 const struct rec_cgroups *from)
{
	array_for_each(cgroup, from) {
		struct stats waits = stats_signed(&(*cgroup)->waits, copy->negate);

		recording_add_cgroup_to(copy->into, into, (*cgroup)->path, &waits);
	}
}

struct rec_lock *copy_lock(struct recording_copy *copy, const struct rec_lock *from)
{
	struct rec_lock *lock = recording_lock(copy->into, from->id);
	struct stats sum = lock->waits, waits;

	/* The row's own figures are kept: in a file they may say more than its paths do. */
	lock->waits = (struct stats){};
	array_for_each(path, &from->paths) {
		waits = stats_signed(&(*path)->waits, copy->negate);
		recording_add_waits(copy->into, lock, copy_stack(copy, (*path)->stack),
				    (*path)->mode, (*path)->probe, &waits);
	}
	stats_free(&lock->waits);
	lock->waits = sum;
	waits = stats_signed(&from->waits, copy->negate);
	stats_add(&lock->waits, &waits);
	array_for_each(instance, &from->instances) {
		waits = stats_signed(&(*instance)->waits, copy->negate);
		recording_add_instance(copy->into, lock, (*instance)->name, (*instance)->address,
				       (*instance)->what, &waits);
	}
	array_for_each(holder, &from->holders) {
		waits = stats_signed(&(*holder)->waits, copy->negate);
		recording_add_holder(copy->into, lock, (*holder)->task,
				     copy_stack(copy, (*holder)->stack), &waits);
	}
	copy_tasks(copy, &lock->tasks, &from->tasks);
	copy_cgroups(copy, &lock->cgroups, &from->cgroups);
	lock->instance_count = copy->negate ? 0 : MAX(lock->instance_count, from->instance_count);
	add_signed(&lock->sampled_waits, from->sampled_waits, copy->negate);
	add_signed(&lock->program_sampled_waits, from->program_sampled_waits, copy->negate);
	lock->holder_hint = lock->holder_hint ?: recording_text(copy->into, from->holder_hint);
	return lock;
}

void copy_stuck(struct recording_copy *copy, const struct rec_stuck *from)
{
	struct rec_stuck stuck = *from;

	stuck.stack = copy_stack(copy, from->stack);
	stuck.holder_stack = copy_stack(copy, from->holder_stack);
	recording_add_stuck(copy->into, stuck);
}

static struct rec_origin copy_origin(struct recording *into, const struct rec_origin *from)
{
	struct rec_origin origin = {
		.host = recording_text(into, from->host),
		.release = recording_text(into, from->release),
		.arch = recording_text(into, from->arch),
		.build_id = recording_text(into, from->build_id),
		.cpus = from->cpus,
		.started = recording_text(into, from->started),
		.duration_ns = from->duration_ns,
		.tool_version = recording_text(into, from->tool_version),
		.source = recording_text(into, from->source),
	};

	array_for_each(word, &from->command)
		array_push(&origin.command, recording_text(into, *word));
	return origin;
}

static void copy_warnings(struct recording *into, const struct recording *from)
{
	array_for_each(part, &from->parts)
		array_push(&into->parts, copy_origin(into, part));
	array_for_each(type, &from->types)
		recording_add_type(into, *type);
	array_for_each(loss, &from->losses)
		recording_add_loss(into, *loss);
	array_for_each(note, &from->notes)
		recording_add_note(into, note->kind, note->text);
	array_for_each(program, &from->programs)
		recording_add_program(into, *program);
}

void copy_header(struct recording_copy *copy, const struct recording *from)
{
	copy->into->origin = copy_origin(copy->into, &from->origin);
	copy->into->cost = from->cost;
	copy_warnings(copy->into, from);
	array_for_each(filter, &from->filters)
		recording_add_filter(copy->into, filter->name, filter->value);
}

static void take_probe_away(struct recording *into, const struct rec_probe *from)
{
	struct rec_probe *probe = recording_probe(into, from->event, from->place);
	struct stats earlier[] = { stats_signed(&from->inside, true),
				   stats_signed(&from->waits, true),
				   stats_signed(&from->hold, true) };

	if (probe->hold.max_ns <= from->hold.max_ns)
		probe->longest_holder = (struct rec_task){};
	probe->calls = subtract_capped(probe->calls, from->calls);
	probe->missed = subtract_capped(probe->missed, from->missed);
	stats_add(&probe->inside, &earlier[0]);
	stats_add(&probe->waits, &earlier[1]);
	stats_add(&probe->hold, &earlier[2]);
}

void copy_figures(struct recording *into, const struct recording *from, bool negate)
{
	_cleanup_(copy_free) struct recording_copy copy = { into, negate, {} };
	struct stats unlisted = stats_signed(&from->unlisted, negate);

	stats_add(&into->unlisted, &unlisted);
	array_for_each(lock, &from->locks)
		copy_lock(&copy, *lock);
	copy_tasks(&copy, &into->tasks, &from->tasks);
	copy_cgroups(&copy, &into->cgroups, &from->cgroups);
	array_for_each(probe, &from->probes)
		(negate ? take_probe_away : recording_add_probe)(into, *probe);
	array_for_each(stuck, &from->stuck)
		if (!negate)
			copy_stuck(&copy, stuck);
}

/* A merged recording's origin keeps what all its parts agree on. */
static void combine_origins(struct recording *merged)
{
	struct rec_origin *all = &merged->origin;

	*all = copy_origin(merged, &merged->parts.items[0]);
	all->command.count = 0;
	all->duration_ns = 0;
	array_for_each(part, &merged->parts) {
		all->host = str_equal(all->host, part->host) ? all->host : NULL;
		all->release = str_equal(all->release, part->release) ? all->release : NULL;
		all->arch = str_equal(all->arch, part->arch) ? all->arch : NULL;
		all->build_id = str_equal(all->build_id, part->build_id) ? all->build_id : NULL;
		all->source = str_equal(all->source, part->source) ? all->source : NULL;
		all->cpus = all->cpus == part->cpus ? all->cpus : 0;
		if (!str_equal(all->tool_version, part->tool_version))
			all->tool_version = NULL;
		if (order_texts(part->started, all->started) < 0)
			all->started = part->started;
		all->duration_ns = add_capped(all->duration_ns, part->duration_ns);
	}
}

static char *filter_key(const struct rec_filter *filter)
{
	return xasprintf("%s %s", filter->name, filter->value ?: "");
}

static void combine_filters(struct recording *merged, const struct recording_list *list)
{
	_cleanup_(map_free_values) struct map counts = {};

	array_for_each(part, list) {
		array_for_each(filter, &(*part)->filters) {
			_free_ char *key = filter_key(filter);
			size_t **count = (size_t **)map_slot_string(&counts, key);

			*count = *count ?: xcalloc(1, sizeof(**count));
			if (++**count == list->count)
				recording_add_filter(merged, filter->name, filter->value);
		}
	}
	map_for_each(entry, &counts) {
		_free_ char *note = xasprintf("Some parts, not all, hold only --%s.", entry->key);

		if (*(size_t *)entry->value < list->count)
			recording_add_note(merged, REC_NOTE_PLAIN, note);
	}
}

struct recording *recording_merge(const struct recording_list *list)
{
	struct recording *merged = recording_new();

	array_for_each(part, list) {
		if (!(*part)->parts.count)
			array_push(&merged->parts, copy_origin(merged, &(*part)->origin));
		if (part == list->items)
			merged->cost = (*part)->cost;
		else
			cost_add(&merged->cost, &(*part)->cost);
		copy_warnings(merged, *part);
		copy_figures(merged, *part, false);
	}
	if (merged->parts.count)
		combine_origins(merged);
	combine_filters(merged, list);
	recording_finish(merged);
	return merged;
}

struct recording *recording_since(const struct recording *now, const struct recording *earlier)
{
	struct recording *since = recording_new();
	_cleanup_(copy_free) struct recording_copy copy = { .into = since };
	size_t kept = 0;

	copy_header(&copy, now);
	copy_figures(since, now, false);
	if (earlier) {
		copy_figures(since, earlier, true);
		cost_subtract(&since->cost, &earlier->cost);
		since->origin.duration_ns =
			subtract_capped(now->origin.duration_ns, earlier->origin.duration_ns);
		array_for_each(loss, &since->losses) {
			array_for_each(before, &earlier->losses)
				if (str_equal(loss->kind, before->kind))
					loss->count = subtract_capped(loss->count, before->count);
			if (loss->count)
				since->losses.items[kept++] = *loss;
		}
		since->losses.count = kept;
	}
	recording_finish(since);
	return since;
}
