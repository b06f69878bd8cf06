/* Where a variable's value is at a place: DWARF's expressions, as far as a probe can follow them.
 */
#include <dwarf.h>
#include <string.h>

#include "symbols/insn.h"
#include "symbols/variable.h"

#define REGISTER_SP 7
#define STACK_DEPTH 4

const char *register_name(int dwarf_register)
{
	static const char *const names[] = { "ax", "dx", "cx",	"bx",  "si",  "di",  "bp",  "sp",
					     "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15" };

	return (size_t)dwarf_register < ARRAY_SIZE(names) ? names[dwarf_register] : NULL;
}

struct evaluation {
	const struct place *place;
	Dwarf_Attribute *attribute;
	struct location stack[STACK_DEPTH];
	size_t depth;
	bool in_frame; /* it lies in the function's own stack frame */
};

static bool push(struct evaluation *state, struct location value)
{
	if (state->depth == STACK_DEPTH ||
	    (value.base == BASE_REGISTER && !register_name(value.dwarf_register)))
		return false;
	state->stack[state->depth++] = value;
	return true;
}

static bool push_register(struct evaluation *state, uint64_t number, uint64_t addend)
{
	return number < 64 && push(state, (struct location){ .dwarf_register = (int)number,
							     .addend = (int64_t)addend });
}

static bool push_constant(struct evaluation *state, uint64_t value)
{
	return push(state, (struct location){ .base = BASE_CONSTANT, .addend = (int64_t)value });
}

static bool push_static(struct evaluation *state, uint64_t address)
{
	struct location value = { .base = BASE_STATIC };

	return image_site_at(state->place->image, (struct link_address){ address }, &value.site) &&
	       push(state, value);
}

static bool push_frame_address(struct evaluation *state, uint64_t addend)
{
	int64_t offset = 8;
	int number = REGISTER_SP;

	if (!site_equal(state->place->site, state->place->symbol->site) ||
	    symbol_role(state->place->symbol->name) == ROLE_COLD) {
		if (!debuginfo_frame_address(image_debuginfo(state->place->image),
					     state->place->site, &number, &offset))
			return false;
	}
	state->in_frame |= (int64_t)addend < 0;
	return push_register(state, number, offset + addend);
}

/* The frame base belongs to the compiled function, also for a copy that is inlined into it. */
static bool push_frame_base(struct evaluation *state, uint64_t addend)
{
	_array_ struct die_list scopes = {};
	Dwarf_Attribute base;
	Dwarf_Op *ops;
	size_t count;

	debuginfo_scopes_at(image_debuginfo(state->place->image), state->place->site, &scopes);
	if (!scopes.count || !dwarf_attr(&scopes.items[0], DW_AT_frame_base, &base) ||
	    dwarf_getlocation_addr(&base, site_link(state->place->site).value, &ops, &count, 1) !=
		    1 ||
	    count != 1)
		return false;
	if (ops->atom == DW_OP_call_frame_cfa)
		return push_frame_address(state, addend);
	state->in_frame = true;
	if (ops->atom >= DW_OP_reg0 && ops->atom <= DW_OP_reg31)
		return push_register(state, ops->atom - DW_OP_reg0, addend);
	return ops->atom >= DW_OP_breg0 && ops->atom <= DW_OP_breg31 &&
	       push_register(state, ops->atom - DW_OP_breg0, ops->number + addend);
}

/* What a register held at the entry is known only there. */
static bool push_entry_value(struct evaluation *state, Dwarf_Op *op)
{
	Dwarf_Attribute inner;
	Dwarf_Op *ops;
	size_t count;

	return place_is_call_entry(state->place) &&
	       !dwarf_getlocation_attr(state->attribute, op, &inner) &&
	       !dwarf_getlocation(&inner, &ops, &count) && count == 1 && ops->atom >= DW_OP_reg0 &&
	       ops->atom <= DW_OP_reg31 && push_register(state, ops->atom - DW_OP_reg0, 0);
}

static bool add_constant(struct evaluation *state, bool subtract)
{
	struct location *top = &state->stack[state->depth - 1];

	if (state->depth < 2 || top->base != BASE_CONSTANT || top->load_count)
		return false;
	top[-1].addend = (int64_t)((uint64_t)top[-1].addend +
				   (subtract ? -(uint64_t)top->addend : (uint64_t)top->addend));
	state->depth--;
	return true;
}

static bool load_word(struct evaluation *state)
{
	struct location *top = &state->stack[state->depth - 1];

	if (top->load_count == LOCATION_MAX_LOADS)
		return false;
	top->loads[top->load_count++] = top->addend;
	top->addend = 0;
	return true;
}

static bool step(struct evaluation *state, Dwarf_Op *op)
{
	Dwarf_Attribute indexed;
	Dwarf_Addr address;

	if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
		return push_register(state, op->atom - DW_OP_breg0, op->number);
	if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
		return push_constant(state, op->atom - DW_OP_lit0);
	if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
		return push_constant(state, op->number);
	switch (op->atom) {
	case DW_OP_bregx:
		return push_register(state, op->number, op->number2);
	case DW_OP_fbreg:
		return push_frame_base(state, op->number);
	case DW_OP_call_frame_cfa:
		return push_frame_address(state, 0);
	case DW_OP_addr:
		return push_static(state, op->number);
	case DW_OP_addrx:
	case DW_OP_GNU_addr_index:
		return !dwarf_getlocation_attr(state->attribute, op, &indexed) &&
		       !dwarf_formaddr(&indexed, &address) && push_static(state, address);
	case DW_OP_entry_value:
	case DW_OP_GNU_entry_value:
		return push_entry_value(state, op);
	case DW_OP_plus_uconst:
		return push_constant(state, op->number) && add_constant(state, false);
	case DW_OP_plus:
	case DW_OP_minus:
		return state->depth && add_constant(state, op->atom == DW_OP_minus);
	case DW_OP_deref:
		return state->depth && load_word(state);
	default:
		return false;
	}
}

/* One piece's expression. False if it is empty, or does what a probe cannot. */
static bool evaluate(struct evaluation *state, Dwarf_Op *ops, size_t count,
		     struct location *location)
{
	bool is_register = count == 1 && ((ops->atom >= DW_OP_reg0 && ops->atom <= DW_OP_reg31) ||
					  ops->atom == DW_OP_regx);
	bool is_value = count && ops[count - 1].atom == DW_OP_stack_value;

	if (is_register &&
	    !push_register(
		    state,
		    ops->atom == DW_OP_regx ? ops->number : (uint64_t)(ops->atom - DW_OP_reg0), 0))
		return false;
	for (size_t i = 0; !is_register && i < count - is_value; i++)
		if (!step(state, &ops[i]))
			return false;
	if (state->depth != 1)
		return false;
	*location = state->stack[0];
	location->in_memory = !is_register && !is_value;
	return true;
}

static bool move_into(struct location *location, uint64_t offset, uint64_t size)
{
	if (location->in_memory) {
		location->addend = (int64_t)((uint64_t)location->addend + offset);
		return true;
	}
	location->shift = offset * 8;
	return offset + size <= 8;
}

static bool evaluate_piece(struct evaluation *state, Dwarf_Op *ops, size_t count, uint64_t offset,
			   uint64_t size, struct location *location)
{
	size_t start = 0;

	for (size_t i = 0; i < count; i++) {
		if (ops[i].atom != DW_OP_piece)
			continue;
		if (offset < ops[i].number)
			return offset + size <= ops[i].number &&
			       evaluate(state, ops + start, i - start, location) &&
			       move_into(location, offset, size);
		offset -= ops[i].number;
		start = i + 1;
	}
	return !start && evaluate(state, ops, count, location) && move_into(location, offset, size);
}

/*
 * How far the function has run without touching a register: past endbr64 and the call of
 * __fentry__, where gcc starts some parameters' ranges.
 */
static uint64_t untouched_length(const struct place *place)
{
	uint64_t length = insn_is_landing_pad(place->image, place->site) ? 4 : 0;
	_cleanup_(decoder_freep) struct decoder *decoder = NULL;
	struct insn insn;

	if (!error_ignore(decoder_new(place->image, &decoder)) &&
	    decoder_read(decoder, site_add(place->site, length), &insn) &&
	    (insn.detail->id == X86_INS_NOP ||
	     (insn.flow == FLOW_CALL && str_equal(insn.target_name, "__fentry__"))))
		length += insn.size;
	return length;
}

/*
 * Several states of the source can share an address, and all but the last have empty ranges. At an
 * entry the first is wanted: a later one may follow an assignment that took no instruction.
 */
static bool expression_at(const struct place *place, Dwarf_Attribute *attribute, Dwarf_Op **ops,
			  size_t *count)
{
	uint64_t pc = site_link(place->site).value, nearest = UINT64_MAX;
	Dwarf_Addr base, start, end;
	Dwarf_Op *each;
	size_t length;

	for (ptrdiff_t at = 0;
	     (at = dwarf_getlocations(attribute, at, &base, &start, &end, &each, &length)) > 0;) {
		bool covers = start <= pc && (pc < end || (place->entry && start == pc));

		if (covers || (start > pc && start < nearest)) {
			*ops = each;
			*count = length;
			nearest = start;
		}
		if (covers)
			return true;
	}
	return nearest - pc <= 9 && place_is_call_entry(place) &&
	       nearest - pc <= untouched_length(place);
}

static bool from_convention(const struct variable *variable, uint64_t offset, uint64_t size,
			    struct location *location)
{
	static const int passed_in[] = { 5, 4, 1, 2, 8, 9 }; /* di, si, dx, cx, r8, r9 */
	int64_t beyond = variable->word - (int64_t)ARRAY_SIZE(passed_in);

	if (variable->word < 0)
		return false;
	if (beyond < 0)
		*location = (struct location){ .dwarf_register = passed_in[variable->word] };
	else
		*location = (struct location){ .dwarf_register = REGISTER_SP,
					       .addend = 8 + beyond * 8,
					       .in_memory = true };
	return move_into(location, offset, size);
}

static bool from_constant(Dwarf_Die *die, struct type type, uint64_t offset, uint64_t size,
			  struct location *location)
{
	Dwarf_Attribute value;
	Dwarf_Word number;

	if (!dwarf_attr_integrate(die, DW_AT_const_value, &value) ||
	    dwarf_formudata(&value, &number) || type_kind(type_strip(type)) == TYPE_ARRAY)
		return false;
	*location = (struct location){ .base = BASE_CONSTANT, .addend = (int64_t)number };
	return move_into(location, offset, size);
}

/* An extern declaration has no address, but its symbol has. */
static bool from_symbol(const struct place *place, const struct variable *variable, uint64_t offset,
			struct location *location)
{
	const struct symbol *symbol = image_unique_symbol(place->image, variable->name);

	if (!symbol || symbol_is_code(symbol))
		return false;
	*location =
		(struct location){ .base = BASE_STATIC, .site = symbol->site, .in_memory = true };
	return move_into(location, offset, 1);
}

/* Whether the line table puts the place before the end of its function's prologue. */
static bool is_in_prologue(const struct place *place)
{
	_array_ struct die_list scopes = {};
	_free_ Dwarf_Addr *ends = NULL;
	uint64_t pc = site_link(place->site).value;

	if (site_equal(place->site, place->symbol->site))
		return symbol_role(place->symbol->name) != ROLE_COLD;
	debuginfo_scopes_at(image_debuginfo(place->image), place->site, &scopes);
	return scopes.count && dwarf_entry_breakpoints(&scopes.items[0], &ends) > 0 &&
	       pc > site_link(place->symbol->site).value && pc < ends[0];
}

struct error *variable_locate(const struct place *place, const struct variable *variable,
			      uint64_t offset, uint64_t size, struct location *location)
{
	Dwarf_Attribute attribute;
	struct evaluation state = { .place = place, .attribute = &attribute };
	Dwarf_Die die = variable->die;
	const char *why = "is optimised out here";
	Dwarf_Op *ops = NULL;
	size_t count = 0;

	if (!die.addr) {
		if (from_convention(variable, offset, size, location))
			return NULL;
		why = "is passed in a way that BTF does not tell";
	} else if (!dwarf_attr_integrate(&die, DW_AT_location, &attribute)) {
		bool external = dwarf_hasattr_integrate(&die, DW_AT_external);

		if (from_constant(&die, variable->type, offset, size, location) ||
		    (external && from_symbol(place, variable, offset, location)))
			return NULL;
		why = external ? "is defined in another file" : why;
	} else if (expression_at(place, &attribute, &ops, &count) &&
		   evaluate_piece(&state, ops, count, offset, size, location)) {
		/* A slot in the frame is said to be good throughout, but the prologue has to fill
		 * it. */
		if (!state.in_frame || !is_in_prologue(place) ||
		    from_convention(variable, offset, size, location))
			return NULL;
		why = "has no value yet, in the function's prologue";
	} else if (from_convention(variable, offset, size, location)) {
		return NULL;
	}
	return error_hint(error_failed("%s %s", variable->name, why),
			  "`lprobe vars` shows what can be read at a place");
}
