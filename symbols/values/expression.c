#include "symbols/values/expression.h"

#include <dwarf.h>
#include <sys/param.h>

#include "symbols/values/abi.h"

#define STACK_DEPTH 8
#define WORD_BITS 64U

/*
 * An entry of DWARF's stack: @width bits of a word, from bit @shift on, extended and then moved
 * @left bits up. A constant is always folded into its word.
 */
struct term {
	struct location word;
	uint32_t shift, width, left;
	bool is_signed;
	bool unsigned_type; /* after DW_OP_convert; the generic type is divided and compared as
			       signed */
	uint32_t type_bits;
};

struct evaluation {
	const struct place *place;
	Dwarf_Attribute *attribute;
	struct term stack[STACK_DEPTH];
	size_t depth;
	const char *why; /* if it is more than that the value must be computed */
};

static bool fail(struct evaluation *state, const char *why)
{
	state->why = why;
	return false;
}

static struct term *top(struct evaluation *state)
{
	return &state->stack[state->depth - 1];
}

static bool is_constant(const struct term *term)
{
	return term->word.base == BASE_CONSTANT && !term->word.load_count;
}

static bool is_whole_word(const struct term *term)
{
	return term->width == WORD_BITS && !term->left;
}

static uint64_t extend(uint64_t value, uint32_t bits, bool is_signed)
{
	if (!bits || bits >= WORD_BITS)
		return bits ? value : 0;
	value <<= WORD_BITS - bits;
	return is_signed ? (uint64_t)((int64_t)value >> (WORD_BITS - bits))
			 : value >> (WORD_BITS - bits);
}

static struct term term_of(struct location word)
{
	return (struct term){ .word = word, .width = WORD_BITS, .type_bits = WORD_BITS };
}

static bool push_term(struct evaluation *state, struct term term)
{
	if (state->depth == STACK_DEPTH)
		return false;
	state->stack[state->depth++] = term;
	return true;
}

static bool push(struct evaluation *state, struct location word)
{
	return push_term(state, term_of(word));
}

static bool push_register(struct evaluation *state, uint64_t number, uint64_t addend)
{
	return number < INT16_MAX && push(state, (struct location){ .dwarf_register = (int)number,
								    .addend = (int64_t)addend });
}

static struct location constant(uint64_t value)
{
	return (struct location){ .base = BASE_CONSTANT, .addend = (int64_t)value };
}

static bool push_static(struct evaluation *state, uint64_t address)
{
	struct location value = { .base = BASE_STATIC };
	struct link_address link = { address };
	struct image *image = state->place->image;

	/* The kernel's per-CPU data may start at 0. */
	if (!image_site_at(image, link, &value.site) ||
	    (!address && image_kind(image) == IMAGE_PROGRAM))
		return fail(state, WHY_DISCARDED);
	return push(state, value);
}

static bool push_indexed(struct evaluation *state, Dwarf_Op *op)
{
	Dwarf_Attribute indexed;
	Dwarf_Addr address;

	return !dwarf_getlocation_attr(state->attribute, op, &indexed) &&
	       !dwarf_formaddr(&indexed, &address) && push_static(state, address);
}

static bool names_register(const Dwarf_Op *op, uint64_t *number)
{
	*number = op->atom == DW_OP_regx ? op->number : (uint64_t)op->atom - DW_OP_reg0;
	return op->atom == DW_OP_regx || (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31);
}

/* The frame base belongs to the compiled function, also for a copy that is inlined into it. */
static bool push_frame_base(struct evaluation *state, uint64_t addend)
{
	const struct place *place = state->place;
	Dwarf_Die function = place->scope;
	Dwarf_Attribute base;
	uint64_t number;
	Dwarf_Op *ops;
	size_t count;

	if (!function.addr || dwarf_tag(&function) != DW_TAG_subprogram)
		image_function_die(place->image, place->site, &function);
	if (!function.addr || !dwarf_attr(&function, DW_AT_frame_base, &base) ||
	    dwarf_getlocation_addr(&base, site_link(place->site).value, &ops, &count, 1) != 1 ||
	    !count)
		return fail(state, "is in a stack frame that the debug data does not describe");
	/* clang names the bottom of a frame that has no pointer. */
	if (count == 3 && ops[1].atom == DW_OP_consts && ops[2].atom == DW_OP_plus)
		addend += ops[1].number;
	else if (count != 1)
		return false;
	if (ops->atom == DW_OP_call_frame_cfa)
		return push(state,
			    (struct location){ .base = BASE_FRAME, .addend = (int64_t)addend });
	if (names_register(ops, &number))
		return push_register(state, number, addend);
	return ops->atom >= DW_OP_breg0 && ops->atom <= DW_OP_breg31 &&
	       push_register(state, ops->atom - DW_OP_breg0, ops->number + addend);
}

/* Keeps the low @bits of a term, and extends them. */
static bool filter(struct term *term, uint32_t bits, bool is_signed)
{
	if (is_constant(term)) {
		term->word.addend = (int64_t)extend(term->word.addend, bits, is_signed);
		return true;
	}
	if (bits >= WORD_BITS)
		return true;
	if (bits <= term->left)
		return false;
	if (term->width + term->left < bits)
		return is_signed || !term->is_signed;
	term->width = bits - term->left;
	term->is_signed = is_signed;
	return true;
}

/* Gives the top of the stack the base type that @op names. A float's bits can only be passed on. */
static bool apply_type(struct evaluation *state, Dwarf_Op *op, bool converts)
{
	struct term *term = top(state);
	uint64_t encoding, bits;
	Dwarf_Die type;

	if (converts && !term->type_bits)
		return false;
	if (converts && !op->number) {
		term->type_bits = WORD_BITS;
		term->unsigned_type = false;
		return true;
	}
	if (dwarf_getlocation_die(state->attribute, op, &type))
		return false;
	encoding = die_number(&type, DW_AT_encoding, 0);
	bits = die_number(&type, DW_AT_bit_size, die_number(&type, DW_AT_byte_size, 0) * 8);
	term->unsigned_type = encoding != DW_ATE_signed && encoding != DW_ATE_signed_char;
	term->type_bits = encoding == DW_ATE_float ? 0 : bits;
	return bits && bits <= WORD_BITS && (term->type_bits || !converts) &&
	       filter(term, bits, !term->unsigned_type);
}

static uint64_t bits_of_block(const Dwarf_Block *block, struct bits part)
{
	uint64_t value = 0;

	for (uint64_t i = 0; i < part.size; i++) {
		uint64_t bit = part.offset + i;

		if (bit / 8 < block->length)
			value |= (uint64_t)(block->data[bit / 8] >> bit % 8 & 1) << i;
	}
	return value;
}

static bool push_typed_constant(struct evaluation *state, Dwarf_Op *op)
{
	Dwarf_Attribute value;
	Dwarf_Block block;

	return !dwarf_getlocation_attr(state->attribute, op, &value) &&
	       !dwarf_formblock(&value, &block) &&
	       push(state, constant(bits_of_block(&block, (struct bits){ 0, WORD_BITS }))) &&
	       apply_type(state, op, false);
}

static bool push_entry_value(struct evaluation *state, Dwarf_Op *op)
{
	Dwarf_Attribute inner;
	uint64_t number;
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_getlocation_attr(state->attribute, op, &inner) ||
	    dwarf_getlocation(&inner, &ops, &count) || count != 1 ||
	    !names_register(ops, &number) || !push_register(state, number, 0))
		return fail(state, WHY_OPTIMISED_OUT);
	top(state)->word.base = BASE_ENTRY_VALUE;
	return true;
}

static bool load(struct evaluation *state, uint64_t bytes)
{
	struct location *word = &top(state)->word;

	if (!is_whole_word(top(state)) || word->load_count == LOCATION_MAX_LOADS || !bytes ||
	    bytes > sizeof(uint64_t))
		return false;
	word->loads[word->load_count++] = word->addend;
	word->addend = 0;
	*top(state) = term_of(*word);
	return filter(top(state), bytes * 8, false);
}

static bool shift_right(struct term *term, uint64_t count, bool arithmetic)
{
	uint64_t undone = MIN(count, term->left);

	if (count >= WORD_BITS || !filter(term, term->type_bits, arithmetic))
		return false;
	if (term->width + term->left == WORD_BITS)
		term->is_signed = arithmetic;
	else if (term->is_signed && !arithmetic)
		return false;
	term->left -= undone;
	count -= undone;
	if (count >= term->width)
		return false;
	term->shift += count;
	term->width -= count;
	return true;
}

/* What a term that is no constant can take of an operation with one. */
static bool apply(struct term *term, unsigned int operation, uint64_t operand)
{
	switch (operation) {
	case DW_OP_minus:
		return apply(term, DW_OP_plus, -operand);
	case DW_OP_plus:
		term->word.addend = (int64_t)((uint64_t)term->word.addend + operand);
		return !operand || is_whole_word(term);
	case DW_OP_and:
		return operand && !(operand & (operand + 1)) &&
		       filter(term, __builtin_popcountll(operand), false);
	case DW_OP_shl:
		if (operand >= WORD_BITS - term->left)
			return false;
		term->left += operand;
		term->width = MIN(term->width, WORD_BITS - term->left);
		return true;
	case DW_OP_shr:
	case DW_OP_shra:
		return shift_right(term, operand, operation == DW_OP_shra);
	default:
		return false;
	}
}

static uint64_t fold(uint64_t a, unsigned int operation, uint64_t b, uint32_t type_bits)
{
	switch (operation) {
	case DW_OP_plus:
		return a + b;
	case DW_OP_minus:
		return a - b;
	case DW_OP_mul:
		return a * b;
	case DW_OP_and:
		return a & b;
	case DW_OP_or:
		return a | b;
	case DW_OP_xor:
		return a ^ b;
	case DW_OP_shl:
		return b < WORD_BITS ? a << b : 0;
	case DW_OP_shr:
		return b < WORD_BITS ? extend(a, type_bits, false) >> b : 0;
	default:
		return (int64_t)extend(a, type_bits, true) >> MIN(b, WORD_BITS - 1);
	}
}

static void swap_top(struct evaluation *state)
{
	struct term upper = *top(state);

	*top(state) = top(state)[-1];
	top(state)[-1] = upper;
}

static bool binary(struct evaluation *state, unsigned int operation)
{
	struct term *term;
	uint64_t operand;

	if (state->depth < 2)
		return false;
	if (!is_constant(top(state)) && (operation == DW_OP_plus || operation == DW_OP_and))
		swap_top(state);
	if (!is_constant(top(state)))
		return false;
	operand = top(state)->word.addend;
	state->depth--;
	term = top(state);
	if (!term->type_bits)
		return false;
	if (is_constant(term))
		term->word.addend =
			(int64_t)fold(term->word.addend, operation, operand, term->type_bits);
	else if (!apply(term, operation, operand))
		return false;
	return filter(term, term->type_bits, !term->unsigned_type);
}

/* The operations that work on the top of the stack, which is not empty. */
static bool step_on_top(struct evaluation *state, Dwarf_Op *op)
{
	switch (op->atom) {
	case DW_OP_plus_uconst:
		return push(state, constant(op->number)) && binary(state, DW_OP_plus);
	case DW_OP_neg:
		return push(state, constant(UINT64_MAX)) && binary(state, DW_OP_mul);
	case DW_OP_not:
		return push(state, constant(UINT64_MAX)) && binary(state, DW_OP_xor);
	case DW_OP_plus:
	case DW_OP_minus:
	case DW_OP_mul:
	case DW_OP_and:
	case DW_OP_or:
	case DW_OP_xor:
	case DW_OP_shl:
	case DW_OP_shr:
	case DW_OP_shra:
		return binary(state, op->atom);
	case DW_OP_deref:
		return load(state, sizeof(uint64_t));
	case DW_OP_deref_size:
		return load(state, op->number);
	case DW_OP_deref_type:
	case DW_OP_GNU_deref_type:
		return load(state, op->number) && apply_type(state, op, false);
	case DW_OP_convert:
	case DW_OP_GNU_convert:
		return apply_type(state, op, true);
	case DW_OP_dup:
		return push_term(state, *top(state));
	default:
		return false;
	}
}

static bool step(struct evaluation *state, Dwarf_Op *op)
{
	if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
		return push_register(state, op->atom - DW_OP_breg0, op->number);
	if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
		return push(state, constant(op->atom - DW_OP_lit0));
	if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
		return push(state, constant(op->number));
	switch (op->atom) {
	case DW_OP_bregx:
		return push_register(state, op->number, op->number2);
	case DW_OP_regval_type:
	case DW_OP_GNU_regval_type:
		return push_register(state, op->number, 0) && apply_type(state, op, false);
	case DW_OP_const_type:
	case DW_OP_GNU_const_type:
		return push_typed_constant(state, op);
	case DW_OP_fbreg:
		return push_frame_base(state, op->number);
	case DW_OP_call_frame_cfa:
		return push(state, (struct location){ .base = BASE_FRAME });
	case DW_OP_addr:
		return push_static(state, op->number);
	case DW_OP_addrx:
	case DW_OP_GNU_addr_index:
		return push_indexed(state, op);
	case DW_OP_entry_value:
	case DW_OP_GNU_entry_value:
		return push_entry_value(state, op);
	case DW_OP_GNU_parameter_ref:
		return fail(state, WHY_OPTIMISED_OUT ": the callers do not pass it");
	default:
		return state->depth && step_on_top(state, op);
	}
}

static const char *part_of_value(struct term *term, struct bits part, struct location *location)
{
	if (part.offset >= WORD_BITS || part.size > WORD_BITS - part.offset)
		return WHY_COMPUTED;
	if (is_constant(term)) {
		*location = constant(
			extend((uint64_t)term->word.addend >> part.offset, part.size, false));
		return NULL;
	}
	if (part.offset < term->left || part.offset - term->left >= term->width)
		return WHY_COMPUTED;
	part.offset -= term->left;
	*location = term->word;
	if (part.size > term->width - part.offset) {
		part.size = location->width = term->width - part.offset;
		location->extends_sign = term->is_signed;
	}
	/* What was loaded is read where it is, and so no more of it than is wanted. */
	if (location->load_count && !location->addend) {
		location->addend = location->loads[--location->load_count];
		location->in_memory = true;
	}
	location->shift = term->shift;
	return location_move_into(location, part) ? NULL : WHY_COMPUTED;
}

static const char *part_of_block(const Dwarf_Block *block, struct bits part,
				 struct location *location)
{
	if (part.size > WORD_BITS)
		return "is a constant here, and not in memory";
	if (part.offset / 8 >= block->length)
		return WHY_OPTIMISED_OUT;
	*location = constant(bits_of_block(block, part));
	return NULL;
}

/* The expressions that are one operation, and no calculation. False if it is not one of them. */
static bool locate_directly(struct evaluation *state, Dwarf_Op *op, struct bits part,
			    struct location *location)
{
	Dwarf_Block block;
	uint64_t number;

	if (names_register(op, &number)) {
		*location = (struct location){ .dwarf_register = (int)MIN(number, INT16_MAX) };
		if (!location_move_into(location, part))
			state->why = arch_register_name(image_arch(state->place->image),
							location->dwarf_register)
					     ? WHY_IN_PIECES
					     : WHY_VECTOR;
	} else if (op->atom == DW_OP_implicit_value) {
		state->why = dwarf_getlocation_implicit_value(state->attribute, op, &block)
				     ? WHY_OPTIMISED_OUT
				     : part_of_block(&block, part, location);
	} else if (op->atom == DW_OP_implicit_pointer || op->atom == DW_OP_GNU_implicit_pointer) {
		*location =
			(struct location){ .base = BASE_IMPLICIT, .addend = (int64_t)op->number2 };
		if (dwarf_getlocation_die(state->attribute, op, &location->pointee) ||
		    (!dwarf_hasattr_integrate(&location->pointee, DW_AT_type) &&
		     dwarf_tag(&location->pointee) != DW_TAG_dwarf_procedure))
			state->why = WHY_OPTIMISED_OUT;
	} else {
		return false;
	}
	return true;
}

static const char *locate_piece(struct evaluation *state, Dwarf_Op *ops, size_t count,
				struct bits part, struct location *location)
{
	bool is_value = count && ops[count - 1].atom == DW_OP_stack_value;

	if (!count)
		return WHY_OPTIMISED_OUT;
	for (size_t i = 0; i < count; i++) {
		if (ops[i].atom == DW_OP_form_tls_address ||
		    ops[i].atom == DW_OP_GNU_push_tls_address)
			return WHY_THREAD_LOCAL;
		if (ops[i].atom == DW_OP_GNU_uninit)
			return "has no value yet";
	}
	if (count == 1 && locate_directly(state, ops, part, location))
		return state->why;
	for (size_t i = 0; i < count - is_value; i++)
		if (!step(state, &ops[i]))
			return state->why ?: WHY_COMPUTED;
	if (!state->depth)
		return WHY_OPTIMISED_OUT;
	if (is_value)
		return part_of_value(top(state), part, location);
	*location = top(state)->word;
	location->in_memory = true;
	location_move_into(location, part);
	return is_whole_word(top(state)) ? NULL : WHY_COMPUTED;
}

const char *expression_locate(const struct place *place, struct expression *expression,
			      struct bits part, struct location *location)
{
	struct evaluation state = { .place = place, .attribute = &expression->attribute };
	Dwarf_Op *ops = expression->ops;
	size_t start = 0;

	for (size_t i = 0; i < expression->count; i++) {
		bool in_bits = ops[i].atom == DW_OP_bit_piece;
		uint64_t size = in_bits ? ops[i].number : ops[i].number * 8;

		if (!in_bits && ops[i].atom != DW_OP_piece)
			continue;
		if (part.offset < size) {
			if (part.size > size - part.offset)
				return WHY_IN_PIECES;
			part.offset += in_bits ? ops[i].number2 : 0;
			return locate_piece(&state, ops + start, i - start, part, location);
		}
		part.offset -= size;
		start = i + 1;
	}
	return start ? WHY_OPTIMISED_OUT
		     : locate_piece(&state, ops, expression->count, part, location);
}

const char *constant_locate(Dwarf_Attribute *value, struct bits part, struct location *location)
{
	Dwarf_Word number;
	Dwarf_Block block;
	struct term term;

	if (!dwarf_formblock(value, &block))
		return part_of_block(&block, part, location);
	if (dwarf_formudata(value, &number))
		return "is a constant here, and not in memory";
	term = term_of(constant(number));
	return part_of_value(&term, part, location);
}
