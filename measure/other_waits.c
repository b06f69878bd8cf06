#include <string.h>

#include "measure/filters.h"
#include "measure/futex_sleeps.h"
#include "measure/sampler_private.h"
#include "recording/telling.h"

/* Past these, a new name counts as no name, and a new stack as the others of its name. */
#define NAMES_MAX 8192
#define STACKS_MAX 16384
/* In one sample. */
#define FUTEX_STACKS_MAX 4
#define PAGE_OFFSET_BITS 0xfff
/* Lines need debug data, which is read only for a stack with this part of the run or more. */
#define LINES_SHARE 100

struct blocked_key {
	char comm[COMM_SIZE];
	uint64_t kind;
};

/* Glances add to the time, and only the passes have stacks. Those divide it. */
struct blocked_time {
	struct blocked_key key;
	uint64_t ns, stacks_ns;
	struct map stacks; /* an epoch and frames, to a uint64_t of time */
};

/* The threads of a pool have their stacks at like places in their pages. */
struct futex_key {
	char comm[COMM_SIZE];
	uint64_t ip, depth;
	uint32_t pid;
	uint16_t operation, contended;
};

struct futex_time {
	struct task_id task; /* one of them */
	struct futex_call call;
	uint32_t program;
	bool asked; /* for its stack */
	uint64_t ns;
};

static bool is_elsewhere(const struct look *look)
{
	return look->flags & LOOK_WANTED && !look->holding &&
	       !(look->flags & (LOOK_DECLARED | LOOK_FOUND_WAIT));
}

static struct blocked_time *blocked_time_of(struct other_waits *others, const struct look *look)
{
	struct blocked_key key = { .kind = look->state == STATE_IO ? REC_OTHER_IO
								   : REC_OTHER_UNINTERRUPTIBLE };
	struct blocked_time *time;

	memcpy(key.comm, look->task.comm, strnlen(look->task.comm, COMM_SIZE - 1));
	if (others->blocked.count >= NAMES_MAX && !map_find(&others->blocked, &key, sizeof(key)))
		memset(key.comm, 0, sizeof(key.comm));
	time = map_get_or_new(&others->blocked, &key, sizeof(key), sizeof(*time));
	time->key = key;
	return time;
}

static void add_stack(struct other_waits *others, struct blocked_time *time,
		      const struct task_stack *stack, uint64_t ns)
{
	size_t size = (1 + stack->count) * sizeof(*stack->frames), before = time->stacks.count;
	__u64 key[1 + TASK_STACK_DEPTH] = { stack->epoch };

	memcpy(key + 1, stack->frames, size - sizeof(*key));
	if (others->stack_count >= STACKS_MAX && !map_find(&time->stacks, key, size))
		return;
	*(uint64_t *)map_get_or_new(&time->stacks, key, size, sizeof(ns)) += ns;
	time->stacks_ns += ns;
	others->stack_count += time->stacks.count - before;
}

static struct futex_time *futex_time_of(struct other_waits *others, const struct look *look)
{
	struct futex_key key = { .ip = look->futex.ip,
				 .depth = look->futex.sp & PAGE_OFFSET_BITS,
				 .pid = look->task.pid,
				 .operation = look->futex.operation,
				 .contended = look->futex.value == 2 };
	struct futex_time *time;

	memcpy(key.comm, look->task.comm, strnlen(look->task.comm, COMM_SIZE - 1));
	time = map_get(&others->futexes, &key, sizeof(key));
	if (time || others->futexes.count >= NAMES_MAX)
		return time;
	time = map_get_or_new(&others->futexes, &key, sizeof(key), sizeof(*time));
	*time = (struct futex_time){ look->task, look->futex, .ns = 0 };
	return time;
}

static void take_futex_stack(struct sampler *sampler, struct futex_time *time,
			     const struct look *look)
{
	_free_ struct program_stack_copy *head = xcalloc(1, sizeof(*head));
	uint32_t program;

	sampler_lock(sampler->session);
	program = program_stacks_take(sampler->sampling.looker.programs, look->address, head);
	sampler_unlock(sampler->session);
	if (program && (head->tid != look->task.tid || head->ip != look->futex.ip ||
			head->sp != look->futex.sp))
		return;
	*time = (struct futex_time){ look->task, look->futex, program, true, time->ns };
}

/* A wait for no lock has no type and no lock, and so fails those filters. */
static bool are_wanted(const struct session *session)
{
	return !session->options->filters.types.count && !session->options->filters.locks.count;
}

void other_waits_tally(struct sampler *sampler, const struct sample *sample)
{
	const struct task_stack *next_stack = sample->pass.stacks.items;
	struct other_waits *others = &sampler->others;
	size_t futex_stacks = sampler->session->options->user ? FUTEX_STACKS_MAX : 0;

	if (!are_wanted(sampler->session))
		return;
	for_each_chain(look, &sample->glances) if (is_elsewhere(look) && look_is_blocked(look))
		blocked_time_of(others, look)
			->ns += glance_weight_ns(sample, look);
	for_each_chain(look, &sample->pass.looks)
	{
		const struct task_stack *stack = look->flags & LOOK_HAS_STACK ? next_stack++ : NULL;
		struct blocked_time *blocked = NULL;
		struct futex_time *futex = NULL;

		if (is_elsewhere(look) && look_is_blocked(look))
			blocked = blocked_time_of(others, look);
		else if (is_elsewhere(look) && look->state == STATE_FUTEX)
			futex = futex_time_of(others, look);
		if (blocked && !(look->flags & LOOK_WATCHED))
			blocked->ns += sample->weight_ns;
		if (blocked && stack)
			add_stack(others, blocked, stack, sample->weight_ns ?: 1);
		if (futex)
			futex->ns += sample->weight_ns;
		if (futex && !futex->asked && futex_stacks) {
			futex_stacks--;
			take_futex_stack(sampler, futex, look);
		}
	}
}

static void add_other(struct sampler *sampler, struct record_job *job, struct rec_other other,
		      const struct frame_list *frames)
{
	if (!other.wait_ns || !filters_pass_row(&sampler->session->options->filters,
						&(struct row_info){ .frames = *frames }))
		return;
	other.stack = recording_stack(job->recording, frames->items, frames->count);
	other.where = *rec_stack_telling_frame(other.stack);
	recording_add_other(job->recording, other);
}

static void record_blocked(struct sampler *sampler, struct record_job *job,
			   const struct blocked_time *time)
{
	struct rec_other other = { time->key.kind, *time->key.comm ? time->key.comm : NULL,
				   .wait_ns = time->ns };
	uint64_t run_ns = job->recording->origin.duration_ns;

	if (!time->stacks_ns)
		add_other(sampler, job, other, &(struct frame_list){});
	map_for_each(entry, &time->stacks) {
		const __u64 *key = (const void *)entry->key;
		struct raw_stack stack = { key + 1, entry->key_size / sizeof(*key) - 1, key[0] };
		_array_ struct frame_list frames = {};

		other.wait_ns = (unsigned __int128)time->ns * *(const uint64_t *)entry->value /
				time->stacks_ns;
		describe_frames(job->analysis->symbolizer, stack,
				other.wait_ns >= run_ns / LINES_SHARE, &frames);
		add_other(sampler, job, other, &frames);
	}
}

static void record_futex(struct sampler *sampler, struct record_job *job,
			 const struct futex_time *time)
{
	struct row_info info = {};

	sampler_lock(sampler->session);
	futex_sleep_describe(sampler->session, &time->task, &time->call, time->program, &info);
	sampler_unlock(sampler->session);
	if (!info.idle)
		add_other(sampler, job,
			  (struct rec_other){ REC_OTHER_FUTEX,
					      record_task(job->recording, &time->task).comm,
					      .wait_ns = time->ns },
			  &info.frames);
	array_free(&info.frames);
}

void other_waits_record(struct sampler *sampler, struct record_job *job)
{
	uint64_t like_lock_ns = 0;

	job->recording->tasks_sampled = are_wanted(sampler->session);
	map_for_each(entry, &sampler->others.blocked)
		record_blocked(sampler, job, entry->value);
	map_for_each(entry, &sampler->others.futexes) {
		const struct futex_time *time = entry->value;

		record_futex(sampler, job, time);
		like_lock_ns += futex_call_is_like_lock(&time->call) ? time->ns : 0;
	}
	futex_sleeps_advise(sampler->session, job->recording, like_lock_ns);
}

void other_waits_clear(struct other_waits *others)
{
	map_for_each(entry, &others->blocked)
		map_free_values(&((struct blocked_time *)entry->value)->stacks);
	map_free_values(&others->blocked);
	map_free_values(&others->futexes);
	*others = (struct other_waits){};
}
