/* The ways between a function's instructions: jumps, jump tables, and the kernel's own tables. */
#include "symbols/code/function_private.h"
#include "symbols/code/insn.h"
#include "symbols/code/jump_table.h"
#include "symbols/code/patched.h"

#define CPU_TEST_INSNS 3

struct edge {
	uint32_t from, to; /* instructions */
};

struct insn_state {
	bool leads;    /* a block */
	bool stops;    /* the next instruction does not follow it */
	bool resolved; /* an indirect jump or one to another section, whose targets are known */
};

struct builder {
	struct function *function;
	const struct insn *insns;
	struct insn_state *states;
	ARRAY(struct edge) edges;
};

static bool add_edge(struct builder *builder, const struct insn *from, const struct insn *to)
{
	struct edge edge;

	if (!to)
		return false;
	edge = (struct edge){ from - builder->insns, to - builder->insns };
	array_push(&builder->edges, edge);
	builder->states[edge.from + 1].leads = builder->states[edge.to].leads = true;
	return true;
}

static bool follow_table(struct builder *builder, const struct insn *jump)
{
	const struct function *function = builder->function;
	const struct symbol *own = function->parts.items[0];
	size_t before = builder->edges.count;
	const struct insn *first = jump;
	struct jump_table table;
	struct site site;

	while (first > builder->insns && !builder->states[first - builder->insns].leads)
		first--;
	if (!jump_table_find(function, first, jump, &table))
		return false;
	for (uint64_t i = 0; i < table.count && jump_table_entry(function->image, &table, i, &site);
	     i++) {
		/* A case that cannot happen is given the function's end. */
		if (site_equal(site, site_add(own->site, own->size)))
			continue;
		if (site_equal(site, own->site) ||
		    !add_edge(builder, jump, function_insn_at(function, site)))
			break;
	}
	return builder->edges.count > before;
}

/* Until the kernel has patched it, static_cpu_has() jumps to a test that jumps back either way. */
static bool follow_cpu_test(struct builder *builder, const struct insn *jump)
{
	struct image *image = builder->function->image;
	const char *section = image_arch(image)->code->cpu_test_section;
	struct site site = jump->target;
	struct insn insn = {};

	if (!site.section || !str_equal(site.section->name, section))
		return false;
	for (int i = 0;
	     i < CPU_TEST_INSNS && insn.flow != FLOW_JUMP && insn_read(image, site, &insn);
	     i++, site = insn_end(&insn))
		add_edge(builder, jump, function_jump_target(builder->function, &insn));
	return true;
}

static void add_direct_edges(struct builder *builder)
{
	const struct function *function = builder->function;
	bool in_kernel = image_kind(function->image) != IMAGE_PROGRAM;

	array_for_each(insn, &function->insns) {
		struct insn_state *state = &builder->states[insn - builder->insns];
		const struct site *fixup = NULL;

		add_edge(builder, insn, function_jump_target(function, insn));
		if (in_kernel && (insn->memory.present || insn->effect == EFFECT_OTHER))
			fixup = image_fault_fixup(function->image, insn->site);
		if (fixup)
			add_edge(builder, insn, function_insn_at(function, *fixup));
		state->resolved = insn->flow == FLOW_JUMP && follow_cpu_test(builder, insn);
		state->stops = (insn->flow == FLOW_JUMP && !insn->jump_label) ||
			       insn->flow == FLOW_RETURN ||
			       (insn->flow == FLOW_TRAP &&
				!(in_kernel && insn->idiom == IDIOM_BUG &&
				  image_warns_at(function->image, insn->site))) ||
			       !function_insn_after(function, insn);
		state[1].leads |=
			state->stops || (insn->flow != FLOW_NEXT && insn->flow != FLOW_CALL);
	}
}

/* Code that only a call leads to shows that the call returns. */
static void end_at_last_calls(struct builder *builder)
{
	const struct function *function = builder->function;

	for (size_t i = 0; i + 1 < function->insns.count; i++) {
		size_t next = i + 1;

		if (builder->insns[i].flow != FLOW_CALL)
			continue;
		while (next + 1 < function->insns.count && !builder->states[next].leads &&
		       builder->insns[next].effect == EFFECT_NONE)
			next++;
		if (call_never_returns(function->image, &builder->insns[i],
				       builder->states[next].leads))
			builder->states[i].stops = builder->states[i + 1].leads = true;
	}
}

static uint32_t block_index(const struct function *function, uint32_t insn)
{
	return block_list_find(&function->blocks, insn) - function->blocks.items;
}

static void connect_blocks(struct function *function, uint32_t from, uint32_t to)
{
	struct block_indexes *successors = &function->blocks.items[from].successors;

	if (array_any(known, successors, *known == to))
		return;
	array_push(successors, to);
	array_push(&function->blocks.items[to].predecessors, from);
}

static bool is_filler(const struct function *function, const struct basic_block *block)
{
	for (const struct insn *insn = block_first(function, block);
	     insn <= block_last(function, block); insn++)
		if ((insn->effect != EFFECT_NONE || insn->jump_label) &&
		    (insn->flow != FLOW_TRAP || insn->idiom == IDIOM_BUG))
			return false;
	return true;
}

static void make_blocks(struct builder *builder)
{
	struct function *function = builder->function;
	uint32_t entry =
		function_insn_at(function, function->parts.items[0]->site) - builder->insns;

	builder->states[0].leads = builder->states[entry].leads = true;
	for (uint32_t i = 0; i < function->insns.count; i++) {
		if (builder->states[i].leads)
			array_push(&function->blocks, (struct basic_block){ .first = i });
		function->blocks.items[function->blocks.count - 1].end = i + 1;
	}
	function->entry = block_index(function, entry);
	array_for_each(edge, &builder->edges)
		connect_blocks(function, block_index(function, edge->from),
			       block_index(function, edge->to));
	for (uint32_t i = 0; i < function->blocks.count; i++) {
		struct basic_block *block = &function->blocks.items[i];
		const struct insn_state *state = &builder->states[block->end - 1];
		const struct insn *last = block_last(function, block);

		block->padding = i != function->entry && !block->predecessors.count &&
				 is_filler(function, block);
		if (!state->stops && !block->padding)
			connect_blocks(function, i, i + 1);
		block->exits =
			last->flow == FLOW_RETURN || (insn_is_jump(last) && !state->resolved &&
						      !function_jump_target(function, last));
	}
}

static void mark_detached(struct function *function)
{
	_array_ struct block_indexes pending = {};

	array_for_each(block, &function->blocks)
		block->detached = true;
	array_push(&pending, function->entry);
	while (pending.count) {
		struct basic_block *block = &function->blocks.items[pending.items[--pending.count]];

		if (!block->detached)
			continue;
		block->detached = false;
		array_for_each(next, &block->successors)
			array_push(&pending, *next);
	}
}

/* An indirect jump whose table was not found may lead to any block that nothing else leads to. */
static void guess_indirect_jumps(struct function *function)
{
	_array_ struct block_indexes orphans = {};

	for (uint32_t i = 0; i < function->blocks.count; i++)
		if (i != function->entry && !function->blocks.items[i].padding &&
		    !function->blocks.items[i].predecessors.count)
			array_push(&orphans, i);
	array_for_each(block, &function->blocks) {
		const struct insn *last = block_last(function, block);

		if (!block->exits || !insn_is_jump(last) || !last->indirect || last->target_name)
			continue;
		block->guessed = orphans.count;
		array_for_each(orphan, &orphans)
			connect_blocks(function, block - function->blocks.items, *orphan);
	}
}

void function_find_blocks(struct function *function)
{
	_free_ struct insn_state *states = xcalloc(function->insns.count + 1, sizeof(*states));
	struct builder builder = { function, function->insns.items, states, .edges = {} };

	add_direct_edges(&builder);
	array_for_each(insn, &function->insns)
		if (insn->flow == FLOW_JUMP && insn->indirect)
			states[insn - builder.insns].resolved = follow_table(&builder, insn);
	end_at_last_calls(&builder);
	make_blocks(&builder);
	guess_indirect_jumps(function);
	mark_detached(function);
	array_free(&builder.edges);
}
