/*
 * Waits that have not ended: those that the programs saw begin, and those of the tasks that were
 * already blocked at the start, which fire no tracepoint.
 */
#include "analysis/what.h"
#include "bpf/lock_search.h"
#include "locks/parts.h"
#include "measure/filters.h"
#include "measure/program_stacks.h"
#include "measure/queued_waits.h"
#include "measure/sampler_private.h"
#include "util/clock.h"
#include "util/format.h"

/* A wait that is younger than this at the end is just one more wait. */
#define NOTABLE_NS NS_PER_MS

/* One recording's. */
struct stuck_job {
	struct sampler *sampler;
	struct record_job *job;
	struct map waiters; /* a tid, to its look in the latest pass */
};

/* An interrupt's wait whose end was missed stays listed until its CPU waits again. */
static bool spins_for_free_lock(struct session *session, const struct wait *wait)
{
	uint32_t word;

	return wait_type_has(wait->type, TRAIT_SPINS) &&
	       (!aggregator_read_kernel(session->aggregator, wait->lock, &word, sizeof(word)) ||
		!word);
}

void open_waits_observe(struct sampler *sampler, const struct snapshot *snapshot)
{
	sampler->open.count = 0;
	array_for_each(open, &snapshot->waits) {
		const struct wait *wait = &open->wait;
		struct inspection inspection = {};

		if (snapshot->time_ns - wait->start_ns < NOTABLE_NS ||
		    spins_for_free_lock(sampler->session, wait) ||
		    file_lock_was_granted(sampler->session, open))
			continue;
		if (wait_type_has(wait->type, TRAIT_KERNEL_LOCK))
			lock_inspect(sampler->session->aggregator, wait->lock, wait->type,
				     &inspection);
		array_push(&sampler->open, (struct open_wait){ *open, inspection.owner });
	}
}

/* The latest look at the holder of the lock that a wait is for, or NULL. */
static const struct look *holder_of(const struct stuck_job *stuck, uint32_t tid, uint64_t start)
{
	const struct look *look = map_get(&stuck->waiters, &tid, sizeof(tid));
	const struct sample *sample = stuck->sampler->latest;
	const struct inquiry *inquiry;

	if (!look || wait_start_of(look) != start)
		return NULL;
	if (look->holding == HELD_BY_NEXT || look->holding == HELD_BY_EARLIER)
		return look + (look->holding == HELD_BY_NEXT);
	inquiry = look->holding == HELD_UNMARKED ? sample_inquiry(sample, look) : NULL;
	if (!inquiry || inquiry->verdict.kind != HOLDER_KNOWN || !inquiry->verdict.which)
		return NULL;
	return sample->suspects.items[inquiry->first + __builtin_ctz(inquiry->verdict.which)].chain;
}

static const struct rec_stack *stack_of_holder(const struct stuck_job *stuck,
					       const struct look *holder)
{
	const struct close_look *close = sample_close_look(stuck->sampler->latest, holder->address);
	struct cause_link link = link_of_look(holder);

	if (close)
		return record_task_stack(stuck->sampler, stuck->job,
					 task_stack_frames(&close->stack), close->program);
	return record_link(stuck->sampler, stuck->job, &link).stack;
}

/* @owner is whom the lock itself named last, if anyone. */
static void add_stuck(const struct stuck_job *stuck, struct rec_stuck shown,
		      const struct row_info *info, const struct task_id *waiter, uint64_t start,
		      const struct task_id *owner)
{
	const struct look *holder = holder_of(stuck, waiter->tid, start);
	struct recording *recording = stuck->job->recording;
	struct rec_link links[CAUSE_LINKS];

	if (holder && owner->tid && owner->tid != holder->task.tid)
		holder = NULL;
	shown.task = record_task(recording, waiter);
	shown.lock = info->lock.name;
	shown.type = info->lock.type;
	shown.holder = record_task(recording, holder ? &holder->task : owner);
	shown.holder_stack = holder ? stack_of_holder(stuck, holder) : NULL;
	shown.cause =
		record_history(stuck->sampler, stuck->job,
			       history_find(&stuck->sampler->causes, waiter->tid, start), links);
	/* A frozen file system's holder may have exited. */
	if (!rec_task_is_known(&shown.holder) && shown.cause.state == REC_UNKNOWN &&
	    !shown.cause.through.count)
		shown.holder = shown.cause.task;
	recording_add_stuck(recording, shown);
}

static void record_open_wait(const struct stuck_job *stuck, const struct open_wait *open)
{
	static const struct row_info without_row = {};
	const struct wait *wait = &open->wait.wait;
	const struct row_info *info =
		wait->row ? analysis_row(stuck->job->analysis, wait->row) : &without_row;
	struct frame_list frames;

	if (!info)
		return;
	frames = info->frames;
	/* For one task, an estimate is of no use. */
	if (wait->flags & WAIT_GUESSED)
		frames.count = 0;
	add_stuck(stuck,
		  (struct rec_stuck){
			  .mode = mode_without_part(wait->mode) ?: info->mode,
			  .stack = sampler_waiter_stack(stuck->sampler->session,
							stuck->job->recording, &frames,
							open->wait.task.tid, wait->start_ns),
			  .what = record_what(stuck->job, open->wait.object),
			  .address = wait->lock - info->lock_offset,
			  .wait_ns = stuck->job->snapshot->time_ns - wait->start_ns,
		  },
		  info, &open->wait.task, wait->start_ns, &open->owner);
}

/* The task has not run since, so it can still be asked. */
static const struct rec_stack *stack_of_early_wait(const struct stuck_job *stuck,
						   const struct look *look,
						   const struct row_info *info)
{
	struct session *session = stuck->sampler->session;
	struct program_stacks *programs = sampler_program_stacks(session);
	struct program_stack_copy copy;
	const struct rec_stack *stack;
	uint32_t id = 0;

	sampler_lock(session);
	if (!info->lock.user && info->frames.count)
		id = program_stacks_take(programs, look->address, &copy);
	if (id && (copy.tid != look->task.tid || copy.switches != look->switches))
		id = 0;
	stack = program_stacks_join(programs, stuck->job->recording, &info->frames, id);
	sampler_unlock(session);
	return stack;
}

static void record_early_wait(const struct stuck_job *stuck, const struct found *early)
{
	struct sampler *sampler = stuck->sampler;
	const struct look *look = &early->look;
	uint64_t ns = subtract_capped(early->seen_ns, sampler->session->start_ns);
	const struct row_info *info;
	_free_ char *note = NULL, *what = what_text(&early->object);
	struct rec_task task;

	/* On a busy machine, some tasks are blocked at any moment. */
	if (!early->early || !ns)
		return;
	info = found_wait_describe(&sampler->found, stuck->job, look->task.tid, look->switches);
	if (!info || !filters_pass_row(&sampler->session->options->filters, info))
		return;
	if (!found_is_over(&sampler->found, early)) {
		add_stuck(stuck,
			  (struct rec_stuck){ .what = what,
					      .stack = stack_of_early_wait(stuck, look, info),
					      .mode = info->mode,
					      .address = look->lock - info->lock_offset,
					      .wait_ns = ns,
					      .before_start = true },
			  info, &look->task, look->switches, &(struct task_id){});
		return;
	}
	task = record_task(stuck->job->recording, &look->task);
	note = xasprintf(
		"%s (%u) was already blocked on %s at the start, and for at least %s more. That wait is in no total.",
		task.comm, task.tid, info->lock.name ?: "a lock", format_time(ns).text);
	recording_add_note(stuck->job->recording, REC_NOTE_PLAIN, note);
}

void open_waits_record(struct sampler *sampler, struct record_job *job)
{
	struct stuck_job stuck = { sampler, .job = job };

	if (sampler->latest)
		for_each_chain(look, &sampler->latest->pass.looks) if (look->holding) *
			map_slot(&stuck.waiters, &look->task.tid, sizeof(look->task.tid)) = look;
	array_for_each(open, &sampler->open)
		record_open_wait(&stuck, open);
	map_for_each(entry, &sampler->found.waits)
		record_early_wait(&stuck, entry->value);
	map_free(&stuck.waiters);
}
