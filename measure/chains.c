/* From the chains of a sample to causes. */
#include <string.h>

#include "measure/cgroups.h"
#include "measure/sampler_private.h"

/* A waiter, and the holders behind it. It may go on through a suspect's own chain. */
struct chain {
	const struct look *looks[1 + CAUSE_LINKS];
	size_t count;
	uint64_t ns;
};

/* A pass, or one glance. */
struct moment {
	struct sampler *sampler;
	const struct sample *sample;
	const struct look *first, *end;
	ARRAY(const struct look *) laggards;
	struct map locks; /* those that have had their one sample */
	struct map sighted;
};

uint64_t wait_start_of(const struct look *look)
{
	return look->start_ns ?: look->switches;
}

struct cause_link link_of_look(const struct look *look)
{
	if (!look->holding)
		return (struct cause_link){ .task = look->task };
	return (struct cause_link){ look->task,
				    look->lock,
				    look->start_ns ? 0 : look->switches,
				    .row = look->row,
				    .instance = look->instance,
				    .type = look->type };
}

/* It has been woken for its lock, and nothing but the want of a CPU keeps it from taking that. */
static bool lags(const struct look *look)
{
	return look->holding && look->holding != HELD_BY_NEXT && look->flags & LOOK_LONG_QUEUED;
}

/* As the task at the end of a chain. */
static enum rec_state state_of(const struct look *look)
{
	static const enum rec_state states[] = {
		[STATE_RUNNING] = REC_RUNNING,
		[STATE_PREEMPTED] = REC_PREEMPTED,
		[STATE_THROTTLED] = REC_THROTTLED,
		[STATE_STOPPED] = REC_STOPPED,
		[STATE_IO] = REC_IO,
		[STATE_UNINTERRUPTIBLE] = REC_SLEEPING,
		[STATE_FUTEX] = REC_SLEEPING,
		[STATE_IDLE] = REC_SLEEPING,
	};

	if (!look->holding || lags(look) || look->state == STATE_STOPPED)
		return states[look->state];
	if (look->holding == CHANGING_HANDS)
		return REC_UNKNOWN;
	return look->holding == HELD_BY_DEVICE ? REC_IO : REC_LOCK;
}

/* A waiter that is awake is on its way into its wait, or out of it. */
static bool shows_its_state(const struct look *look)
{
	return !look->holding || lags(look) ||
	       (look->holding != HELD_BY_NEXT && look_is_asleep(look));
}

static const struct sampled_stack *intern_stack(struct sampler *sampler,
						const struct close_look *close)
{
	struct sampled_stack stack = { close->stack.count, close->stack.epoch, close->program,
				       .unused = 0 };

	memcpy(stack.frames, close->stack.frames, stack.count * sizeof(*stack.frames));
	return sampled_stack_intern(&sampler->causes, &stack);
}

static void add_sighting(struct sampler *sampler, const struct close_look *close, uint64_t ns)
{
	const struct look *look = &close->chain[0];
	struct stack_sighting sighting = { { .held = link_of_look(&close->behind),
					     .tid = look->task.tid,
					     .state = state_of(look) },
					   ns };

	if (!shows_its_state(look))
		return;
	/* A row is enough to name the lock. */
	if (sighting.key.held.row)
		sighting.key.held = (struct cause_link){ .row = sighting.key.held.row };
	sighting.key.stack = intern_stack(sampler, close);
	if (sighting.key.stack)
		stack_sighting_add(&sampler->causes, sighting);
}

/* Its path is remembered from now on, though the cgroup may go. */
static void set_cgroup(struct sampler *sampler, struct cause *cause, uint64_t address, uint64_t id)
{
	cause->cgroup = address;
	cause->cgroup_id = id;
	if (id)
		cgroup_path(sampler->session->cgroups,
			    &(struct share){ .id = id, .cgroup = address });
}

static void add_part(struct moment *moment, const struct look *waiter, const struct cause *cause,
		     struct cause_part part)
{
	struct sampler *sampler = moment->sampler;
	struct wait_history *history =
		history_open(&sampler->causes, waiter->task.tid, wait_start_of(waiter));

	part.cause = cause_intern(&sampler->causes, cause);
	part.samples = part.ns && waiter->row &&
		       map_add(&moment->locks, &waiter->lock, sizeof(waiter->lock));
	history->row = waiter->row;
	history->seen_ns = moment->sample->time_ns;
	if (!waiter->glance)
		history->passed_ns = history->seen_ns;
	history_add(&sampler->causes, history, part);
}

/* The cause is what the chain's last task did, which was to be in @state. */
static void blame_end(struct moment *moment, const struct chain *chain, enum rec_state state)
{
	const struct look *end = chain->looks[chain->count - 1];
	const struct close_look *close =
		end->glance ? NULL : sample_close_look(moment->sample, end->address);
	struct cause_part part = { .ns = chain->ns };
	struct cause cause;

	memset(&cause, 0, offsetof(struct cause, links));
	cause.state = state;
	for (size_t i = chain->count > 1; i < chain->count; i++)
		cause.links[cause.count++] = link_of_look(chain->looks[i]);
	if (state != REC_LOCK && state != REC_IO)
		cause.links[cause.count - 1] = (struct cause_link){ .task = end->task };
	set_cgroup(moment->sampler, &cause, end->cgroup, end->cgroup_id);
	if (close && state_of(close->chain) == state_of(end) && shows_its_state(close->chain)) {
		part.stack = intern_stack(moment->sampler, close);
		part.stack_ns = moment->sample->weight_ns;
	}
	add_part(moment, chain->looks[0], &cause, part);
}

static void blame_nobody(struct moment *moment, const struct chain *chain, bool handover)
{
	add_part(moment, chain->looks[0], &(struct cause){ .handover = handover },
		 (struct cause_part){ .ns = chain->ns });
}

static bool chain_has(const struct chain *chain, const struct look *look)
{
	for (size_t i = 0; i < chain->count; i++)
		if (chain->looks[i]->address == look->address)
			return true;
	return false;
}

/* It stops short where it would come round or grow too long. Returns whether it did not. */
static bool chain_extend(struct chain *chain, const struct look *first)
{
	for (const struct look *look = first, *end = chain_end(first); look <= end; look++) {
		if (chain->count > CAUSE_LINKS || chain_has(chain, look))
			return false;
		chain->looks[chain->count++] = look;
	}
	return true;
}

/* The last lock is free. If it waits for a woken task to get a CPU, that is why. */
static void blame_handover(struct moment *moment, struct chain *chain)
{
	const struct look *end = chain->looks[chain->count - 1];
	const struct look *const *laggard =
		array_find(each, &moment->laggards, (*each)->lock == end->lock);

	if (laggard && chain_extend(chain, *laggard))
		blame_end(moment, chain, state_of(*laggard));
	else
		blame_nobody(moment, chain, true);
}

struct chains {
	ARRAY_OF(struct chain);
};

/* Several readers share the blame. */
static void go_through_suspects(struct moment *moment, const struct chain *chain,
				const struct inquiry *inquiry, struct chains *left)
{
	for (size_t i = 0; i < inquiry->count; i++) {
		const struct close_look *close =
			&moment->sample->suspects.items[inquiry->first + i];
		struct chain longer = *chain;

		if (!(inquiry->verdict.which >> i & 1))
			continue;
		longer.ns /= __builtin_popcount(inquiry->verdict.which);
		if (map_add(&moment->sighted, &close, sizeof(const void *)))
			add_sighting(moment->sampler, close, moment->sample->weight_ns);
		if (chain_extend(&longer, close->chain))
			array_push(left, longer);
		else
			blame_end(moment, &longer, REC_LOCK);
	}
}

/* Who held the last lock is known, but not what it did. */
static void blame_unseen_holder(struct moment *moment, const struct chain *chain,
				const struct holder_verdict *verdict)
{
	struct cause cause = {};

	for (size_t i = 1; i < chain->count && i < CAUSE_LINKS; i++)
		cause.links[cause.count++] = link_of_look(chain->looks[i]);
	cause.links[cause.count++].task = verdict->task;
	set_cgroup(moment->sampler, &cause, verdict->cgroup, verdict->cgroup_id);
	add_part(moment, chain->looks[0], &cause, (struct cause_part){ .ns = chain->ns });
}

/* Settles @chain, or adds its longer forms to @left. */
static void settle(struct moment *moment, struct chain *chain, struct chains *left)
{
	const struct look *end = chain->looks[chain->count - 1];
	const struct inquiry *inquiry = end->holding == HELD_UNMARKED && !lags(end)
						? sample_inquiry(moment->sample, end)
						: NULL;
	enum rec_state state = state_of(end);

	if (inquiry && inquiry->verdict.kind == HOLDER_KNOWN && inquiry->verdict.which)
		go_through_suspects(moment, chain, inquiry, left);
	else if (inquiry && inquiry->verdict.kind == HOLDER_IS_DEVICE)
		blame_end(moment, chain, REC_IO);
	else if (inquiry && inquiry->verdict.task.comm[0])
		blame_unseen_holder(moment, chain, &inquiry->verdict);
	else if (state == REC_UNKNOWN)
		blame_handover(moment, chain);
	else if (state == REC_LOCK && chain->count == 1 && end->holding != HELD_BY_EARLIER)
		blame_nobody(moment, chain, false);
	else
		blame_end(moment, chain, state);
}

/* Each wait has one witness: the glances if they were at it and could follow it, else the pass. */
static bool counts(const struct look *first)
{
	bool unmarked = chain_end(first)->holding == HELD_UNMARKED;

	return first->glance ? !unmarked && first->start_ns
			     : unmarked || !(first->flags & LOOK_WATCHED);
}

static void tally_moment(struct moment moment, uint64_t weight_ns)
{
	const struct row *rows = aggregator_memory(moment.sampler->session->aggregator)->rows;
	_array_ struct chains left = {};

	for (const struct look *look = moment.first; look < moment.end; look++)
		if (!look->depth && lags(look))
			array_push(&moment.laggards, look);
	for (const struct look *first = moment.first; first < moment.end;
	     first += chain_length(first)) {
		struct chain chain = { .count = 0 };

		/* The tables may have been renewed since, if its wait has ended. */
		if (!first->holding || !(first->flags & LOOK_WANTED) ||
		    (first->row && !rows[first->row].ready))
			continue;
		/* A pass that does not count still keeps the history open, and gives it a stack. */
		chain.ns = counts(first) ? weight_ns : 0;
		if (!chain.ns && first->glance)
			continue;
		chain_extend(&chain, first);
		array_push(&left, chain);
		while (left.count) {
			chain = left.items[--left.count];
			settle(&moment, &chain, &left);
		}
	}
	array_free(&moment.laggards);
	map_free(&moment.locks);
	map_free(&moment.sighted);
}

static bool was_in_pass(const struct wait_history *history, const void *sample)
{
	return history->passed_ns == ((const struct sample *)sample)->time_ns;
}

void tally_chains(struct sampler *sampler, const struct sample *sample)
{
	const struct look *next = sample->glances.items;
	const struct look_list *pass = &sample->pass.looks;

	for (size_t left = sample->glances.count, count; left; left -= count, next += count) {
		for (count = 1; count < left && next[count].glance == next->glance;)
			count++;
		tally_moment((struct moment){ sampler, sample, next, .end = next + count },
			     glance_weight_ns(sample, next));
	}
	if (pass->count)
		tally_moment((struct moment){ sampler, sample, pass->items,
					      .end = pass->items + pass->count },
			     sample->weight_ns);
	array_for_each(close, &sample->holders)
		add_sighting(sampler, close, sample->weight_ns);
	histories_end(&sampler->causes, was_in_pass, sample);
}
