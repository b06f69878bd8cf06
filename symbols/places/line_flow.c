#include "symbols/places/line_flow.h"

/* When a depth-first walk came to a block and was done with it; 0 until then. */
struct block_times {
	uint32_t entered, left;
};

struct block_facts {
	size_t first_event;
	size_t walk;	   /* the last that came here */
	uint32_t passages; /* a bit for each combination with which that one came */
};

struct visit {
	uint32_t block;
	unsigned int state; /* a passage, or the next successor */
	bool by_jump;
};

struct tracer {
	struct line_flow *flow;
	struct block_facts *blocks;
	uint32_t clock;
	size_t walk;
	ARRAY(struct visit) pending;
};

static void number_blocks(struct tracer *tracer, uint32_t root)
{
	const struct basic_block *blocks = tracer->flow->function->blocks.items;

	tracer->flow->times[root].entered = ++tracer->clock;
	array_push(&tracer->pending, (struct visit){ .block = root });
	while (tracer->pending.count) {
		struct visit *top = &tracer->pending.items[tracer->pending.count - 1];
		const struct block_indexes *successors = &blocks[top->block].successors;
		uint32_t next;

		if (top->state == successors->count) {
			tracer->flow->times[top->block].left = ++tracer->clock;
			tracer->pending.count--;
			continue;
		}
		next = successors->items[top->state++];
		if (!tracer->flow->times[next].entered) {
			tracer->flow->times[next].entered = ++tracer->clock;
			array_push(&tracer->pending, (struct visit){ .block = next });
		}
	}
}

bool line_flow_is_back_edge(const struct line_flow *flow, uint32_t from, uint32_t to)
{
	return flow->times[to].entered <= flow->times[from].entered &&
	       flow->times[to].left >= flow->times[from].left;
}

static void add_step(struct tracer *tracer, size_t from, size_t to, unsigned int passage)
{
	array_push(&tracer->flow->steps,
		   (struct flow_step){ from, to, passage,
				       from == FROM_ENTRY ? STEP_STARTS : STEP_CONTINUES });
}

/* Goes through the block from @event on, up to a mark or else into its successors. */
static void pass_block(struct tracer *tracer, size_t from, struct visit visit, size_t event)
{
	const struct line_flow *flow = tracer->flow;
	const struct basic_block *block = &flow->function->blocks.items[visit.block];
	enum insn_flow ending = block_last(flow->function, block)->flow;

	for (; event < flow->events.count && flow->events.items[event].insn < block->end; event++) {
		const struct flow_event *passed = &flow->events.items[event];

		if (!passed->passage) {
			add_step(tracer, from, event, visit.state);
			return;
		}
		visit.state |=
			visit.by_jump && passed->before_label ? PASSED_PERHAPS : passed->passage;
	}
	if (block->exits || !block->successors.count)
		add_step(tracer, from, TO_EXIT, visit.state);
	array_for_each(next, &block->successors) {
		bool back = line_flow_is_back_edge(flow, visit.block, *next);

		array_push(&tracer->pending,
			   (struct visit){ *next, visit.state | (back ? PASSED_BACK_EDGE : 0),
					   *next != visit.block + 1 || ending == FLOW_JUMP });
	}
}

static void finish_walk(struct tracer *tracer, size_t from)
{
	tracer->walk++;
	while (tracer->pending.count) {
		struct visit visit = tracer->pending.items[--tracer->pending.count];
		struct block_facts *facts = &tracer->blocks[visit.block];
		uint32_t bit = 1U << (visit.state * 2 + visit.by_jump);

		if (facts->walk != tracer->walk)
			facts->passages = 0;
		facts->walk = tracer->walk;
		if (facts->passages & bit)
			continue;
		facts->passages |= bit;
		pass_block(tracer, from, visit, facts->first_event);
	}
}

static bool is_root(const struct function *function, uint32_t index)
{
	const struct basic_block *block = &function->blocks.items[index];

	return index == function->entry ||
	       (block->detached && !block->padding && !block->predecessors.count);
}

void line_flow_trace(struct line_flow *flow)
{
	const struct function *function = flow->function;
	_free_ struct block_facts *blocks = xcalloc(function->blocks.count, sizeof(*blocks));
	struct tracer tracer = { .flow = flow, .blocks = blocks };
	size_t event = 0;

	flow->times = xcalloc(function->blocks.count, sizeof(*flow->times));
	number_blocks(&tracer, function->entry);
	for (uint32_t i = 0; i < function->blocks.count; i++) {
		while (event < flow->events.count &&
		       flow->events.items[event].insn < function->blocks.items[i].first)
			event++;
		blocks[i].first_event = event;
		if (!flow->times[i].entered)
			number_blocks(&tracer, i);
	}
	for (uint32_t i = 0; i < function->blocks.count; i++)
		if (is_root(function, i))
			array_push(&tracer.pending, (struct visit){ .block = i });
	finish_walk(&tracer, FROM_ENTRY);
	for (event = 0; event < flow->events.count; event++) {
		const struct flow_event *mark = &flow->events.items[event];
		const struct basic_block *block;

		if (mark->passage)
			continue;
		block = function_block_of(function, &function->insns.items[mark->insn]);
		pass_block(&tracer, event,
			   (struct visit){ .block = block - function->blocks.items }, event + 1);
		finish_walk(&tracer, event);
	}
	array_free(&tracer.pending);
}

/* Whether each run that gets to @shared by a continuing step is bound to, and gets there once. */
static bool find_leads(const struct line_flow *flow, size_t shared, bool *leads)
{
	for (bool grew = true; grew;) {
		grew = false;
		array_for_each(step, &flow->steps) {
			if (step->meaning != STEP_CONTINUES || step->to == TO_EXIT ||
			    (step->to != shared && !leads[step->to]) || leads[step->from])
				continue;
			leads[step->from] = grew = true;
		}
	}
	array_for_each(step, &flow->steps)
		if (step->from != FROM_ENTRY && leads[step->from] &&
		    (step->meaning != STEP_CONTINUES || step->to == TO_EXIT ||
		     (step->to != shared && !leads[step->to])))
			return false;
	return !leads[shared];
}

static void postpone(const struct line_flow *flow, size_t shared, enum mark_role *roles)
{
	_free_ bool *leads = xcalloc(flow->events.count, sizeof(*leads));

	if (!find_leads(flow, shared, leads))
		return;
	for (size_t i = 0; i < flow->events.count; i++)
		if (leads[i])
			roles[i] = MARK_INSIDE;
	roles[shared] = MARK_START;
}

enum mark_role *line_flow_roles(const struct line_flow *flow, bool may_postpone)
{
	enum mark_role *roles = xcalloc(flow->events.count, sizeof(*roles));
	_free_ uint8_t *meanings = xcalloc(flow->events.count, sizeof(*meanings));

	array_for_each(step, &flow->steps)
		if (step->to != TO_EXIT)
			meanings[step->to] |= 1 << step->meaning;
	for (size_t i = 0; i < flow->events.count; i++) {
		if (meanings[i] & 1 << STEP_DOUBTFUL)
			roles[i] = MARK_DOUBTFUL;
		else if (meanings[i] & 1 << STEP_STARTS)
			roles[i] = meanings[i] & 1 << STEP_CONTINUES ? MARK_SHARED : MARK_START;
	}
	for (size_t i = 0; may_postpone && i < flow->events.count; i++)
		if (roles[i] == MARK_SHARED)
			postpone(flow, i, roles);
	return roles;
}

void line_flow_free(struct line_flow *flow)
{
	array_free(&flow->events);
	array_free(&flow->steps);
	free(flow->times);
}
