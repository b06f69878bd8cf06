/*
 * Each lock's causes. Looks at states are many and exact, and stacks are few: so the states divide
 * the waiting, and the stacks divide each state.
 */
#include <string.h>
#include <sys/param.h>

#include "analysis/stack_groups.h"
#include "measure/sampler_private.h"

/* One task's part in a lock's waiting, in one state and through one chain. */
struct blame {
	struct rec_cause cause;
	struct rec_link links[CAUSE_LINKS];
	const struct map_entry *sightings;
	struct cause_part part;
};

/* The blames that differ only in their tasks' numbers. */
struct kin {
	struct rec_lock *lock;
	ARRAY(struct blame *) blames;
};

struct sightings {
	ARRAY_OF(const struct stack_sighting *);
};

struct lock_time {
	uint64_t held_ns, handover_ns;
};

struct cause_job {
	struct sampler *sampler;
	struct record_job *job;
	struct map sightings; /* a task, a state and a lock's name, to a struct sightings */
	struct map kins;
	struct map locks; /* a struct rec_lock, to its struct lock_time */
	struct map functions;
};

static char *sighting_key(const char *lock, uint32_t tid, uint32_t state)
{
	_free_ char *family = rec_name_without_indexes(lock ?: "");

	return xasprintf("%u %u %s", tid, state, family);
}

static void index_sightings(struct cause_job *causes)
{
	map_for_each(entry, &causes->sampler->causes.sightings) {
		const struct stack_sighting *seen = entry->value;
		_free_ char *key =
			sighting_key(link_lock_name(causes->sampler, causes->job, &seen->key.held),
				     seen->key.tid, seen->key.state);
		struct sightings *list =
			map_get_or_new_string(&causes->sightings, key, sizeof(*list));

		array_push(list, seen);
	}
}

static struct lock_time *time_of(struct cause_job *causes, const struct rec_lock *lock)
{
	return map_get_or_new(&causes->locks, &lock, sizeof(const void *),
			      sizeof(struct lock_time));
}

static void add_name(struct text *key, const char *name)
{
	text_printf(key, " %zu:%s", strlen(name ?: ""), name ?: "");
}

static struct kin *kin_of(struct cause_job *causes, struct rec_lock *lock,
			  const struct rec_cause *cause)
{
	_text_ struct text key = {};
	struct kin *kin;

	text_printf(&key, "%p %d", (void *)lock, cause->state);
	add_name(&key, cause->task.cgroup);
	for (size_t i = 0; cause->through.links && i <= cause->through.count; i++) {
		add_name(&key, cause->through.links[i].task.comm);
		add_name(&key, cause->through.links[i].lock);
	}
	kin = map_get_or_new_string(&causes->kins, key.data, sizeof(*kin));
	kin->lock = lock;
	return kin;
}

static void keep_if_common(struct rec_task *task, const struct rec_task *other)
{
	task->pid = task->pid == other->pid ? task->pid : 0;
	task->tid = task->tid == other->tid ? task->tid : 0;
}

static void blame_absorb(struct blame *blame, const struct blame *other)
{
	keep_if_common(&blame->cause.task, &other->cause.task);
	for (size_t i = 0; i < blame->cause.through.count; i++) {
		struct rec_link *link = &blame->links[i];

		keep_if_common(&link->task, &other->links[i].task);
		link->stack = link->stack == other->links[i].stack ? link->stack : NULL;
		link->what = str_equal(link->what, other->links[i].what) ? link->what : NULL;
	}
	if (other->part.stack && (!blame->part.stack || other->part.ns > blame->part.ns))
		blame->part.stack = other->part.stack;
	blame->part.ns += other->part.ns;
	blame->part.samples += other->part.samples;
}

static void add_total(struct cause_job *causes, const struct row_cause *total)
{
	const struct placed_row *row = placed_row(causes->job, total->row);
	const struct cause *cause = total->part.cause;
	_free_ struct blame *blame = NULL;
	_free_ char *key = NULL;
	struct blame **same;
	struct kin *kin;

	if (!row || !total->part.ns)
		return;
	if (cause->handover)
		time_of(causes, row->lock)->handover_ns += total->part.ns;
	else if (cause->count)
		time_of(causes, row->lock)->held_ns += total->part.ns;
	blame = xcalloc(1, sizeof(*blame));
	blame->cause = record_cause(causes->sampler, causes->job, cause, blame->links);
	blame->part = total->part;
	if (cause->handover)
		blame->part.ns = 0;
	key = sighting_key(
		cause->count > 1 ? blame->links[cause->count - 2].lock : row->info->lock.name,
		cause->count ? cause->links[cause->count - 1].task.tid : 0, cause->state);
	blame->sightings = map_find(&causes->sightings, key, strlen(key));
	kin = kin_of(causes, row->lock, &blame->cause);
	same = array_find(each, &kin->blames, (*each)->cause.task.tid == blame->cause.task.tid);
	if (same)
		blame_absorb(*same, blame);
	else
		array_push(&kin->blames, take(blame));
}

static uintptr_t function_number(struct cause_job *causes, const char *name)
{
	return (uintptr_t)map_intern(&causes->functions, name ?: "");
}

static void describe_program(struct cause_job *causes, uint32_t program, struct frame_list *frames)
{
	sampler_lock(causes->sampler->session);
	program_stacks_describe(causes->sampler->sampling.looker.programs, program, frames);
	sampler_unlock(causes->sampler->session);
}

/* The program's frames that come before its own: _start, and two of the C library's. */
#define PROGRAM_ENTRY_FRAMES 3
/* A system call's: the entry code, and the dispatcher. */
#define KERNEL_ENTRY_FRAMES 2

/* A kernel lock is taken in the kernel, so all that leads there says little. */
static struct call_path path_of(struct cause_job *causes, const struct sampled_stack *stack,
				bool in_program)
{
	struct call_path path = { .stack = stack };
	_array_ struct frame_list program = {};

	describe_program(causes, stack->program, &program);
	for (size_t i = program.count; i--;)
		array_push(&path.functions, function_number(causes, program.items[i].function));
	path.generic = in_program || !stack->count ? MIN(program.count, PROGRAM_ENTRY_FRAMES)
						   : program.count + KERNEL_ENTRY_FRAMES;
	for (size_t i = stack->count; i--;)
		array_push(
			&path.functions,
			function_number(causes, symbolizer_code(causes->job->analysis->symbolizer,
								stack->frames[i] - 1, stack->epoch)
							.name));
	return path;
}

static void add_paths(struct cause_job *causes, const struct blame *blame, bool in_program,
		      struct call_paths *paths)
{
	const struct sightings *list = blame->sightings ? blame->sightings->value : NULL;
	uint64_t seen_ns = 0;

	if (!list) {
		if (blame->part.stack)
			array_push(paths, path_of(causes, blame->part.stack, in_program))->ns =
				blame->part.ns;
		return;
	}
	array_for_each(seen, list)
		seen_ns += (*seen)->ns;
	array_for_each(seen, list)
		array_push(paths, path_of(causes, (*seen)->key.stack, in_program))->ns =
			1 + (unsigned __int128)blame->part.ns * (*seen)->ns / (seen_ns ?: 1);
}

/* The frames that all of @group's stacks have. Its innermost function has no one line. */
static const struct rec_stack *common_stack(struct cause_job *causes,
					    const struct stack_group *group)
{
	const struct sampled_stack *stack = group->example->stack;
	size_t cut = group->example->functions.count - group->depth;
	size_t kernel_cut = MIN(cut, stack->count), kernel_count, first = 0;
	struct raw_stack raw = { stack->frames + kernel_cut, stack->count - kernel_cut,
				 stack->epoch };
	_array_ struct frame_list frames = {};

	describe_frames(causes->job->analysis->symbolizer, raw, true, &frames);
	kernel_count = frames.count;
	describe_program(causes, stack->program, &frames);
	if (!kernel_count)
		first = cut - kernel_cut;
	while (first + 1 < kernel_count && frames.items[first].inlined)
		first++;
	if (first >= frames.count)
		return NULL;
	frames.items[first].line = 0;
	return recording_joined_stack(causes->job->recording, frames.items + first,
				      frames.count - first, subtract_capped(kernel_count, first));
}

static bool is_runnable(enum rec_state state)
{
	return state == REC_RUNNING || state == REC_PREEMPTED || state == REC_THROTTLED;
}

/*
 * A lock is free for a moment each time that it changes hands. That goes with the holds that made
 * the queue, as long as those are the greater part.
 */
static uint64_t with_handovers(struct cause_job *causes, const struct rec_lock *lock, uint64_t ns)
{
	const struct lock_time *time = time_of(causes, lock);

	return ns +
	       (unsigned __int128)ns * MIN(time->handover_ns, time->held_ns) / (time->held_ns ?: 1);
}

/* Records @count blames as one. */
static void record_blames(struct cause_job *causes, struct rec_lock *lock, struct blame **blames,
			  size_t count)
{
	_cleanup_(call_paths_free) struct call_paths paths = {};
	_array_ struct stack_groups groups = {};
	struct blame *all = blames[0];
	struct rec_evidence evidence;
	uint64_t paths_ns = 0;

	for (size_t i = 0; i < count; i++)
		add_paths(causes, blames[i], lock->id.user, &paths);
	for (size_t i = 1; i < count; i++)
		blame_absorb(all, blames[i]);
	evidence =
		(struct rec_evidence){ .sampled_ns = all->part.ns, .samples = all->part.samples };
	if (all->part.cause->count)
		evidence.sampled_ns = with_handovers(causes, lock, evidence.sampled_ns);
	stack_groups_make(&paths, is_runnable(all->cause.state), &groups);
	array_for_each(group, &groups)
		paths_ns += group->ns;
	if (!paths_ns)
		recording_add_cause(causes->job->recording, lock, &all->cause, evidence);
	array_for_each(group, &groups) {
		struct rec_cause cause = all->cause;

		if (is_runnable(cause.state))
			cause.stack = common_stack(causes, group);
		else
			set_cause_stack(causes->sampler, causes->job, &cause,
					group->example->stack);
		recording_add_cause(
			causes->job->recording, lock, &cause,
			(struct rec_evidence){
				.sampled_ns = (unsigned __int128)evidence.sampled_ns * group->ns /
					      (paths_ns ?: 1),
				.samples = group == groups.items ? evidence.samples : 0 });
	}
}

static int compare_blames(const void *a, const void *b)
{
	return compare_numbers((*(struct blame *const *)b)->part.ns,
			       (*(struct blame *const *)a)->part.ns);
}

/* Tasks of one name that share the blame evenly are one cause. One that stands out is its own. */
static void record_kin(struct cause_job *causes, struct kin *kin)
{
	uint64_t left_ns = 0;
	size_t next = 0;

	array_sort(&kin->blames, compare_blames);
	array_for_each(blame, &kin->blames)
		left_ns += (*blame)->part.ns;
	for (; next < kin->blames.count && kin->blames.items[next]->part.ns >= left_ns / 4 * 3;
	     next++) {
		left_ns -= kin->blames.items[next]->part.ns;
		record_blames(causes, kin->lock, &kin->blames.items[next], 1);
	}
	if (next < kin->blames.count)
		record_blames(causes, kin->lock, &kin->blames.items[next],
			      kin->blames.count - next);
	array_for_each(blame, &kin->blames)
		free(*blame);
	array_free(&kin->blames);
}

/* A task that holds a spinlock cannot leave its CPU. */
static void record_spinners(struct recording *recording)
{
	bool unexplained = false;

	array_for_each(each, &recording->locks) {
		struct rec_lock *lock = *each;

		if (!wait_type_has(wait_type_named(lock->id.type), TRAIT_SPINS) ||
		    lock->waits.spin_ns < lock->waits.total_ns)
			continue;
		unexplained |= !lock->holders.count && lock->waits.total_ns;
		array_for_each(holder, &lock->holders)
			recording_add_cause(
				recording, lock,
				&(struct rec_cause){ REC_RUNNING, (*holder)->task,
						     .stack = (*holder)->stack },
				(struct rec_evidence){ .timed_ns = (*holder)->waits.total_ns });
	}
	if (unexplained)
		recording_add_note(recording, REC_NOTE_UNSEEN,
				   "what a spinlock's holder runs, since the lock names none");
}

void record_causes(struct sampler *sampler, struct record_job *job)
{
	struct cause_job causes = { sampler, .job = job };

	index_sightings(&causes);
	map_for_each(entry, &sampler->causes.totals)
		add_total(&causes, entry->value);
	map_for_each(entry, &causes.kins)
		record_kin(&causes, entry->value);
	record_spinners(job->recording);
	map_free_arrays(&causes.sightings);
	map_free_values(&causes.kins);
	map_free_values(&causes.locks);
	map_free(&causes.functions);
}
