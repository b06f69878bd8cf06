/* Adding what explains a stall: causes, chains, cycles, single waits and other blocked time. */
#include "recording/index.h"
#include "recording/order.h"
#include "util/text.h"

static const char *const state_names[REC_STATE_COUNT] = {
	[REC_UNKNOWN] = "unknown",   [REC_RUNNING] = "running",	    [REC_IO] = "io",
	[REC_SLEEPING] = "sleeping", [REC_PREEMPTED] = "preempted", [REC_THROTTLED] = "throttled",
	[REC_STOPPED] = "stopped",   [REC_LOCK] = "lock",
};

static const char *const kind_names[REC_OTHER_KIND_COUNT] = {
	[REC_OTHER_IO] = "io",
	[REC_OTHER_UNINTERRUPTIBLE] = "uninterruptible",
	[REC_OTHER_FUTEX] = "futex",
};

const char *rec_state_name(enum rec_state state)
{
	return state_names[state];
}

enum rec_state rec_state_named(const char *name)
{
	for (enum rec_state state = 0; state < REC_STATE_COUNT; state++)
		if (str_equal(state_names[state], name))
			return state;
	return REC_UNKNOWN;
}

const char *rec_other_kind_name(enum rec_other_kind kind)
{
	return kind_names[kind];
}

enum rec_other_kind rec_other_kind_named(const char *name)
{
	for (enum rec_other_kind kind = 0; kind < REC_OTHER_KIND_COUNT; kind++)
		if (str_equal(kind_names[kind], name))
			return kind;
	return REC_OTHER_UNINTERRUPTIBLE;
}

/* A copy that begins at link @first and goes round. Equal chains share their links. */
static struct rec_chain keep_chain(struct recording *recording, struct rec_chain chain,
				   size_t first)
{
	_free_ struct rec_link *links = NULL;
	_array_ ARRAY(uint64_t) key = {};
	void **slot;

	if (!chain.count)
		return (struct rec_chain){};
	links = xcalloc(chain.count, sizeof(*links));
	array_push(&key, ROW_CHAIN);
	for (size_t i = 0; i < chain.count; i++) {
		struct rec_link link = chain.links[(first + i) % chain.count];

		link.task = recording_task(recording, link.task);
		link.lock = recording_text(recording, link.lock);
		link.what = recording_text(recording, link.what);
		links[i] = link;
		array_push(&key, WORD(link.task.comm));
		array_push(&key, WORD(link.task.cgroup));
		array_push(&key, (uint64_t)link.task.pid << 32 | link.task.tid);
		array_push(&key, WORD(link.lock));
		array_push(&key, WORD(link.what));
		array_push(&key, WORD(link.stack));
	}
	slot = map_slot(&recording->index, key.items, key.count * sizeof(*key.items));
	*slot = *slot ?: take(links);
	return (struct rec_chain){ *slot, chain.count };
}

struct rec_cause keep_cause(struct recording *recording, struct rec_cause cause)
{
	cause.task = recording_task(recording, cause.task);
	cause.lock = recording_text(recording, cause.lock);
	cause.through = keep_chain(recording, cause.through, 0);
	return cause;
}

struct rec_blame *find_blame(struct recording *recording, struct rec_lock *lock,
			     const struct rec_cause *given)
{
	struct rec_cause cause = keep_cause(recording, *given);
	struct rec_blame *blame = find_row(
		recording, &lock->causes, ROW_CAUSE, WORD(lock), cause.state, WORD(cause.task.comm),
		cause.task.pid, cause.task.tid, WORD(cause.task.cgroup), WORD(cause.stack),
		WORD(cause.lock), WORD(cause.through.links));

	blame->cause = cause;
	return blame;
}

void recording_add_cause(struct recording *recording, struct rec_lock *lock,
			 const struct rec_cause *cause, struct rec_evidence evidence)
{
	struct rec_evidence *sum = &find_blame(recording, lock, cause)->evidence;

	sum->timed_ns = add_capped(sum->timed_ns, evidence.timed_ns);
	sum->sampled_ns = add_capped(sum->sampled_ns, evidence.sampled_ns);
	sum->samples = add_capped(sum->samples, evidence.samples);
}

void recording_add_stuck(struct recording *recording, struct rec_stuck stuck)
{
	stuck.task = recording_task(recording, stuck.task);
	stuck.holder = recording_task(recording, stuck.holder);
	stuck.lock = recording_text(recording, stuck.lock);
	stuck.type = recording_text(recording, stuck.type);
	stuck.what = recording_text(recording, stuck.what);
	stuck.cause = keep_cause(recording, stuck.cause);
	array_push(&recording->stuck, stuck);
}

void recording_add_worst(struct recording *recording, struct rec_worst worst)
{
	worst.task = recording_task(recording, worst.task);
	worst.lock = recording_text(recording, worst.lock);
	worst.type = recording_text(recording, worst.type);
	worst.what = recording_text(recording, worst.what);
	worst.cause = keep_cause(recording, worst.cause);
	array_push(&recording->worst, worst);
}

void recording_add_deadlock(struct recording *recording, struct rec_chain cycle)
{
	_array_ ARRAY(uint64_t) key = {};
	size_t first = 0;

	for (size_t i = 1; i < cycle.count; i++)
		if (order_tasks(&cycle.links[i].task, &cycle.links[first].task) < 0)
			first = i;
	cycle = keep_chain(recording, cycle, first);
	array_push(&key, ROW_DEADLOCK);
	for (size_t i = 0; i < cycle.count; i++) {
		array_push(&key, WORD(cycle.links[i].task.comm));
		array_push(&key, cycle.links[i].task.tid);
	}
	if (cycle.count && map_add(&recording->index, key.items, key.count * sizeof(*key.items)))
		array_push(&recording->deadlocks, cycle);
}

struct rec_other *find_other(struct recording *recording, struct rec_other other)
{
	struct rec_other *row;

	other.comm = recording_text(recording, other.comm);
	other.where = recording_frame(recording, other.where.function || other.where.object
							 ? other.where
							 : *rec_stack_caller(other.stack));
	row = find_row(recording, &recording->other_waits, ROW_OTHER, other.kind, WORD(other.comm),
		       WORD(other.where.function), other.where.line, WORD(other.stack));
	other.wait_ns = row->wait_ns;
	*row = other;
	return row;
}

void recording_add_other(struct recording *recording, struct rec_other other)
{
	struct rec_other *row = find_other(recording, other);

	row->wait_ns = add_capped(row->wait_ns, other.wait_ns);
	recording->tasks_sampled = true;
}

uint64_t recording_other_ns(const struct recording *recording)
{
	return add_capped(recording->other_ns[REC_OTHER_IO],
			  recording->other_ns[REC_OTHER_UNINTERRUPTIBLE]);
}
