#include "locks/frame_roles.h"
#include "measure/sampler_private.h"
#include "util/clock.h"

/* A cycle that the kernel breaks by itself, as among ww_mutexes, is gone much sooner. */
#define AGREEMENT_NS (100 * NS_PER_MS)
#define CYCLES_MAX 1024

/* A task that can only be woken by the one at @holder. */
struct edge {
	const struct look *look;
	uint64_t holder;
	size_t walk; /* the first that came by it; 0 for none yet */
};

static uint64_t certain_holder(const struct sample *sample, const struct look *look)
{
	const struct inquiry *inquiry;

	/* A thread that waits for a Java monitor wakes now and then, but never gives up. */
	if (!look_is_asleep(look) || (look->flags & LOOK_TIMED && look->type != WAIT_MONITOR))
		return 0;
	if (look->holding != HELD_UNMARKED)
		return look->holding == CHANGING_HANDS ? 0 : look->holder;
	inquiry = sample_inquiry(sample, look);
	if (!inquiry || inquiry->verdict.kind != HOLDER_KNOWN || !inquiry->verdict.certain ||
	    __builtin_popcount(inquiry->verdict.which) != 1)
		return 0;
	return sample->suspects.items[inquiry->first + __builtin_ctz(inquiry->verdict.which)]
		.chain[0]
		.address;
}

/* The programs see a short cycle close. They cannot follow a long one, or one through a suspect. */
static bool may_have_cycle(const struct sample *sample)
{
	return array_any(look, &sample->pass.looks,
			 look->holder && look->holding != HELD_BY_NEXT &&
				 look->holding != CHANGING_HANDS) ||
	       array_any(inquiry, &sample->inquiries, inquiry->verdict.certain);
}

static struct edge *edge_from(const struct map *edges, uint64_t task)
{
	return map_get(edges, &task, sizeof(task));
}

static bool is_same_cycle(const struct cycle *a, const struct cycle *b, bool unmoved)
{
	for (size_t i = 0; i < a->count && a->count == b->count; i++) {
		const struct look *one = &a->items[i].look, *other = &b->items[i].look;

		if (one->task.tid != other->task.tid || one->lock != other->lock ||
		    (unmoved && one->switches != other->switches))
			return false;
	}
	return a->count == b->count;
}

static void add_stacks(struct cycle *cycle, const struct sample *sample)
{
	array_for_each(member, cycle) {
		const struct close_look *close = sample_close_look(sample, member->look.address);

		if (close && close->chain[0].switches == member->look.switches) {
			member->stack = close->stack;
			member->program = close->program;
		}
	}
}

/* Takes @seen over. A task that has handled a signal is in the same deadlock as before. */
static void note_cycle(struct deadlocks *deadlocks, struct cycle seen, const struct sample *sample)
{
	struct cycle *known =
		array_find(each, deadlocks, is_same_cycle(each, &seen, !each->certain));

	if (!known && deadlocks->count < CYCLES_MAX)
		known = array_push(deadlocks, seen);
	else
		array_free(&seen);
	if (!known)
		return;
	known->seen_ns = sample->time_ns;
	known->certain |= known->seen_ns - known->first_ns >= AGREEMENT_NS;
	add_stacks(known, sample);
}

static struct cycle cycle_through(const struct map *edges, const struct edge *start)
{
	const struct edge *lowest = start, *edge = start;
	struct cycle cycle = {};

	while ((edge = edge_from(edges, edge->holder)) != start)
		if (edge->look->task.tid < lowest->look->task.tid)
			lowest = edge;
	for (edge = lowest; !cycle.count || edge != lowest; edge = edge_from(edges, edge->holder))
		array_push(&cycle, (struct cycle_member){ .look = *edge->look });
	return cycle;
}

static void find_cycles(struct deadlocks *deadlocks, const struct sample *sample)
{
	_cleanup_(map_free_values) struct map edges = {};
	size_t walk = 0;

	array_for_each(look, &sample->pass.looks) {
		struct edge edge = { look, certain_holder(sample, look), 0 };

		if (edge.holder)
			*(struct edge *)map_get_or_new(&edges, &look->address,
						       sizeof(look->address), sizeof(edge)) = edge;
	}
	for_each_chain(look, &sample->pass.looks)
	{
		struct edge *edge =
			look->flags & LOOK_WANTED ? edge_from(&edges, look->address) : NULL;
		struct cycle cycle;

		for (walk++; edge && !edge->walk; edge = edge_from(&edges, edge->holder))
			edge->walk = walk;
		if (!edge || edge->walk != walk)
			continue;
		cycle = cycle_through(&edges, edge);
		cycle.first_ns = sample->time_ns;
		note_cycle(deadlocks, cycle, sample);
	}
}

static void drop_unseen(struct deadlocks *deadlocks, bool certain_too)
{
	array_for_each(cycle, deadlocks)
		if (cycle->seen_ns != deadlocks->followed_ns && (certain_too || !cycle->certain))
			array_free(cycle);
	array_keep_if(cycle, deadlocks, cycle->count);
}

void deadlocks_follow(struct deadlocks *deadlocks, const struct sample *sample)
{
	deadlocks->followed_ns = sample->time_ns;
	if (may_have_cycle(sample))
		find_cycles(deadlocks, sample);
	drop_unseen(deadlocks, false);
}

/*
 * A wait whose end was missed stays open while its task holds that lock and sleeps elsewhere. And a
 * futex may be no lock.
 */
static bool truly_waits(struct record_job *job, const struct cycle_member *member,
			const struct row_info *info)
{
	struct symbolizer *symbolizer = job->analysis->symbolizer;
	enum wait_type type;
	enum wait_mode mode;
	const char *primitive;

	if (wait_type_has(member->look.type, TRAIT_IN_PROCESS))
		return info;
	if (!wait_type_has(member->look.type, TRAIT_KERNEL_LOCK) || !member->stack.count ||
	    kernel_kallsyms(symbolizer_kernel(symbolizer))->hidden)
		return member->look.holder != member->look.address ||
		       !wait_type_has(member->look.type, TRAIT_KERNEL_LOCK);
	primitive = primitive_of_blocked_task(symbolizer, task_stack_frames(&member->stack));
	return primitive && function_sleeps_for(primitive, &type, &mode);
}

static void record_cycle(struct sampler *sampler, struct record_job *job, const struct cycle *cycle)
{
	_array_ ARRAY(struct rec_link) links = {};

	array_for_each(member, cycle) {
		struct cause_link link = link_of_look(&member->look);
		const struct row_info *info = describe_link(sampler, job, &link);
		struct rec_link shown = record_link(sampler, job, &link);

		if (!truly_waits(job, member, info))
			return;
		if (member->stack.count && !wait_type_has(link.type, TRAIT_IN_PROCESS))
			shown.stack = record_task_stack(
				sampler, job, task_stack_frames(&member->stack), member->program);
		array_push(&links, shown);
	}
	recording_add_deadlock(job->recording, (struct rec_chain){ links.items, links.count });
}

void deadlocks_record(struct sampler *sampler, struct record_job *job)
{
	array_for_each(cycle, &sampler->deadlocks)
		if (cycle->certain)
			record_cycle(sampler, job, cycle);
}

void deadlocks_restart(struct deadlocks *deadlocks, struct program_stacks *programs)
{
	drop_unseen(deadlocks, true);
	array_for_each(cycle, deadlocks)
		array_for_each(member, cycle)
			program_stacks_keep(programs, member->program);
}

void deadlocks_free(struct deadlocks *deadlocks)
{
	array_for_each(cycle, deadlocks)
		array_free(cycle);
	array_free(deadlocks);
}
