#include "locks/naming/bindings.h"

#include <dwarf.h>

#include "locks/naming/members.h"
#include "symbols/dwarf/debuginfo.h"

struct binder {
	struct flow *flow;
	struct binding_list *bindings;
	struct type_list *unplaced;
	int frame_base; /* NO_REGISTER: the canonical frame address */
	bool has_frame_base;
};

/* A register or the frame base, plus an offset. */
struct spot {
	int reg;
	int64_t offset;
	bool in_memory; /* the variable is at that address, not equal to it */
};

static bool parse_spot(const struct binder *binder, const Dwarf_Op *ops, size_t count,
		       struct spot *spot)
{

	if (!count)
		return false;
	if (ops->atom >= DW_OP_reg0 &&
	    ops->atom < DW_OP_reg0 + binder->flow->arch->register_count) {
		*spot = (struct spot){ .reg = ops->atom - DW_OP_reg0 };
		return count == 1;
	}
	if (ops->atom >= DW_OP_breg0 &&
	    ops->atom < DW_OP_breg0 + binder->flow->arch->register_count)
		*spot = (struct spot){ ops->atom - DW_OP_breg0, (int64_t)ops->number, true };
	else if (ops->atom == DW_OP_fbreg && binder->has_frame_base)
		*spot = (struct spot){ binder->frame_base, (int64_t)ops->number, true };
	else
		return false;
	spot->in_memory = count == 1;
	return (count == 1 || (count == 2 && ops[1].atom == DW_OP_stack_value)) &&
	       spot->offset == (int32_t)spot->offset;
}

static void add_binding(struct binder *binder, struct value value, struct type type)
{
	const struct binding *last = binder->bindings->items + binder->bindings->count;

	if (!value_is_pointer(value))
		return;
	if (binder->bindings->count && last[-1].value.root == value.root &&
	    last[-1].value.offset == value.offset && last[-1].type.die.addr == type.die.addr)
		return;
	array_push(binder->bindings, (struct binding){ value, type });
}

static struct value value_before(struct binder *binder, const struct op *op, struct spot spot)
{
	struct value value = stack_value(binder->flow->arch->frame_at_entry);
	struct machine_state state;

	if (spot.reg != NO_REGISTER) {
		flow_state_before(binder->flow, op, &state);
		value = state.at[spot.reg];
	}
	value.offset = (int64_t)((uint64_t)value.offset + spot.offset);
	return value;
}

/* Binds a pointer that is in a register, or a struct that is in memory. */
static void bind_before(struct binder *binder, const struct op *op, struct spot spot,
			struct type type)
{
	bool is_pointer = type_kind(type) == TYPE_POINTER;

	if (is_pointer != spot.in_memory)
		add_binding(binder, value_before(binder, op, spot),
			    is_pointer ? type_target(type) : type);
}

/* Binds what is read from a pointer variable in memory, between two link addresses. */
static void bind_loads(struct binder *binder, Dwarf_Addr start, Dwarf_Addr end, struct spot spot,
		       struct type type)
{
	array_for_each(access, &binder->flow->accesses) {
		uint64_t at = site_link(access->op->site).value;
		struct value address;

		if (access->op->kind != OP_LOAD || at < start || at >= end)
			continue;
		address = value_before(binder, access->op, spot);
		if (address.root == access->address.root &&
		    address.offset == access->address.offset)
			add_binding(binder, access->moved, type_target(type));
	}
}

/*
 * Where paths join, the same register holds a new value, so each block in the range counts. An
 * empty range there speaks of only one path.
 */
static void bind_range(struct binder *binder, Dwarf_Addr start, Dwarf_Addr end, struct spot spot,
		       struct type type)
{
	const struct code *code = &binder->flow->code;
	const struct basic_block *block;
	const struct op *op;
	struct site site;

	if (!image_site_at(code->image, (struct link_address){ start }, &site))
		return;
	op = code_op_at(code, site);
	if (!op || !site_equal(op->site, site))
		return;
	block = code_block_of(code, op);
	if (start < end || op != &code->ops.items[block->first] || block == code->entry)
		bind_before(binder, op, spot, type);
	while (++block < code->blocks.items + code->blocks.count) {
		uint64_t at = site_link(code->ops.items[block->first].site).value;

		if (at < start || at >= end)
			break;
		if (block->predecessors.count != 1)
			bind_before(binder, &code->ops.items[block->first], spot, type);
	}
}

/*
 * One location for a whole scope does not say from when it is filled: at first, something else is
 * there. By the scope's last call it has been.
 */
static void bind_scope(struct binder *binder, Dwarf_Die *scope, bool is_parameter, struct spot spot,
		       struct type type)
{
	const struct op *last = NULL;
	Dwarf_Addr base, start, end;

	if (spot.in_memory && type_kind(type) == TYPE_POINTER) {
		for (ptrdiff_t next = 0;
		     (next = dwarf_ranges(scope, next, &base, &start, &end)) > 0;)
			bind_loads(binder, start, end, spot, type);
		return;
	}
	array_for_each(call, &binder->flow->calls)
		if (call->op->kind == OP_CALL && call->op->flow == FLOW_CALL &&
		    (!last || call->op > last) &&
		    dwarf_haspc(scope, site_link(call->op->site).value) > 0)
			last = call->op;
	if (!last && !spot.in_memory && dwarf_tag(scope) == DW_TAG_subprogram && is_parameter)
		last = &binder->flow->code.ops.items[binder->flow->code.entry->first];
	if (last)
		bind_before(binder, last, spot, type);
}

static bool is_worth_binding(struct type type)
{
	if (type_kind(type) == TYPE_POINTER)
		type = type_strip(type_target(type));
	return type_is_aggregate(type) || type_kind(type) == TYPE_POINTER ||
	       type_kind(type) == TYPE_ARRAY;
}

static void note_unplaced(struct binder *binder, Dwarf_Die *variable)
{
	struct type type = type_strip(type_of_die(variable));

	if (type_kind(type) != TYPE_POINTER)
		return;
	type = type_strip(type_target(type));
	if (array_any(known, binder->unplaced, known->die.addr == type.die.addr))
		return;
	if (type_is_aggregate(type) && !wait_mask_of_type(type))
		array_push(binder->unplaced, type);
}

static void bind_variable(struct binder *binder, Dwarf_Die *scope, Dwarf_Die *variable)
{
	Dwarf_Addr base, start, end;
	Dwarf_Attribute location;
	ptrdiff_t next = 0;
	struct type type;
	struct spot spot;
	Dwarf_Op *ops;
	size_t count;

	if (!dwarf_attr(variable, DW_AT_location, &location)) {
		note_unplaced(binder, variable);
		return;
	}
	type = type_strip(type_of_die(variable));
	if (!is_worth_binding(type))
		return;
	while ((next = dwarf_getlocations(&location, next, &base, &start, &end, &ops, &count)) >
	       0) {
		if (!parse_spot(binder, ops, count, &spot))
			continue;
		if (end == (Dwarf_Addr)-1)
			bind_scope(binder, scope, dwarf_tag(variable) == DW_TAG_formal_parameter,
				   spot, type);
		else if (spot.in_memory && type_kind(type) == TYPE_POINTER)
			bind_loads(binder, start, end, spot, type);
		else
			bind_range(binder, start, end, spot, type);
	}
}

static void bind_children(struct binder *binder, Dwarf_Die *scope, int depth)
{
	die_for_each_child(child, scope) {
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
			bind_variable(binder, scope, &child);
		else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
			 depth < DIE_DEPTH_LIMIT)
			bind_children(binder, &child, depth + 1);
	}
}

static void find_frame_base(struct binder *binder, Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *ops;
	size_t count;

	if (!dwarf_attr(function, DW_AT_frame_base, &attribute) ||
	    dwarf_getlocation(&attribute, &ops, &count) || count != 1)
		return;
	if (ops->atom == DW_OP_call_frame_cfa)
		binder->frame_base = NO_REGISTER;
	else if (ops->atom >= DW_OP_reg0 &&
		 ops->atom < DW_OP_reg0 + binder->flow->arch->register_count)
		binder->frame_base = ops->atom - DW_OP_reg0;
	else
		return;
	binder->has_frame_base = true;
}

void bindings_find(struct flow *flow, struct binding_list *bindings, struct type_list *unplaced)
{
	struct binder binder = { .flow = flow, .bindings = bindings, .unplaced = unplaced };
	Dwarf_Die function;

	if (!image_function_die(flow->code.image, flow->code.function->site, &function))
		return;
	find_frame_base(&binder, &function);
	bind_children(&binder, &function, 0);
}
