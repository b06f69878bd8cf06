#include "symbols/values/dataflow.h"

#include <sys/param.h>

#include "symbols/user/program.h"

#define WORD 8
#define INSN_LIMIT 200000
/* With the states of a cell: its variable's address is in a register, or has been. */
#define CELL_ESCAPED 8

struct registers {
	struct content of[GENERAL_REGISTERS];
};

struct dataflow {
	const struct arch *arch;
	const struct function *function;
	struct registers *at_block; /* on entering each */
	bool *reached;
	uint32_t clobbered; /* by a call */
};

static bool content_equal(struct content a, struct content b)
{
	return a.kind == b.kind && a.size == b.size && a.origin == b.origin && a.offset == b.offset;
}

static struct content held(const struct registers *registers, int number)
{
	return number >= 0 && number < GENERAL_REGISTERS ? registers->of[number]
							 : (struct content){};
}

static struct content moved(struct content address, int64_t distance)
{
	address.offset = (int64_t)((uint64_t)address.offset + (uint64_t)distance);
	return address.kind == CONTENT_STACK ? address : (struct content){};
}

static struct content copied(struct content content, uint8_t size)
{
	if (content.kind == CONTENT_STACK && size < WORD)
		return (struct content){};
	content.size = MIN(content.size, size);
	return content;
}

/* The hooks that -pg adds, and the probe of a large frame, keep every register. */
static bool is_true_call(const struct dataflow *flow, const struct insn *insn)
{
	return insn->flow == FLOW_CALL &&
	       !str_equal(insn->target_name, flow->arch->kernel.ftrace_hook) &&
	       !str_equal(insn->target_name, "mcount") &&
	       !str_equal(insn->target_name, "__rust_probestack");
}

static uint32_t written_by(const struct dataflow *flow, const struct insn *insn)
{
	if (insn->flow == FLOW_CALL)
		return is_true_call(flow, insn) ? flow->clobbered : 0;
	return insn->writes;
}

/* What the instruction leaves in its register. */
static struct content result_of(const struct registers *registers, const struct insn *insn)
{
	if (insn->effect == EFFECT_COPY)
		return copied(held(registers, insn->source), insn->width);
	if (insn->effect == EFFECT_ADDRESS && insn->memory.index == NO_REGISTER)
		return moved(held(registers, insn->memory.base), insn->memory.displacement);
	if (insn->effect == EFFECT_ADD && insn->source == NO_REGISTER)
		return moved(held(registers, insn->reg), insn->constant);
	return (struct content){};
}

static void run(const struct dataflow *flow, const struct insn *insn, struct registers *registers)
{
	struct content result = result_of(registers, insn);
	struct content before = registers->of[flow->arch->stack_pointer];
	struct content *stack = &registers->of[flow->arch->stack_pointer];
	struct content base = held(registers, insn->memory.base);
	uint32_t written = written_by(flow, insn);

	for (int i = 0; i < GENERAL_REGISTERS; i++)
		if (written >> i & 1)
			registers->of[i] = i == insn->reg ? result : (struct content){};
	if (insn->effect == EFFECT_PUSH ||
	    (insn->effect == EFFECT_POP && insn->reg != flow->arch->stack_pointer))
		*stack = moved(before, insn->step);
	else if (insn->step && insn->memory.present)
		registers->of[insn->memory.base] = moved(base, insn->step);
	else if (insn->effect == EFFECT_OTHER && insn->reg == flow->arch->stack_pointer &&
		 insn->constant < 0 && before.kind == CONTENT_STACK &&
		 before.origin == ANCHOR_FRAME)
		*stack = (struct content){ .kind = CONTENT_STACK,
					   .origin = insn - flow->function->insns.items + 1 };
}

static bool merge(struct registers *into, const struct registers *other)
{
	bool changed = false;

	for (int i = 0; i < GENERAL_REGISTERS; i++) {
		struct content old = into->of[i], new = other->of[i];

		new.size = MIN(old.size, new.size);
		into->of[i].size = new.size;
		if (!content_equal(into->of[i], new))
			into->of[i] = (struct content){};
		changed |= !content_equal(old, into->of[i]);
	}
	return changed;
}

/* Passes the registers through a block. Returns whether a successor has learnt something. */
static bool pass_on(struct dataflow *flow, size_t index)
{
	const struct basic_block *block = &flow->function->blocks.items[index];
	struct registers registers = flow->at_block[index];
	bool changed = false;

	for (uint32_t i = block->first; i < block->end; i++)
		run(flow, &flow->function->insns.items[i], &registers);
	array_for_each(next, &block->successors) {
		if (!flow->reached[*next])
			flow->at_block[*next] = registers;
		changed |= merge(&flow->at_block[*next], &registers) || !flow->reached[*next];
		flow->reached[*next] = true;
	}
	return changed;
}

static void solve(struct dataflow *flow)
{
	for (bool changed = true; changed;) {
		changed = false;
		for (size_t i = 0; i < flow->function->blocks.count; i++)
			changed |= flow->reached[i] && pass_on(flow, i);
	}
}

/* After a landing pad, the frame is as it was; but no register need still hold its entry value. */
static void forget_after_detached(struct dataflow *flow)
{
	for (size_t i = 0; i < flow->function->blocks.count; i++) {
		if (flow->reached[i])
			continue;
		array_for_each(next, &flow->function->blocks.items[i].successors)
			for (int number = 0; number < GENERAL_REGISTERS; number++)
				if (flow->at_block[*next].of[number].kind == CONTENT_ENTRY)
					flow->at_block[*next].of[number] = (struct content){};
	}
}

struct dataflow *dataflow_new(struct image *image, const struct symbol *symbol)
{
	const struct function *function;
	struct registers *entry;
	struct dataflow *flow;

	if (error_ignore(function_decode(image, symbol, &function)) || !function->complete ||
	    function->entry >= function->blocks.count || function->insns.count > INSN_LIMIT)
		return NULL;
	flow = xcalloc(1, sizeof(*flow));
	flow->arch = image_arch(image);
	flow->function = function;
	flow->at_block = xcalloc(function->blocks.count, sizeof(*flow->at_block));
	flow->reached = xcalloc(function->blocks.count, sizeof(*flow->reached));
	flow->clobbered = image_kind(image) == IMAGE_PROGRAM && program_is_go(image)
				  ? ~(1U << flow->arch->stack_pointer)
				  : ~flow->arch->callee_saved;
	entry = &flow->at_block[function->entry];
	for (int i = 0; i < flow->arch->register_count; i++)
		entry->of[i] = (struct content){ .kind = CONTENT_ENTRY, .size = WORD, .origin = i };
	entry->of[flow->arch->stack_pointer] =
		(struct content){ .kind = CONTENT_STACK, .offset = -flow->arch->frame_at_entry };
	flow->reached[function->entry] = true;
	solve(flow);
	forget_after_detached(flow);
	solve(flow);
	return flow;
}

void dataflow_free(struct dataflow *flow)
{
	if (!flow)
		return;
	free(flow->at_block);
	free(flow->reached);
	free(flow);
}

static struct registers registers_at(const struct dataflow *flow, struct site site)
{
	const struct insn *insn = function_insn_at(flow->function, site);
	const struct basic_block *block = insn ? function_block_of(flow->function, insn) : NULL;
	struct registers registers = {};

	if (!block)
		return registers;
	registers = flow->at_block[block - flow->function->blocks.items];
	for (const struct insn *each = block_first(flow->function, block); each < insn; each++)
		run(flow, each, &registers);
	return registers;
}

struct content dataflow_content(const struct dataflow *flow, struct site site, int dwarf_register)
{
	struct registers registers = registers_at(flow, site);

	return held(&registers, dwarf_register);
}

int dataflow_holder(const struct dataflow *flow, struct site site, struct content wanted)
{
	struct registers registers = registers_at(flow, site);
	int preferred =
		wanted.kind == CONTENT_STACK ? flow->arch->stack_pointer : (int)wanted.origin;
	int found = -1;

	for (int i = 0; i < GENERAL_REGISTERS; i++)
		if (registers.of[i].kind == wanted.kind &&
		    registers.of[i].origin == wanted.origin &&
		    registers.of[i].size >= wanted.size && (found < 0 || i == preferred))
			found = i;
	return found;
}

/* A pass over every instruction, with what the registers hold before it. Start with only @flow. */
struct pass {
	const struct dataflow *flow;
	const struct basic_block *block;
	const struct insn *insn;
	struct registers registers;
};

static bool pass_next(struct pass *pass)
{
	const struct function *function = pass->flow->function;

	if (pass->insn && pass->insn < block_last(function, pass->block)) {
		run(pass->flow, pass->insn++, &pass->registers);
		return true;
	}
	pass->block = pass->block ? pass->block + 1 : function->blocks.items;
	if (pass->block == function->blocks.items + function->blocks.count)
		return false;
	pass->insn = block_first(function, pass->block);
	pass->registers = pass->flow->at_block[pass->block - function->blocks.items];
	return true;
}

uint32_t dataflow_used(const struct dataflow *flow)
{
	uint32_t used = 0;

	for (struct pass pass = { .flow = flow }; pass_next(&pass);)
		for (int i = 0; i < GENERAL_REGISTERS; i++)
			if (pass.insn->reads >> i & 1 &&
			    pass.registers.of[i].kind == CONTENT_ENTRY &&
			    (pass.insn->effect != EFFECT_PUSH || pass.insn->source != i))
				used |= 1U << pass.registers.of[i].origin;
	return used;
}

struct content dataflow_settled(const struct dataflow *flow, int dwarf_register,
				bool between_blocks)
{
	const struct function *function = flow->function;
	struct content settled = {};

	for (struct pass pass = { .flow = flow }; pass_next(&pass);) {
		struct content each = held(&pass.registers, dwarf_register);

		if (each.kind != CONTENT_STACK ||
		    (between_blocks && pass.insn != block_first(function, pass.block)))
			continue;
		if (dwarf_register != flow->arch->stack_pointer &&
		    pass.block >= &function->blocks.items[function->entry])
			return each;
		if (!settled.kind || each.origin > settled.origin ||
		    (each.origin == settled.origin && each.offset < settled.offset))
			settled = each;
	}
	return settled;
}

/* What one instruction does to a cell. */
struct access {
	bool tears;
	bool writes, may_write, takes_address;
	struct content value;
	uint32_t shift; /* where the cell is in that value */
};

static bool points_into(const struct cell *cell, struct content address)
{
	return address.kind == CONTENT_STACK && address.origin == cell->address.origin &&
	       address.offset >= cell->variable_start && address.offset < cell->variable_end;
}

/* A push is left out: it passes an argument or makes room, but stores no variable. */
static struct access stack_access(const struct dataflow *flow, const struct cell *cell,
				  const struct insn *insn, const struct registers *registers)
{
	const struct insn_memory *memory = &insn->memory;
	struct content to = moved(held(registers, memory->base), memory->displacement);
	struct content source = held(registers, insn->source),
		       second = held(registers, insn->second);
	struct access access = {
		.may_write =
			is_true_call(flow, insn) || (memory->written && to.kind != CONTENT_STACK),
		/* A loop may start from the end of an array. */
		.takes_address = insn->effect == EFFECT_ADDRESS
					 ? points_into(cell, to) || points_into(cell, moved(to, -1))
					 : points_into(cell, source) ||
						   (memory->written && points_into(cell, second)),
	};
	int64_t into;

	if (!memory->written || to.kind != CONTENT_STACK || to.origin != cell->address.origin ||
	    __builtin_sub_overflow(cell->address.offset, to.offset, &into))
		return access;
	/* A store with an index, or a repeated one, may reach any part of the variable. */
	if (memory->index != NO_REGISTER || (insn->writes >> memory->base & 1 && !insn->step)) {
		access.writes = points_into(cell, to) ||
				(uint64_t)cell->variable_end - cell->variable_start > WORD;
		return access;
	}
	access.writes = into < memory->size && into > -(int64_t)cell->size;
	access.tears = !into && 2 * memory->size == cell->size;
	if (insn->second != NO_REGISTER && into >= insn->width) {
		source = second;
		into -= insn->width;
	}
	source = copied(source, insn->op.is_pair ? insn->width : memory->size);
	if (insn->effect == EFFECT_STORE && source.kind == CONTENT_ENTRY && into >= 0 &&
	    into + cell->size <= source.size) {
		access.value = source;
		access.shift = into * 8;
	}
	return access;
}

static struct access access_of(const struct dataflow *flow, const struct cell *cell,
			       const struct insn *insn, const struct registers *registers)
{
	struct access access = {};

	if (cell->dwarf_register < 0)
		return stack_access(flow, cell, insn, registers);
	access.writes = written_by(flow, insn) >> cell->dwarf_register & 1;
	if (insn->reg == cell->dwarf_register)
		access.value = result_of(registers, insn);
	if (access.value.kind != CONTENT_ENTRY || access.value.size < cell->size)
		access.value = (struct content){};
	return access;
}

static uint8_t states_after(uint8_t states, const struct access *access)
{
	uint8_t escaped = (states & CELL_ESCAPED) | (access->takes_address ? CELL_ESCAPED : 0);

	if (!states)
		return 0;
	if (access->writes && access->value.kind && (states & ~CELL_ESCAPED) == CELL_UNWRITTEN)
		return escaped | CELL_FILLED;
	if (access->writes || (access->may_write && escaped))
		return escaped | CELL_CHANGED | (access->tears ? CELL_TORN : 0);
	return escaped | states;
}

/* Fills in the states of the cell before each instruction. */
static void spread_states(const struct function *function, const struct access *accesses,
			  uint8_t *states)
{
	for (bool changed = true; changed;) {
		changed = false;
		array_for_each(block, &function->blocks) {
			uint8_t state = states[block->first];

			for (uint32_t i = block->first; i < block->end; i++) {
				states[i] |= state;
				state = states_after(states[i], &accesses[i]);
			}
			array_for_each(next, &block->successors) {
				uint8_t *first = &states[function->blocks.items[*next].first];

				changed |= (state & ~*first) != 0;
				*first |= state;
			}
		}
	}
}

static void find_origin(const struct function *function, const struct access *accesses,
			const uint8_t *states, struct cell_history *history)
{
	bool agreed = true;

	for (size_t i = 0; i < function->insns.count; i++) {
		const struct access *access = &accesses[i];

		/* An epilogue gives the caller's value back. */
		if (!access->writes || function->insns.items[i].effect == EFFECT_POP)
			continue;
		history->writers++;
		if ((states[i] & ~CELL_ESCAPED) != CELL_UNWRITTEN)
			continue;
		agreed &= access->value.kind &&
			  (history->origin < 0 || (history->origin == (int)access->value.origin &&
						   history->origin_shift == access->shift));
		history->origin = (int)access->value.origin;
		history->origin_shift = access->shift;
		history->filled_at = function->insns.items[i].site;
	}
	if (!agreed)
		history->origin = -1;
}

struct cell_history dataflow_history(const struct dataflow *flow, const struct cell *cell,
				     struct site site)
{
	const struct function *function = flow->function;
	_free_ struct access *accesses = xcalloc(function->insns.count, sizeof(*accesses));
	_free_ uint8_t *states = xcalloc(function->insns.count, sizeof(*states));
	const struct insn *here = function_insn_at(function, site);
	struct cell_history history = { .origin = -1 };

	for (struct pass pass = { .flow = flow }; pass_next(&pass);)
		accesses[pass.insn - function->insns.items] =
			access_of(flow, cell, pass.insn, &pass.registers);
	array_for_each(block, &function->blocks)
		if (!block->padding && !flow->reached[block - function->blocks.items])
			states[block->first] = CELL_CHANGED;
	states[function->blocks.items[function->entry].first] = CELL_UNWRITTEN;
	spread_states(function, accesses, states);
	find_origin(function, accesses, states, &history);
	if (here)
		history.states = states[here - function->insns.items] & ~CELL_ESCAPED;
	return history;
}

bool dataflow_ends_in_store(const struct dataflow *flow, const struct cell *cell,
			    struct link_address start, struct link_address end)
{
	for (struct pass pass = { .flow = flow }; pass_next(&pass);) {
		const struct insn *insn = pass.insn;
		struct content used =
			moved(held(&pass.registers, insn->memory.base), insn->memory.displacement);
		uint64_t at = insn_address(insn);

		if (at < start.value || at >= end.value)
			continue;
		if (is_true_call(flow, insn))
			return false;
		if (used.kind == CONTENT_STACK && used.origin == cell->address.origin &&
		    (uint64_t)cell->address.offset - used.offset < insn->memory.size)
			return insn->memory.written && at + insn->size == end.value;
	}
	return false;
}
