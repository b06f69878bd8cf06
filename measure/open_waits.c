#include "measure/open_waits.h"

#include <string.h>

#include "bpf/blocked_tasks.h"
#include "locks/frame_roles.h"
#include "measure/filters.h"
#include "util/clock.h"
#include "util/format.h"

/* A wait that is younger than this at the end is just one more wait. */
#define NOTABLE_NS NS_PER_MS
/* From this age on, it is worth a look at what the holder is doing. */
#define STUCK_NS (500 * NS_PER_MS)

struct holder_view {
	struct task_id task;
	struct blocked_task asleep; /* has no frames if it runs, or was not looked at */
};

/* A task that was blocked before the run. */
struct early_wait {
	struct blocked_task blocked_task;
	struct row_key key;
	uint64_t lock; /* 0 if it could not be found */
	uint64_t seen_ns;
	bool over;
	struct holder_view holder;
};

struct open_wait {
	struct snapshot_wait wait;
	struct holder_view holder;
};

struct open_waits {
	struct {
		ARRAY_OF(struct early_wait);
	} early;
	struct {
		ARRAY_OF(struct open_wait);
	} open;
	uint64_t next_look_ns;
	bool unseen; /* the sleeping tasks could not be listed */
};

void blocked_prepare(struct session *session)
{
	session->blocked = xcalloc(1, sizeof(*session->blocked));
	blocked_tasks_prepare(session->aggregator);
}

void blocked_free(struct open_waits *blocked)
{
	if (!blocked)
		return;
	array_free(&blocked->early);
	array_free(&blocked->open);
	free(blocked);
}

static struct raw_stack stack_of(const struct blocked_task *blocked_task)
{
	return (struct raw_stack){ blocked_task->frames, blocked_task->frame_count,
				   blocked_task->epoch };
}

static void note_if_blocked(struct session *session, struct lock_search *search,
			    const struct blocked_task *blocked_task)
{
	const char *primitive =
		primitive_of_blocked_task(session->symbolizer, stack_of(blocked_task));
	struct early_wait early = { .blocked_task = *blocked_task };
	struct inspection inspection;
	enum wait_type type;
	enum wait_mode mode;

	if (!primitive || !function_sleeps_for(primitive, &type, &mode))
		return;
	early.lock = blocked_task_lock(search, blocked_task, &type);
	early.key =
		(struct row_key){ .class = CLASS_ANY, .type = type, .epoch = blocked_task->epoch };
	if (early.lock && lock_inspect(session->aggregator, early.lock, type, &inspection))
		early.key = inspection.key;
	early.key.mode = mode;
	if (filters_pass_lock(session, early.lock))
		array_push(&session->blocked->early, early);
}

void blocked_start(struct session *session)
{
	_cleanup_(blocked_tasks_free) struct blocked_task_list blocked_tasks = {};
	_cleanup_(lock_search_free) struct lock_search search =
		lock_search_new(session->aggregator, kernel_btf(session_kernel(session)));

	session->blocked->unseen =
		error_ignore(blocked_tasks_list(session->aggregator, &blocked_tasks)) ||
		kernel_kallsyms(session_kernel(session))->hidden;
	array_for_each(blocked_task, &blocked_tasks)
		if (blocked_task->wanted)
			note_if_blocked(session, &search, blocked_task);
}

static bool has_early_waits(const struct open_waits *blocked)
{
	array_for_each(early, &blocked->early)
		if (!early->over)
			return true;
	return false;
}

/* A task that has not run since is in the same wait. One that has, the programs have seen. */
static void follow_early_waits(struct open_waits *blocked,
			       const struct blocked_task_list *blocked_tasks, uint64_t now)
{
	array_for_each(early, &blocked->early) {
		const struct blocked_task *blocked_task =
			blocked_tasks_find(blocked_tasks, early->blocked_task.task.tid);

		early->over |=
			!blocked_task || blocked_task->switches != early->blocked_task.switches;
		if (!early->over)
			early->seen_ns = now;
	}
}

/* Listing every task is not cheap, so the looks grow apart. */
void blocked_tick(struct session *session)
{
	struct open_waits *blocked = session->blocked;
	_cleanup_(blocked_tasks_free) struct blocked_task_list blocked_tasks = {};
	uint64_t now = clock_now_ns();

	if (now < blocked->next_look_ns || !has_early_waits(blocked) ||
	    error_ignore(blocked_tasks_list(session->aggregator, &blocked_tasks)))
		return;
	follow_early_waits(blocked, &blocked_tasks, now);
	blocked->next_look_ns = now + (now - session->start_ns) / 4;
}

static void find_owner(struct session *session, uint64_t lock, enum wait_type type,
		       struct holder_view *holder)
{
	struct inspection inspection;

	*holder = (struct holder_view){};
	if (lock && wait_type_has(type, TRAIT_KERNEL_LOCK) &&
	    lock_inspect(session->aggregator, lock, type, &inspection))
		holder->task = inspection.owner;
}

static void find_stack(const struct blocked_task_list *blocked_tasks, struct holder_view *holder)
{
	const struct blocked_task *blocked_task =
		holder->task.tid ? blocked_tasks_find(blocked_tasks, holder->task.tid) : NULL;

	if (blocked_task)
		holder->asleep = *blocked_task;
}

/* An interrupt's wait whose end was missed stays listed until its CPU waits again. */
static bool spins_for_free_lock(struct session *session, const struct wait *wait)
{
	uint32_t word;

	return wait_type_has(wait->type, TRAIT_SPINS) &&
	       (!aggregator_read_kernel(session->aggregator, wait->lock, &word, sizeof(word)) ||
		!word);
}

void blocked_observe(struct session *session, const struct snapshot *snapshot)
{
	struct open_waits *blocked = session->blocked;
	_cleanup_(blocked_tasks_free) struct blocked_task_list blocked_tasks = {};
	bool look = has_early_waits(blocked);

	blocked->open.count = 0;
	array_for_each(wait, &snapshot->waits) {
		uint64_t age = snapshot->time_ns - wait->wait.start_ns;
		struct open_wait open = { .wait = *wait };

		if (age < NOTABLE_NS || spins_for_free_lock(session, &wait->wait))
			continue;
		find_owner(session, wait->wait.lock, wait->wait.type, &open.holder);
		array_for_each(source, &session->sources)
			if (source->ops->find_owner &&
			    wait_type_has(wait->wait.type, TRAIT_IN_PROCESS))
				open.holder.task = source->ops->find_owner(session, source->state,
									   &wait->wait);
		look |= age >= STUCK_NS && open.holder.task.tid;
		array_push(&blocked->open, open);
	}
	if (!look || error_ignore(blocked_tasks_list(session->aggregator, &blocked_tasks)))
		return;
	follow_early_waits(blocked, &blocked_tasks, snapshot->time_ns);
	array_for_each(open, &blocked->open)
		find_stack(&blocked_tasks, &open->holder);
	array_for_each(early, &blocked->early) {
		find_owner(session, early->over ? 0 : early->lock, early->key.type, &early->holder);
		find_stack(&blocked_tasks, &early->holder);
	}
}

static void add_stuck(struct record_job *job, struct rec_stuck stuck, const struct row_info *info,
		      const struct holder_view *holder)
{
	_cleanup_(callers_free) struct callers callers = {};

	callers_of_blocked_task(job->analysis->symbolizer, stack_of(&holder->asleep), &callers);
	stuck.lock = info->lock.name;
	stuck.type = info->lock.type;
	stuck.stack = recording_stack(job->recording, info->frames.items, info->frames.count);
	stuck.holder = record_task(job->recording, &holder->task);
	stuck.holder_stack =
		recording_stack(job->recording, callers.frames.items, callers.frames.count);
	recording_add_stuck(job->recording, stuck);
}

static void record_open_wait(struct record_job *job, const struct open_wait *open)
{
	static const struct row_info without_row = {};
	const struct wait *wait = &open->wait.wait;
	const struct row_info *info =
		wait->row ? analysis_row(job->analysis, wait->row) : &without_row;
	struct row_info shown;

	if (!info)
		return;
	shown = *info;
	/* For one task, an estimate is of no use. */
	if (wait->flags & WAIT_GUESSED)
		shown.frames.count = 0;
	add_stuck(job,
		  (struct rec_stuck){
			  .task = record_task(job->recording, &open->wait.task),
			  .mode = wait->mode ?: info->mode,
			  .address = wait->lock - info->lock_offset,
			  .wait_ns = job->snapshot->time_ns - wait->start_ns,
		  },
		  &shown, &open->holder);
}

static void describe_early_wait(struct record_job *job, const struct early_wait *early,
				struct row_info *info)
{
	_cleanup_(callers_free) struct callers callers = {};
	struct lock_sample lock = { early->key, early->lock, stack_of(&early->blocked_task),
				    snapshot_cache(job->snapshot, early->key.origin) };
	__u64 frames[1 + BLOCKED_TASK_DEPTH];

	callers_of_blocked_task(job->analysis->symbolizer, lock.stack, &callers);
	/* The namer follows the lock up from the locking function, which the kernel left out. */
	frames[0] = callers.primitive_address + 1;
	lock.stack.count -= callers.first;
	memcpy(frames + 1, lock.stack.frames + callers.first, lock.stack.count * sizeof(*frames));
	lock.stack.frames = frames;
	lock.stack.count++;
	analysis_describe_lock(job->analysis, &lock, &callers, info);
	if (!early->lock && !info->final)
		info->lock.name = NULL;
}

static void record_early_wait(struct session *session, struct record_job *job,
			      const struct early_wait *early)
{
	struct rec_task task = record_task(job->recording, &early->blocked_task.task);
	uint64_t ns = subtract_capped(early->seen_ns, session->start_ns);
	_free_ char *note = NULL;
	struct row_info info;

	/* On a busy machine, some tasks are blocked at any moment. */
	if (!ns)
		return;
	describe_early_wait(job, early, &info);
	if (!filters_pass_row(&session->options->filters, &info)) {
		array_free(&info.frames);
		return;
	}
	if (early->over) {
		note = xasprintf(
			"%s (%u) was already blocked on %s at the start, and for at least %s more. That wait is in no total.",
			task.comm, task.tid, info.lock.name ?: "a lock", format_time(ns).text);
		recording_add_note(job->recording, REC_NOTE_PLAIN, note);
	} else {
		add_stuck(job,
			  (struct rec_stuck){ .task = task,
					      .mode = early->key.mode,
					      .address = early->lock,
					      .wait_ns = ns,
					      .before_start = true },
			  &info, &early->holder);
	}
	array_free(&info.frames);
}

void blocked_record(struct session *session, struct record_job *job)
{
	const struct open_waits *blocked = session->blocked;

	array_for_each(open, &blocked->open)
		record_open_wait(job, open);
	array_for_each(early, &blocked->early)
		record_early_wait(session, job, early);
	if (blocked->unseen)
		recording_add_note(job->recording, REC_NOTE_UNSEEN,
				   "tasks that were blocked before the start");
	/* The kernel's iterator gives only the tasks of its reader's namespace. */
	else if (aggregator_memory(session->aggregator)->globals->self.pid_level)
		recording_add_note(
			job->recording, REC_NOTE_UNSEEN,
			"tasks outside this pid namespace that were blocked before the start");
}
