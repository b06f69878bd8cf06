/* Who caused the waiting, and where. bpf/programs/holders.h says how it is counted. */
#include <string.h>

#include "analysis/record.h"
#include "analysis/wakers.h"
#include "symbols/kernel/kernel.h"

struct holding {
	struct snapshot_share *entry;
	struct rec_lock *lock;
	struct rec_task task;
	const struct rec_stack *stack;
	bool at_release; /* else @stack is where it took the lock */
	struct stats caused;
};

struct holdings {
	ARRAY_OF(struct holding);
};

/* What is known of one stack that a release or a wait was seen at. */
struct place {
	const struct callers *callers;
	struct raw_stack raw;
};

struct holder_job {
	struct record_job *job;
	struct map waiters; /* a struct way_in, to the one function that waited through it */
	struct map tasks;   /* a tid, to a struct task_id */
};

/* A lock, a task, and the return address in the caller of a function that took it. */
struct way_in {
	const struct rec_lock *lock;
	uint64_t tid, return_address;
};

static struct place place_of(const struct holder_job *holders, uint32_t stack)
{
	struct raw_stack raw = snapshot_stack(holders->job->snapshot, stack);

	return (struct place){ analysis_callers(holders->job->analysis, stack, raw), raw };
}

static const struct rec_frame *compiled_function(const struct rec_stack *stack)
{
	const struct rec_frame *frame = stack->frames;

	while (frame->inlined && frame + 1 < stack->frames + stack->count)
		frame++;
	return frame;
}

static void note_ways_in(struct holder_job *holders)
{
	array_for_each(entry, &holders->job->snapshot->shares) {
		const struct placed_row *row = placed_row(holders->job, entry->share.row);
		const struct rec_frame *function, **slot;
		struct place place;
		struct way_in way;
		bool first;

		if (entry->table != TABLE_TASKS || !row || row->row->key.space || !row->stack)
			continue;
		place = place_of(holders, row->row->key.stack);
		if (place.callers->first + 1 >= place.raw.count)
			continue;
		way = (struct way_in){ row->lock, entry->share.task.tid,
				       place.raw.frames[place.callers->first + 1] };
		function = compiled_function(row->stack);
		first = map_add(&holders->waiters, &way, sizeof(way));
		slot = (const struct rec_frame **)map_slot(&holders->waiters, &way, sizeof(way));
		*slot = first || (*slot && (*slot)->function == function->function) ? function
										    : NULL;
	}
}

/*
 * A function that ends by jumping to the unlock is not on the stack. If it was called through a
 * pointer, the code cannot tell which it was; but the task may have waited in it, from that call.
 */
static const struct rec_frame *vanished_function(struct holder_job *holders,
						 const struct rec_lock *lock, uint32_t tid,
						 struct place place)
{
	struct way_in way = { .lock = lock, .tid = tid };

	if (!place.callers->indirect)
		return NULL;
	way.return_address = place.raw.frames[place.callers->first];
	return map_get(&holders->waiters, &way, sizeof(way));
}

static bool release_stack_of_waker(struct holder_job *holders, const struct share *share,
				   const struct rec_stack **stack)
{
	struct raw_stack raw = snapshot_stack(holders->job->snapshot, share->stack);
	_cleanup_(callers_free) struct callers callers = {};

	if (kernel_kallsyms(symbolizer_kernel(holders->job->analysis->symbolizer))->hidden)
		return true;
	callers_of_waker(holders->job->analysis->symbolizer, raw, &callers);
	*stack = recording_stack(holders->job->recording, callers.frames.items,
				 callers.frames.count);
	return callers.releases;
}

/* False if the wake-up that was taken for a release was something else, such as a signal. */
static bool release_stack(struct holder_job *holders, const struct placed_row *row,
			  const struct share *share, const struct rec_stack **stack)
{
	const struct analysis *analysis = holders->job->analysis;
	_array_ struct frame_list frames = {};

	/* Their releases pass through no locking function. */
	if (wait_type_has(row->row->key.type, TRAIT_HOOKED) ||
	    row->row->key.type == WAIT_PERCPU_RWSEM)
		return release_stack_of_waker(holders, share, stack);
	if (row->row->key.space) {
		analysis->ops->describe_stack(analysis->data, row->row->key.space, share->stack,
					      &frames);
	} else {
		struct place place = place_of(holders, share->stack);
		const struct rec_frame *vanished =
			vanished_function(holders, row->lock, share->task.tid, place);

		if (place.callers->frames.count && !place.callers->releases)
			return false;
		if (vanished)
			array_push(&frames, (struct rec_frame){ vanished->function,
								.object = vanished->object });
		array_for_each(frame, &place.callers->frames)
			array_push(&frames, *frame);
	}
	*stack = recording_stack(holders->job->recording, frames.items, frames.count);
	return true;
}

static struct rec_task holder_task(const struct holder_job *holders, const struct share *share)
{
	const struct task_id *seen = map_get(&holders->tasks, &share->task.tid, sizeof(uint32_t));
	struct rec_task task = record_task(holders->job->recording,
					   share->task.comm[0] || !seen ? &share->task : seen);

	task.cgroup = map_get(&holders->job->snapshot->cgroup_paths, &share->id, sizeof(share->id));
	return recording_task(holders->job->recording, task);
}

static void gather(struct holder_job *holders, struct holdings *all)
{
	array_for_each(entry, &holders->job->snapshot->shares)
		if (entry->share.task.comm[0] && entry->share.task.tid)
			*map_slot(&holders->tasks, &entry->share.task.tid, sizeof(uint32_t)) =
				(void *)&entry->share.task;
	array_for_each(entry, &holders->job->snapshot->shares) {
		const struct share *share = &entry->share;
		const struct placed_row *row = placed_row(holders->job, share->row);
		struct holding holding = {
			.entry = entry,
			.at_release = share->stack,
			.caused = { .count = share->caused_waits, .total_ns = share->caused_ns },
		};

		if (!row || !share->caused_ns || entry->table == TABLE_CGROUPS)
			continue;
		if (entry->table == TABLE_TASKS)
			holding.stack = row->stack;
		else if (share->stack && !release_stack(holders, row, share, &holding.stack))
			continue;
		holding.lock = row->lock;
		holding.task = holder_task(holders, share);
		array_push(all, holding);
	}
}

/* The strings are the recording's, so equal ones have one address. */
struct holder_key {
	const struct rec_lock *lock;
	const char *function;
	uint64_t tid;
};

static struct holder_key key_of(const struct holding *holding)
{
	return (struct holder_key){ holding->lock, rec_stack_caller(holding->stack)->function,
				    holding->task.tid };
}

/* A function that is seen both taking and releasing the lock is one holder, shown at its release.
 */
static void join_ends(struct holdings *all)
{
	_cleanup_(map_free) struct map releases = {};

	array_for_each(holding, all) {
		struct holder_key key = key_of(holding);
		struct holding **best;

		if (!holding->at_release)
			continue;
		best = (struct holding **)map_slot(&releases, &key, sizeof(key));
		if (!*best || (*best)->caused.total_ns < holding->caused.total_ns)
			*best = holding;
	}
	array_for_each(holding, all) {
		struct holder_key key = key_of(holding);
		const struct holding *release = map_get(&releases, &key, sizeof(key));

		if (release && !holding->at_release)
			holding->stack = release->stack;
	}
}

/* Waits that have not ended have accrued too, but are not in the row's total. */
static void fit_to_totals(struct holdings *all)
{
	_cleanup_(map_free_values) struct map sums = {};

	array_for_each(holding, all) {
		void **sum = map_slot(&sums, &holding->lock, sizeof(struct rec_lock *));

		if (!*sum)
			*sum = xcalloc(1, sizeof(uint64_t));
		*(uint64_t *)*sum += holding->caused.total_ns;
	}
	array_for_each(holding, all) {
		const uint64_t *sum = map_get(&sums, &holding->lock, sizeof(struct rec_lock *));
		uint64_t total = holding->lock->waits.total_ns;

		if (*sum > total)
			holding->caused.total_ns =
				(unsigned __int128)holding->caused.total_ns * total / *sum;
		holding->entry->unrecorded_ns =
			holding->entry->share.caused_ns - holding->caused.total_ns;
	}
}

void record_holders(struct record_job *job)
{
	struct holder_job holders = { .job = job };
	_array_ struct holdings all = {};

	note_ways_in(&holders);
	gather(&holders, &all);
	join_ends(&all);
	fit_to_totals(&all);
	array_for_each(holding, &all)
		if (holding->caused.total_ns)
			recording_add_holder(job->recording, holding->lock, holding->task,
					     holding->stack, &holding->caused);
	map_free(&holders.waiters);
	map_free(&holders.tasks);
}
