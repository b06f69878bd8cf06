/* The rows of causes, other waits and worst waits. */
#include "recording/grouping.h"

/* The time that a row's stacks spent in one function. */
struct vote {
	size_t row;
	const struct rec_stack *stack; /* the heaviest that has it */
	const struct rec_frame *frame;
	uint64_t stack_ns, total_ns;
	size_t depth; /* in that stack */
	const void *last_voter;
	bool from;
};

static void vote(struct grouping *grouping, struct vote cast)
{
	const uint64_t key[] = { cast.row, (uintptr_t)cast.frame->function, cast.from };
	struct vote *sum = map_get_or_new(&grouping->votes, key, sizeof(key), sizeof(*sum));
	uint64_t total_ns = add_capped(sum->total_ns, cast.stack_ns);

	if (sum->last_voter == cast.last_voter)
		return;
	if (!sum->stack || cast.stack_ns > sum->stack_ns)
		*sum = cast;
	sum->total_ns = total_ns;
	sum->last_voter = cast.last_voter;
}

/* The stack's telling function gets a vote, or with @all each of them; and so does the program's.
 */
static void vote_for_stack(struct grouping *grouping, const struct rec_row *row, struct vote cast,
			   bool all)
{
	const struct rec_frame *telling = stack_place(cast.stack).in;

	cast.row = row - grouping->rows->items;
	for (; cast.stack && cast.depth < cast.stack->count; cast.depth++) {
		cast.frame = &cast.stack->frames[cast.depth];
		if (cast.frame->function && (all || cast.frame == telling))
			vote(grouping, cast);
	}
	cast.frame = stack_program_caller(cast.stack);
	cast.from = true;
	if (cast.frame)
		vote(grouping, cast);
}

/* Chains through tasks of the same names and the same locks are one. */
static uint64_t chain_shape(const struct rec_chain *chain)
{
	uint64_t shape = 0;

	for (size_t i = 0; i < chain->count; i++) {
		const uint64_t words[] = { shape, (uintptr_t)chain->links[i].task.comm,
					   (uintptr_t)chain->links[i].lock };

		shape = hash_bytes(words, sizeof(words));
	}
	return shape;
}

/* A task sleeps in one place for one reason, but one that runs is found all over its work. */
static struct group_key cause_key(const struct rec_cause *cause, bool whole)
{
	struct rec_place place = stack_place(cause->stack);
	struct group_key key = { { cause->task.comm, cause->task.cgroup, cause->lock },
				 { cause->state, chain_shape(&cause->through) } };

	if (!cause_is_known(cause))
		return (struct group_key){};
	if (whole) {
		key.pointers[3] = cause->stack;
	} else if (state_has_place(cause->state) && cause->state != REC_RUNNING) {
		key.pointers[3] = place.in ? place.in->function : NULL;
		key.pointers[4] = place.from ? place.from->function : NULL;
	}
	return key;
}

void add_cause(struct grouping *grouping, const struct rec_blame *blame, bool whole)
{
	static const struct rec_cause unknown;
	const struct rec_cause *cause = cause_is_known(&blame->cause) ? &blame->cause : &unknown;
	struct rec_row *row = add_to_row(
		grouping, cause_key(cause, whole),
		(struct rec_row){ .cause = cause, .task = cause->task, .stack = cause->stack },
		NULL, &(struct stats){ .total_ns = blame->wait_ns });

	add_share(row, grouping->lock, blame->wait_ns);
	count_task(grouping, row, &cause->task);
	vote_for_stack(grouping, row,
		       (struct vote){ .stack = cause->stack,
				      .stack_ns = blame->wait_ns,
				      .last_voter = blame },
		       cause->state == REC_RUNNING);
}

void add_other(struct grouping *grouping, const struct rec_other *other, bool whole)
{
	const struct rec_frame *from = stack_program_caller(other->stack);
	struct group_key key = { { other->comm, other->where.function, from ? from->function : NULL,
				   whole ? other->stack : NULL },
				 { other->kind } };

	add_to_row(grouping, key,
		   (struct rec_row){ .other = other,
				     .task.comm = other->comm,
				     .stack = other->stack,
				     .place = { &other->where, from } },
		   NULL, &(struct stats){ .total_ns = other->wait_ns });
}

void add_worst(struct grouping *grouping, const struct rec_worst *worst)
{
	_free_ char *task = task_label(&worst->task);
	_free_ char *label = xasprintf("%s on %s", task, worst->lock ?: worst->type ?: "a lock");

	add_to_row(grouping, (struct group_key){ .pointers = { worst } },
		   (struct rec_row){ .worst = worst,
				     .cause = &worst->cause,
				     .task = worst->task,
				     .task_count = 1,
				     .stack = worst->stack,
				     .mode = worst->mode },
		   label,
		   &(struct stats){
			   .count = 1, .total_ns = worst->wait_ns, .max_ns = worst->wait_ns });
}

/* A row's place is the innermost function in which it spent over half of its time. */
void describe_stalls(struct grouping *grouping)
{
	_free_ const struct vote **best = xcalloc(grouping->rows->count + 1, sizeof(*best));

	map_for_each(entry, &grouping->votes) {
		const struct vote *sum = entry->value, *rival = best[sum->row];
		struct rec_row *row = &grouping->rows->items[sum->row];

		if (sum->total_ns <= row->waits.total_ns / 2)
			continue;
		if (sum->from) {
			row->place.from = sum->frame;
		} else if (!rival || sum->total_ns < rival->total_ns ||
			   (sum->total_ns == rival->total_ns && sum->depth < rival->depth)) {
			best[sum->row] = sum;
			row->place.in = sum->frame;
			row->stack = sum->stack;
		}
	}
	array_for_each(row, grouping->rows) {
		const struct vote *in = best[row - grouping->rows->items];

		/* What the work has in common may be the program's function, or one further out. */
		if (in && stack_program_caller(in->stack) &&
		    stack_program_caller(in->stack) <= in->frame)
			row->place.from = NULL;
		if (row->other)
			row->label = other_label(row->other, row->place);
		else if (row->cause && !row->worst)
			row->label = cause_label(row->cause, row->task_count, row->place);
	}
}
