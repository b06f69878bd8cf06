#include "recording/copy.h"

#include <sys/param.h>

#include "recording/index.h"
#include "recording/timeline.h"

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

/* The recording copies the links, but they must have its own stacks. The caller frees them. */
static struct rec_link *copy_links(struct recording_copy *copy, const struct rec_chain *from)
{
	struct rec_link *links = xcalloc(from->count + 1, sizeof(*links));

	for (size_t i = 0; i < from->count; i++) {
		links[i] = from->links[i];
		links[i].stack = copy_stack(copy, links[i].stack);
	}
	return links;
}

static struct rec_cause copy_cause(struct recording_copy *copy, struct rec_cause cause)
{
	_free_ struct rec_link *links = copy_links(copy, &cause.through);

	cause.stack = copy_stack(copy, cause.stack);
	cause.through.links = links;
	return keep_cause(copy->into, cause);
}

static void copy_causes(struct recording_copy *copy, struct rec_lock *lock,
			const struct rec_lock *from)
{
	array_for_each(blame, &from->causes) {
		const struct rec_evidence *more = &(*blame)->evidence;
		struct rec_cause cause = copy_cause(copy, (*blame)->cause);
		struct rec_evidence *sum = &find_blame(copy->into, lock, &cause)->evidence;

		add_signed(&sum->timed_ns, more->timed_ns, copy->negate);
		add_signed(&sum->sampled_ns, more->sampled_ns, copy->negate);
		add_signed(&sum->samples, more->samples, copy->negate);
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
	copy_causes(copy, lock, from);
	if (copy->from && copy->negate)
		timeline_subtract(copy->into, lock, copy->from, from);
	else if (copy->from)
		timeline_add(copy->into, lock, copy->from, from, copy->shift_ns);
	copy_tasks(copy, &lock->tasks, &from->tasks);
	copy_cgroups(copy, &lock->cgroups, &from->cgroups);
	lock->instance_count = copy->negate ? 0 : MAX(lock->instance_count, from->instance_count);
	add_signed(&lock->sampled_waits, from->sampled_waits, copy->negate);
	add_signed(&lock->program_sampled_waits, from->program_sampled_waits, copy->negate);
	lock->holder_hint = lock->holder_hint ?: recording_text(copy->into, from->holder_hint);
	return lock;
}

void copy_lock_and_waiters(struct recording_copy *copy, const struct rec_lock *from)
{
	copy_lock(copy, from);
	copy_tasks(copy, &copy->into->tasks, &from->tasks);
	copy_cgroups(copy, &copy->into->cgroups, &from->cgroups);
}

void copy_stuck(struct recording_copy *copy, const struct rec_stuck *from)
{
	struct rec_stuck stuck = *from;

	stuck.stack = copy_stack(copy, from->stack);
	stuck.holder_stack = copy_stack(copy, from->holder_stack);
	stuck.cause = copy_cause(copy, from->cause);
	recording_add_stuck(copy->into, stuck);
}

void copy_worst(struct recording_copy *copy, const struct rec_worst *from)
{
	struct rec_worst worst = *from;

	if (copy->negate) {
		array_keep_if(kept, &copy->into->worst,
			      kept->task.tid != from->task.tid || kept->wait_ns != from->wait_ns);
		return;
	}
	worst.start_ns = timeline_shift(from->start_ns, copy->shift_ns, false);
	worst.stack = copy_stack(copy, from->stack);
	worst.cause = copy_cause(copy, from->cause);
	recording_add_worst(copy->into, worst);
}

void copy_deadlock(struct recording_copy *copy, const struct rec_chain *from)
{
	_free_ struct rec_link *links = copy_links(copy, from);

	recording_add_deadlock(copy->into, (struct rec_chain){ links, from->count });
}

void copy_other(struct recording_copy *copy, const struct rec_other *from)
{
	struct rec_other other = *from;

	other.stack = copy_stack(copy, from->stack);
	add_signed(&find_other(copy->into, other)->wait_ns, from->wait_ns, copy->negate);
}

struct rec_origin copy_origin(struct recording *into, const struct rec_origin *from)
{
	struct rec_origin origin = {
		.host = recording_text(into, from->host),
		.release = recording_text(into, from->release),
		.arch = recording_text(into, from->arch),
		.build_id = recording_text(into, from->build_id),
		.cpus = from->cpus,
		.started = recording_text(into, from->started),
		.started_ms = from->started_ms,
		.duration_ns = from->duration_ns,
		.tool_version = recording_text(into, from->tool_version),
		.source = recording_text(into, from->source),
	};

	array_for_each(word, &from->command)
		array_push(&origin.command, recording_text(into, *word));
	return origin;
}

void copy_warnings(struct recording *into, const struct recording *from)
{
	array_for_each(part, &from->parts)
		array_push(&into->parts, copy_origin(into, part));
	array_for_each(type, &from->types)
		recording_add_type(into, *type);
	array_for_each(type, &from->unseen_types)
		recording_add_unseen_type(into, *type);
	array_for_each(source, &from->sources)
		recording_add_source(into, source->type, source->source);
	into->tasks_sampled |= from->tasks_sampled;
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

static void copy_all(struct recording_copy *copy)
{
	const struct recording *from = copy->from;
	struct stats unlisted = stats_signed(&from->unlisted, copy->negate);

	stats_add(&copy->into->unlisted, &unlisted);
	array_for_each(lock, &from->locks)
		copy_lock(copy, *lock);
	copy_tasks(copy, &copy->into->tasks, &from->tasks);
	copy_cgroups(copy, &copy->into->cgroups, &from->cgroups);
	array_for_each(probe, &from->probes)
		(copy->negate ? take_probe_away : recording_add_probe)(copy->into, *probe);
	array_for_each(worst, &from->worst)
		copy_worst(copy, worst);
	array_for_each(other, &from->other_waits)
		copy_other(copy, *other);
}

void copy_figures(struct recording *into, const struct recording *from, uint64_t shift_ns)
{
	_cleanup_(copy_free) struct recording_copy copy = { into, from, shift_ns, false, {} };

	into->timeline_step_ns = into->timeline_step_ns ?: from->timeline_step_ns;
	copy_all(&copy);
	array_for_each(stuck, &from->stuck)
		copy_stuck(&copy, stuck);
	array_for_each(cycle, &from->deadlocks)
		copy_deadlock(&copy, cycle);
}

void subtract_figures(struct recording *into, const struct recording *from)
{
	_cleanup_(copy_free) struct recording_copy copy = { into, from, 0, true, {} };

	copy_all(&copy);
}
