#include "measure/close_looks.h"

/* In one sample. Stacks that are already known do not count. */
#define STACKS_MAX 6
#define NEAREST_STACKS_MAX 64
#define HOLDERS_MAX 64
#define INQUIRIES_MAX 16
#define SUSPECT_STACKS_MAX 24

/* A holder or a lock that waiters have led to. */
struct lead {
	struct look behind, holder;
	uint64_t rank; /* lower for more waiting */
};

struct leads {
	ARRAY_OF(struct lead);
	struct map places; /* an address, to its index + 1 */
};

struct round {
	struct close_looker *looker;
	struct sample *sample;
	struct leads holders, locks;
	size_t taken;
};

static void leads_free(struct leads *leads)
{
	array_free(leads);
	map_free(&leads->places);
}

/* The latest sighting stands. By chance, a lead with less waiting comes first now and then. */
static void add_lead(struct leads *leads, uint64_t address, struct lead lead, uint64_t ns)
{
	void **place = map_slot(&leads->places, &address, sizeof(address));
	struct lead *known;

	if (!*place) {
		array_push(leads, (struct lead){ .rank = UINT64_MAX });
		*place = (void *)(uintptr_t)leads->count;
	}
	known = &leads->items[(uintptr_t)*place - 1];
	lead.rank = known->rank - ns / 256 * (uint8_t)random();
	*known = lead;
}

static void follow_chain(struct round *round, const struct look *first, uint64_t ns)
{
	const struct look *end = chain_end(first);

	if (end > first)
		add_lead(&round->holders, end->address, (struct lead){ end[-1], *end, 0 }, ns);
	else if (end->holding == HELD_BY_DEVICE || end->holding == HELD_BY_EARLIER ||
		 (end->holding && end->flags & LOOK_LONG_QUEUED))
		add_lead(&round->holders, end->address, (struct lead){ *end, *end, 0 }, ns);
}

static void follow_to_lock(struct round *round, const struct look *first)
{
	const struct look *end = chain_end(first);

	if (end->holding == HELD_UNMARKED)
		add_lead(&round->locks, end->lock ^ (uint64_t)end->mode << 56,
			 (struct lead){ .behind = *end }, round->sample->weight_ns);
}

bool close_look_take(struct close_looker *looker, const struct look *last, struct close_look *close)
{
	if (!looks_close_up(looker->looks, last, close))
		return false;
	close->program = program_stacks_claim(looker->programs, close->stack.ticket);
	return true;
}

/* @now is a look of this very pass, at the end of its chain. */
static bool recall(const struct round *round, const struct look *now, struct close_look *close)
{
	const struct close_look *known =
		array_find(each, &round->looker->previous,
			   each->chain[0].address == now->address &&
				   each->chain[0].task.tid == now->task.tid &&
				   each->chain[0].switches == now->switches &&
				   each->chain[0].state != STATE_RUNNING);

	if (!known || now->state == STATE_RUNNING ||
	    (close->behind.holding == HELD_UNMARKED &&
	     known->stack.witness.lock != close->behind.lock))
		return false;
	close->chain[0] = *now;
	close->stack = known->stack;
	close->program = known->program;
	program_stacks_keep(round->looker->programs, close->program);
	return true;
}

static const struct look *look_of_pass(const struct sample *sample, uint32_t tid)
{
	return array_find(look, &sample->pass.looks, look->task.tid == tid);
}

static void look_at_suspects(struct round *round, const struct look *waiter)
{
	struct sample *sample = round->sample;
	struct inquiry inquiry = { *waiter, sample->suspects.count, 0, { .kind = HOLDER_NOT_YET } };
	uint32_t tids[HOLDER_SUSPECTS];
	size_t count = holders_suspects(round->looker->holders, waiter, tids);

	for (size_t i = 0; i < count; i++) {
		const struct look *seen = look_of_pass(sample, tids[i]);
		struct close_look close = { .behind = *waiter };

		if (!seen || seen->holding == HELD_BY_NEXT || !recall(round, seen, &close)) {
			round->taken++;
			if (!close_look_take(round->looker,
					     seen ?: &(struct look){ .task.tid = tids[i] }, &close))
				continue;
		}
		array_push(&sample->suspects, close);
		inquiry.count++;
		if (close.chain[0].holding == HELD_BY_NEXT)
			follow_chain(round, close.chain, sample->weight_ns);
	}
	array_push(&sample->inquiries, inquiry);
}

static void look_at_holders(struct round *round, size_t stacks_max)
{
	struct sample *sample = round->sample;

	array_sort_by(&round->holders, rank);
	array_for_each(lead, &round->holders) {
		struct close_look close = { .behind = lead->behind };

		if (sample->holders.count == HOLDERS_MAX)
			break;
		/* A glance's look is too old to say that the task has not run. */
		if (lead->holder.glance || lead->holder.holding == HELD_BY_NEXT ||
		    !recall(round, &lead->holder, &close)) {
			if (round->taken >= stacks_max)
				continue;
			round->taken++;
			if (!close_look_take(round->looker, &lead->holder, &close))
				continue;
		}
		array_push(&sample->holders, close);
	}
}

static void add_caught(struct round *round)
{
	struct close_look close;

	if (!looks_take_caught(round->looker->looks, &close))
		return;
	round->taken++;
	close.program = program_stacks_claim(round->looker->programs, close.stack.ticket);
	array_push(&round->sample->holders, close);
}

size_t close_looks_take(struct close_looker *looker, struct sample *sample, bool nearest)
{
	struct round round = { looker, sample, .taken = 0 };

	for_each_chain(first, &sample->glances)
		follow_chain(&round, first, glance_weight_ns(sample, first));
	for_each_chain(first, &sample->pass.looks)
	{
		if (!(first->flags & LOOK_WANTED))
			continue;
		follow_chain(&round, first, sample->weight_ns);
		follow_to_lock(&round, first);
		if (nearest && first->holding == HELD_BY_NEXT)
			add_lead(&round.holders, first->holder,
				 (struct lead){ first[0], first[1], 0 }, sample->weight_ns);
	}
	array_sort_by(&round.locks, rank);
	array_for_each(lead, &round.locks)
		if (sample->inquiries.count < INQUIRIES_MAX && round.taken < SUSPECT_STACKS_MAX)
			look_at_suspects(&round, &lead->behind);
	look_at_holders(&round, round.taken + (nearest ? NEAREST_STACKS_MAX : STACKS_MAX));
	add_caught(&round);
	looker->previous.count = 0;
	array_for_each(close, &sample->holders)
		array_push(&looker->previous, *close);
	array_for_each(close, &sample->suspects)
		array_push(&looker->previous, *close);
	array_for_each(close, &looker->previous)
		looker->seen(looker->data, close);
	leads_free(&round.holders);
	leads_free(&round.locks);
	return round.taken;
}
