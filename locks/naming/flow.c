#include "locks/naming/flow.h"

#include <string.h>
#include <sys/param.h>

#define WORD 8
#define LOCATION_COUNT (GENERAL_REGISTERS + SLOT_COUNT)
/* Loops that are entered in the middle may never settle, unless a choice stays a choice. */
#define OPTIMISTIC_PASSES 8
#define MAX_PASSES 40
/* Tells the choice made by a conditional move from those at the start of its block. */
#define SELECTED LOCATION_COUNT

static struct value constant(int64_t number)
{
	return (struct value){ .offset = number };
}

static bool values_equal(struct value a, struct value b)
{
	return a.root == b.root && a.scale == b.scale && a.offset == b.offset;
}

static struct value intern(struct flow *flow, struct root root)
{
	struct {
		uint64_t kind_and_location, at;
		struct value left, right;
		const void *global;
	} key = { (uint64_t)root.kind << 32 | (uint32_t)root.location, root.at, root.left,
		  root.right,
		  root.global.symbol ? (const void *)root.global.symbol : root.global.name };
	void **slot = map_slot(&flow->root_index, &key, sizeof(key));

	if (!*slot) {
		array_push(&flow->roots, root);
		*slot = (void *)flow->roots.count;
	}
	return (struct value){ (uintptr_t)*slot - 1, 1, 0 };
}

static struct value made_by(struct flow *flow, enum root_kind kind, const struct op *op,
			    int location)
{
	return intern(flow,
		      (struct root){ kind, .at = op - flow->code.ops.items, .location = location });
}

static struct value add_constant(struct value value, int64_t number)
{
	value.offset = (int64_t)((uint64_t)value.offset + number);
	return value;
}

static struct value multiply(struct flow *flow, struct value value, int64_t factor)
{
	struct value product = { value.root, 0, (int64_t)((uint64_t)value.offset * factor) };

	if (__builtin_mul_overflow(value.scale, factor, &product.scale))
		return intern(flow, (struct root){ ROOT_UNKNOWN, .left = value,
						   .right = constant(factor) });
	return product.scale ? product : constant(product.offset);
}

static struct value operand_global(struct flow *flow, const struct operand *operand)
{
	if (!operand->global.name)
		return constant(operand->displacement);
	return add_constant(intern(flow, (struct root){ ROOT_GLOBAL, .global = operand->global }),
			    operand->displacement);
}

static bool is_percpu_offset(const struct flow *flow, struct value value)
{
	const struct root *root = &flow->roots.items[value.root];

	if (root->kind != ROOT_LOAD || value.scale != 1)
		return false;
	root = &flow->roots.items[root->left.root];
	if (root->kind == ROOT_SUM)
		root = &flow->roots
				.items[root->left.scale == 1 ? root->left.root : root->right.root];
	return str_equal(root->global.name, "__per_cpu_offset") ||
	       str_equal(root->global.name, "this_cpu_off");
}

/* Every CPU's instance of a variable has the same type and name, so the offset is dropped. */
static struct value add_percpu_offset(struct flow *flow, struct value value, struct value percpu)
{
	struct operand operand = { .displacement = add_constant(value, percpu.offset).offset };

	if (value.root)
		return add_constant(value, percpu.offset);
	operand_refer_to_percpu(flow->code.image, &operand);
	if (operand.global.name)
		return operand_global(flow, &operand);
	return add_constant(percpu, value.offset);
}

static struct value add(struct flow *flow, struct value a, struct value b)
{
	int64_t offset = add_constant(a, b.offset).offset;
	int32_t scale;

	if (is_percpu_offset(flow, a) && (b.root || b.offset))
		return add_percpu_offset(flow, b, a);
	if (is_percpu_offset(flow, b) && (a.root || a.offset))
		return add_percpu_offset(flow, a, b);
	if (!a.root || !b.root)
		return a.root ? add_constant(a, b.offset) : add_constant(b, a.offset);
	if (a.root == b.root && !__builtin_add_overflow(a.scale, b.scale, &scale))
		return scale ? (struct value){ a.root, scale, offset } : constant(offset);
	a.offset = b.offset = 0;
	return add_constant(intern(flow, (struct root){ ROOT_SUM, .left = a.root < b.root ? a : b,
							.right = a.root < b.root ? b : a }),
			    offset);
}

/* An address that was built from a page or from a neighbour's, by the variable that it is in. */
static struct value in_own_variable(struct flow *flow, struct value value)
{
	const struct root *root = &flow->roots.items[value.root];
	struct operand operand = { .displacement = value.offset };
	struct value index = constant(0);

	if (value.root && !value_is_pointer(value))
		return value;
	if (root->kind == ROOT_SUM &&
	    value_is_pointer(root->left) != value_is_pointer(root->right)) {
		index = value_is_pointer(root->left) ? root->right : root->left;
		root = &flow->roots.items[(value_is_pointer(root->left) ? root->left : root->right)
						  .root];
	}
	if (value.root && root->kind != ROOT_GLOBAL)
		return value;
	operand.global = root->global;
	operand_refer_anew(flow->code.image, &operand);
	return add(flow, operand_global(flow, &operand), index);
}

static struct value evaluate(struct flow *flow, const struct machine_state *state,
			     const struct operand *operand)
{
	struct value value = operand->base == NO_REGISTER ? constant(0) : state->at[operand->base];

	if (operand->index != NO_REGISTER)
		value = add(flow, value, multiply(flow, state->at[operand->index], operand->scale));
	value = add(flow, value, operand_global(flow, operand));
	return flow->arch->code->builds_addresses ? in_own_variable(flow, value) : value;
}

/* Only a product with a constant can be followed. */
static struct value multiply_and_add(struct flow *flow, const struct machine_state *state,
				     const struct op *op)
{
	struct value left = state->at[op->operand.index], right = state->at[op->second];
	struct value product = made_by(flow, ROOT_UNKNOWN, op, op->reg);

	if (!left.root || !right.root)
		product = left.root ? multiply(flow, left, right.offset)
				    : multiply(flow, right, left.offset);
	product = multiply(flow, product, op->operand.scale);
	return op->operand.base == NO_REGISTER ? product
					       : add(flow, state->at[op->operand.base], product);
}

/* As if it were read from the kernel's table of them. */
static struct value cpu_offset(struct flow *flow)
{
	static const struct operand table = { .global.name = "__per_cpu_offset" };

	return intern(flow, (struct root){ ROOT_LOAD, .left = operand_global(flow, &table) });
}

static bool is_on_stack(struct value address)
{
	return address.root == ROOT_STACK && address.scale == 1;
}

/* Slots are handed out by the first pass, to the stores that it meets first. */
static struct value *slot_at(struct flow *flow, struct machine_state *state, struct value address,
			     bool create)
{
	size_t slot = 0;

	if (!is_on_stack(address))
		return NULL;
	while (slot < flow->slot_count && flow->slots[slot] != address.offset)
		slot++;
	if (slot == flow->slot_count) {
		if (!create || slot == SLOT_COUNT)
			return NULL;
		flow->slots[flow->slot_count++] = address.offset;
	}
	return &state->at[GENERAL_REGISTERS + slot];
}

/* An empty slot holds whatever is in memory there. */
static const struct value empty = { .scale = -1 };

static void forget_slots(struct flow *flow, struct machine_state *state, int64_t from, int64_t to)
{
	for (size_t slot = 0; slot < flow->slot_count; slot++)
		if (flow->slots[slot] > from - WORD && flow->slots[slot] < to)
			state->at[GENERAL_REGISTERS + slot] = empty;
}

/*
 * Loads from one address are one root: the value may change between them, but not its type. That
 * does not hold for the stack, where a slot serves one variable after another.
 */
static struct value load(struct flow *flow, struct machine_state *state, const struct op *op,
			 struct value address)
{
	struct value *slot = slot_at(flow, state, address, false), value;
	struct root root = { ROOT_LOAD, .left = address };

	if (slot && !values_equal(*slot, empty))
		return *slot;
	if (is_on_stack(address) || address.root == state->at[flow->arch->stack_pointer].root)
		root.at = op - flow->code.ops.items;
	value = intern(flow, root);
	if (slot)
		*slot = value;
	return value;
}

static void store(struct flow *flow, struct machine_state *state, const struct op *op, int reg,
		  struct value address)
{
	struct value *slot;

	if (!is_on_stack(address) || address.offset != (int32_t)address.offset)
		return;
	forget_slots(flow, state, address.offset, address.offset + op->size);
	if (reg == NO_REGISTER || op->size != WORD)
		return;
	slot = slot_at(flow, state, address, true);
	if (slot)
		*slot = state->at[reg];
}

static void select_value(struct flow *flow, struct machine_state *state, const struct op *op,
			 struct value other)
{
	struct value own = state->at[op->second == NO_REGISTER ? op->reg : op->second], choice;

	/* `link ? container_of(link) : NULL` is compiled as a choice between the two. */
	if (own.root == other.root && value_is_pointer(own) && value_is_pointer(other) &&
	    (!own.offset || !other.offset) && own.offset + other.offset < 0) {
		state->at[op->reg] = own.offset ? own : other;
		return;
	}
	choice = made_by(flow, ROOT_CHOICE, op, SELECTED);
	if (flow->recording) {
		array_push(&flow->roots.items[choice.root].choices, own);
		array_push(&flow->roots.items[choice.root].choices, other);
	}
	state->at[op->reg] = choice;
}

/*
 * Only the results are replaced. Code that reads another register after a call knows that the
 * callee keeps it, as with gcc's -fipa-ra and the kernel's thunks.
 */
static void call(struct flow *flow, struct machine_state *state, const struct op *op)
{
	if (flow->recording) {
		struct call *made = array_push(&flow->calls, (struct call){ .op = op });

		for (size_t i = 0; i < ARGUMENT_COUNT; i++)
			made->arguments[i] = state->at[flow->arch->arguments[i]];
	}
	if (op->kind == OP_TAIL_CALL)
		return;
	for (int word = 0; word < (int)ARRAY_SIZE(flow->arch->results); word++)
		state->at[flow->arch->results[word]] = made_by(flow, ROOT_RESULT, op, word);
	forget_slots(flow, state, state->lowest_escape, INT64_MAX);
}

static bool sets_frame_pointer(const struct flow *flow, const struct op *op)
{
	int frame = flow->arch->frame_pointer, stack = flow->arch->stack_pointer;

	if (op->reg != frame || op->operand.base != stack)
		return false;
	if (arch_has_link_register(flow->arch) || op->operand.displacement)
		return arch_has_link_register(flow->arch);
	while (op-- > flow->code.ops.items && op->flow == FLOW_NEXT)
		if (op->kind == OP_PUSH || op->reg == stack)
			return op->reg == frame;
	return false;
}

static void set_register(struct flow *flow, struct machine_state *state, const struct op *op,
			 struct value value)
{
	if (is_on_stack(value) && op->reg != flow->arch->stack_pointer &&
	    value.offset < state->lowest_escape && value.offset > INT32_MIN &&
	    !sets_frame_pointer(flow, op))
		state->lowest_escape = value.offset;
	state->at[op->reg] = value;
}

static void clobber(struct flow *flow, struct machine_state *state, const struct op *op)
{
	for (int reg = 0; (uint64_t)op->clobbers >> reg; reg++)
		if (op->clobbers >> reg & 1)
			state->at[reg] = made_by(flow, ROOT_UNKNOWN, op, reg);
}

/* Moves one register to or from memory, if the op is of that kind, and notes the access. */
static void transfer(struct flow *flow, struct machine_state *state, const struct op *op, int reg,
		     struct value address)
{
	struct value moved = constant(0);

	if (op->kind == OP_LOAD && reg != NO_REGISTER)
		state->at[reg] = moved = load(flow, state, op, address);
	if (op->kind == OP_STORE) {
		if (reg != NO_REGISTER && op->size == WORD)
			moved = state->at[reg];
		store(flow, state, op, reg, address);
	}
	if (flow->recording)
		array_push(&flow->accesses, (struct access){ op, address, moved });
}

static void execute(struct flow *flow, struct machine_state *state, const struct op *op)
{
	struct value operand = constant(0), base = op->step ? state->at[op->operand.base] : operand;
	struct value *stack = &state->at[flow->arch->stack_pointer];

	if (op->size || op->kind == OP_SET || op->kind == OP_SELECT)
		operand = evaluate(flow, state, &op->operand);
	if (op->size)
		transfer(flow, state, op, op->reg, operand);
	if (op->is_pair)
		transfer(flow, state, op, op->second, add_constant(operand, op->size));
	switch (op->kind) {
	case OP_SET:
		set_register(flow, state, op, operand);
		break;
	case OP_MASK:
		state->at[op->reg] =
			multiply(flow, made_by(flow, ROOT_UNKNOWN, op, op->reg), op->operand.scale);
		break;
	case OP_MULTIPLY:
		state->at[op->reg] = multiply_and_add(flow, state, op);
		break;
	case OP_CURRENT:
		state->at[op->reg] = intern(flow, (struct root){ .kind = ROOT_CURRENT });
		break;
	case OP_CPU_OFFSET:
		state->at[op->reg] = cpu_offset(flow);
		break;
	case OP_ADD_LOAD:
		state->at[op->reg] = add(flow, state->at[op->reg], load(flow, state, op, operand));
		break;
	case OP_SELECT:
		select_value(flow, state, op, op->size ? load(flow, state, op, operand) : operand);
		break;
	case OP_PUSH:
		*stack = add_constant(*stack, -WORD);
		break;
	case OP_POP:
		*stack = add_constant(*stack, WORD);
		if (op->reg != NO_REGISTER)
			state->at[op->reg] = made_by(flow, ROOT_UNKNOWN, op, op->reg);
		break;
	case OP_CALL:
	case OP_TAIL_CALL:
		call(flow, state, op);
		break;
	case OP_RETURN:
		if (flow->recording)
			array_push(&flow->returned, state->at[flow->arch->results[0]]);
		break;
	case OP_STORE:
	case OP_OTHER:
		clobber(flow, state, op);
		break;
	case OP_LOAD:
	case OP_NONE:
		break;
	}
	if (op->step)
		state->at[op->operand.base] = add_constant(base, op->step);
}

static void start_state(struct flow *flow, const struct basic_block *block,
			struct machine_state *state)
{
	const struct op *first = &flow->code.ops.items[block->first];

	for (int at = 0; at < LOCATION_COUNT; at++)
		state->at[at] = at < GENERAL_REGISTERS
					? made_by(flow, ROOT_UNKNOWN, first, SELECTED + at)
					: empty;
	state->lowest_escape = INT64_MAX;
	if (block != flow->code.entry)
		return;
	state->at[flow->arch->stack_pointer] = stack_value(0);
	for (int i = 0; i < ARGUMENT_COUNT; i++)
		state->at[flow->arch->arguments[i]] = made_by(flow, ROOT_PARAMETER, first, i);
}

struct pass {
	struct machine_state *exits;
	bool *visited;
	bool keep_choices;
};

struct state_list {
	ARRAY_OF(const struct machine_state *);
};

static bool is_own_choice(const struct flow *flow, const struct basic_block *block, int at,
			  struct value value)
{
	const struct root *root = &flow->roots.items[value.root];

	return root->kind == ROOT_CHOICE && root->at == block->first && root->location == at &&
	       value.scale == 1 && !value.offset;
}

static struct value join(struct flow *flow, const struct basic_block *block, int at,
			 const struct state_list *sources, bool keep)
{
	const struct value *common = NULL;
	struct value choice;
	bool differ = keep;

	array_for_each(source, sources) {
		const struct value *value = &(*source)->at[at];

		if (values_equal(*value, empty))
			return empty;
		if (is_own_choice(flow, block, at, *value))
			continue;
		differ |= common && !values_equal(*common, *value);
		common = value;
	}
	if (common && !differ)
		return *common;
	choice = made_by(flow, ROOT_CHOICE, &flow->code.ops.items[block->first], at);
	if (flow->recording)
		array_for_each(source, sources)
			array_push(&flow->roots.items[choice.root].choices, (*source)->at[at]);
	return choice;
}

/* Returns whether the state at the block's start changed. */
static bool visit(struct flow *flow, struct pass *pass, uint32_t index)
{
	const struct basic_block *block = &flow->code.blocks.items[index];
	struct machine_state *entry = &flow->entries[index], start, state;
	_array_ struct state_list sources = {};
	bool changed;

	array_for_each(source, &block->predecessors)
		if (pass->visited[*source] &&
		    flow->code.blocks.items[*source].detached == block->detached)
			array_push(&sources, &pass->exits[*source]);
	if (block == flow->code.entry || !sources.count) {
		start_state(flow, block, &start);
		array_push(&sources, &start);
	}
	state = *sources.items[0];
	array_for_each(source, &sources)
		state.lowest_escape = MIN(state.lowest_escape, (*source)->lowest_escape);
	for (int at = 0; sources.count > 1 && at < LOCATION_COUNT; at++)
		state.at[at] =
			join(flow, block, at, &sources,
			     pass->keep_choices && is_own_choice(flow, block, at, entry->at[at]));

	changed = !pass->visited[index] || memcmp(entry, &state, sizeof(state)) != 0;
	*entry = state;
	pass->visited[index] = true;
	for (uint32_t i = block->first; i < block->end; i++)
		execute(flow, &state, &flow->code.ops.items[i]);
	pass->exits[index] = state;
	return changed;
}

static bool run_pass(struct flow *flow, struct pass *pass)
{
	bool changed = false;

	array_for_each(index, &flow->code.order)
		changed |= visit(flow, pass, *index);
	return changed;
}

static bool settle(struct flow *flow)
{
	_free_ struct machine_state *exits = xcalloc(flow->code.blocks.count, sizeof(*exits));
	_free_ bool *visited = xcalloc(flow->code.blocks.count, sizeof(*visited));
	struct pass pass = { exits, visited, false };

	for (int count = 1; run_pass(flow, &pass); count++) {
		if (count == MAX_PASSES)
			return false;
		pass.keep_choices = count >= OPTIMISTIC_PASSES;
	}
	flow->recording = true;
	run_pass(flow, &pass);
	flow->recording = false;
	return true;
}

struct flow *flow_new(struct image *image, const struct symbol *function)
{
	struct flow *flow = xcalloc(1, sizeof(*flow));

	flow->arch = image_arch(image);
	intern(flow, (struct root){ .kind = ROOT_ZERO });
	intern(flow, (struct root){ .kind = ROOT_STACK });
	if (code_read(image, function, &flow->code)) {
		flow->entries = xcalloc(flow->code.blocks.count, sizeof(*flow->entries));
		if (settle(flow))
			return flow;
	}
	flow_free(flow);
	return NULL;
}

void flow_free(struct flow *flow)
{
	array_for_each(root, &flow->roots)
		array_free(&root->choices);
	array_free(&flow->roots);
	array_free(&flow->calls);
	array_free(&flow->accesses);
	array_free(&flow->returned);
	map_free(&flow->root_index);
	free(flow->entries);
	code_free(&flow->code);
	free(flow);
}

void flow_state_before(struct flow *flow, const struct op *op, struct machine_state *state)
{
	const struct basic_block *block = code_block_of(&flow->code, op);

	*state = flow->entries[block - flow->code.blocks.items];
	for (const struct op *next = &flow->code.ops.items[block->first]; next < op; next++)
		execute(flow, state, next);
}

const struct call *flow_call_at(const struct flow *flow, struct site site)
{
	const struct op *op = code_op_at(&flow->code, site);

	return array_find(made, &flow->calls, made->op == op);
}
