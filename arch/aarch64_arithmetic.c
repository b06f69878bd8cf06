/* The arm64 instructions that compute on general registers. */
#include "arch/aarch64_decode.h"

#define REALIGNED_STACK_GAP (1 << 20)
#define LARGEST_SHIFT 30
#define SHIFT_LEFT 0

enum logic {
	LOGIC_AND,
	LOGIC_OR,
	LOGIC_XOR,
	LOGIC_TEST,
};

static void set_result(struct insn *insn, uint32_t word, int8_t reg, uint32_t reads)
{
	insn->reg = insn->op.reg = reg;
	insn->writes = register_bit(reg);
	insn->reads = reads;
	insn->width = bit(word, 31) ? 8 : 4;
}

/* 32-bit arithmetic is followed like 64-bit: it makes the indexes. */
static void set_op(struct insn *insn, enum op_kind kind, int8_t base, int8_t index, int64_t scale,
		   int64_t displacement)
{
	if (insn->reg == NO_REGISTER)
		return;
	insn->op.kind = kind;
	insn->op.base = base;
	insn->op.index = index;
	insn->op.scale = (int32_t)scale;
	insn->op.displacement = displacement;
}

static void set_copy(struct insn *insn, int8_t source, int64_t constant)
{
	insn->effect = EFFECT_COPY;
	insn->source = source;
	insn->constant = constant;
	set_op(insn, OP_SET, source, NO_REGISTER, 0, constant);
}

static void set_address(struct insn *insn, int8_t base, int8_t index, uint8_t scale,
			int64_t displacement)
{
	insn->effect = EFFECT_ADDRESS;
	insn->memory = (struct insn_memory){ displacement,
					     base,
					     index,
					     scale,
					     .present = true,
					     .by_stack_pointer = base == XSP,
					     .by_frame_pointer = base == X29 };
}

static void decode_relative(uint32_t word, uint64_t address, struct insn *insn,
			    struct code_reference *reference)
{
	uint64_t result = relative_address(word, address);

	set_result(insn, 1U << 31, register_or_zero(word, 0), 0);
	if (bit(word, 31)) {
		set_copy(insn, NO_REGISTER, (int64_t)result);
		insn->idiom = IDIOM_PAGE;
		return;
	}
	*reference = (struct code_reference){ true, result };
	set_address(insn, NO_REGISTER, NO_REGISTER, 0, 0);
	set_op(insn, OP_SET, NO_REGISTER, NO_REGISTER, 0, (int64_t)result);
	insn->op.is_target = true;
}

static void decode_add_immediate(uint32_t word, struct insn *insn)
{
	int64_t amount = (int64_t)field(word, 21, 10) << (bit(word, 22) ? 12 : 0);
	int8_t source = register_or_stack(word, 5);
	bool sets_flags = bit(word, 29);

	amount = bit(word, 30) ? -amount : amount;
	set_result(insn, word, (sets_flags ? register_or_zero : register_or_stack)(word, 0),
		   register_bit(source));
	set_op(insn, OP_SET, source, NO_REGISTER, 0, amount);
	insn->op.is_target = true;
	if (insn->reg == NO_REGISTER) {
		insn->effect = EFFECT_COMPARE;
		insn->reg = source;
		insn->constant = -amount;
		insn->idiom = source == X0 && !amount ? IDIOM_TEST_RESULT : IDIOM_NONE;
	} else if (insn->reg == source) {
		insn->effect = EFFECT_ADD;
		insn->constant = amount;
	} else if (!amount && (source == XSP || insn->reg == XSP)) {
		set_copy(insn, source, 0);
	} else if (!sets_flags) {
		set_address(insn, source, NO_REGISTER, 0, amount);
	}
	if (insn->writes == 1U << X29 && source == XSP)
		insn->idiom = IDIOM_MOVES_FRAME;
}

/* A run of ones, turned round in an element that is repeated through the word. */
static uint64_t bit_mask(uint32_t word)
{
	uint32_t sizes = bit(word, 22) << 6 | (~field(word, 15, 10) & 0x3f);
	unsigned int size = 1U << (31 - __builtin_clz(sizes | 1));
	unsigned int ones = field(word, 15, 10) % size + 1, turn = field(word, 21, 16) % size;
	uint64_t mask = 0;

	for (unsigned int at = 0; at < (bit(word, 31) ? 64U : 32U); at++)
		mask |= (uint64_t)((at + turn) % size < ones) << at;
	return mask;
}

static void decode_logic_immediate(uint32_t word, struct insn *insn)
{
	enum logic logic = field(word, 30, 29);
	int8_t source = register_or_zero(word, 5);
	int64_t mask = (int64_t)bit_mask(word);

	set_result(insn, word,
		   (logic == LOGIC_TEST ? register_or_zero : register_or_stack)(word, 0),
		   register_bit(source));
	insn->constant = mask;
	if (logic == LOGIC_OR && source == NO_REGISTER) {
		set_copy(insn, NO_REGISTER, mask);
	} else if (logic == LOGIC_AND && insn->reg == XSP) {
		/* Aligning the stack moves it by an unknown amount: any will do that keeps clear.
		 */
		set_op(insn, OP_SET, XSP, NO_REGISTER, 0, -REALIGNED_STACK_GAP);
	} else if (logic == LOGIC_AND &&
		   (mask == UINT8_MAX || mask == UINT16_MAX || mask == UINT32_MAX)) {
		set_copy(insn, source, 0);
		insn->width = __builtin_popcountll(mask) / 8;
	} else if (logic == LOGIC_AND && mask > 0 && mask < INT32_MAX) {
		set_op(insn, OP_MASK, NO_REGISTER, NO_REGISTER, mask & -mask, 0);
	}
}

static void decode_wide_move(uint32_t word, struct insn *insn)
{
	uint64_t value = (uint64_t)field(word, 20, 5) << 16 * field(word, 22, 21);
	bool keeps_rest = field(word, 30, 29) == 3;

	set_result(insn, word, register_or_zero(word, 0),
		   keeps_rest ? register_bit(register_or_zero(word, 0)) : 0);
	value = bit(word, 30) ? value : ~value;
	if (!keeps_rest)
		set_copy(insn, NO_REGISTER, (int64_t)(bit(word, 31) ? value : (uint32_t)value));
}

/* Shifts and extensions are among these. */
static void decode_bit_field(uint32_t word, struct insn *insn)
{
	uint32_t turn = field(word, 21, 16), top = field(word, 15, 10);
	uint32_t shift = (bit(word, 31) ? 64 : 32) - turn;
	int8_t reg = register_or_zero(word, 0), source = register_or_zero(word, 5);
	bool inserts = field(word, 30, 29) == 1;

	set_result(insn, word, reg, register_bit(source) | (inserts ? register_bit(reg) : 0));
	if (inserts || source == NO_REGISTER)
		return;
	if (!turn && (top == 7 || top == 15 || top == 31)) {
		set_copy(insn, source, 0);
		insn->width = (top + 1) / 8;
	} else if (top < turn && shift <= LARGEST_SHIFT) {
		set_op(insn, OP_SET, NO_REGISTER, source, 1L << shift, 0);
	}
}

void aarch64_decode_immediate(uint32_t word, uint64_t address, struct insn *insn,
			      struct code_reference *reference)
{
	switch (field(word, 25, 23)) {
	case 0:
	case 1:
		decode_relative(word, address, insn, reference);
		break;
	case 2:
		decode_add_immediate(word, insn);
		break;
	case 3: /* with a tag, or a minimum or maximum */
		set_result(insn, word, register_or_stack(word, 0), 1U << field(word, 9, 5));
		break;
	case 4:
		decode_logic_immediate(word, insn);
		break;
	case 5:
		decode_wide_move(word, insn);
		break;
	case 6:
		decode_bit_field(word, insn);
		break;
	default:
		set_result(insn, word, register_or_zero(word, 0),
			   register_bit(register_or_zero(word, 5)) |
				   register_bit(register_or_zero(word, 16)));
	}
}

static void decode_add_registers(uint32_t word, struct insn *insn)
{
	bool extends = bit(word, 21), subtracts = bit(word, 30), sets_flags = bit(word, 29);
	int8_t base = (extends ? register_or_stack : register_or_zero)(word, 5);
	int8_t index = register_or_zero(word, 16);
	uint32_t shift = field(word, extends ? 12 : 15, 10);

	set_result(insn, word,
		   (extends && !sets_flags ? register_or_stack : register_or_zero)(word, 0),
		   register_bit(base) | register_bit(index));
	if (insn->reg == NO_REGISTER && index != NO_REGISTER) {
		insn->effect = EFFECT_COMPARE;
		insn->reg = base;
		insn->source = index;
		return;
	}
	if ((!extends && field(word, 23, 22) != SHIFT_LEFT) || shift > LARGEST_SHIFT)
		return;
	set_op(insn, OP_SET, base, index, (subtracts ? -1L : 1L) * (1L << shift), 0);
	insn->sign_extends = extends && bit(word, 15);
	if (!subtracts && !sets_flags && base != NO_REGISTER && index != NO_REGISTER && shift < 8)
		set_address(insn, base, index, 1U << shift, 0);
}

/* madd and msub, also those that widen. */
static void decode_multiply(uint32_t word, struct insn *insn)
{
	int8_t addend = register_or_zero(word, 10), factor = register_or_zero(word, 16);
	int8_t index = register_or_zero(word, 5);

	if (field(word, 22, 21) == 2) /* the upper half of a product */
		return;
	insn->reads |= register_bit(addend);
	if (index == NO_REGISTER || factor == NO_REGISTER)
		return;
	set_op(insn, OP_MULTIPLY, addend, index, bit(word, 15) ? -1 : 1, 0);
	insn->op.second = factor;
}

static void decode_select(uint32_t word, struct insn *insn)
{
	int8_t first = register_or_zero(word, 5), other = register_or_zero(word, 16);

	if (bit(word, 30) || bit(word, 10) || (first == NO_REGISTER && other == NO_REGISTER))
		return;
	insn->op.second = (int8_t)(first == NO_REGISTER ? other : first);
	insn->source = (int8_t)(first == NO_REGISTER ? first : other);
	set_op(insn, OP_SELECT, insn->source, NO_REGISTER, 0, 0);
}

void aarch64_decode_registers(uint32_t word, struct insn *insn)
{
	int8_t reg = register_or_zero(word, 0), first = register_or_zero(word, 5);
	int8_t other = register_or_zero(word, 16);
	uint32_t kind = field(word, 24, 21);

	set_result(insn, word, reg, register_bit(first) | register_bit(other));
	if (!bit(word, 28) && bit(word, 24)) {
		decode_add_registers(word, insn);
	} else if ((word & 0x7fe0ffe0) == 0x2a0003e0) {
		set_copy(insn, other, 0);
	} else if (!bit(word, 28)) {
		return;
	} else if (kind & 8) {
		decode_multiply(word, insn);
	} else if (kind == 4) {
		decode_select(word, insn);
	} else if (kind == 2 || (!kind && field(word, 15, 10))) { /* they set only the flags */
		set_result(insn, word, NO_REGISTER,
			   register_bit(first) |
				   (kind && !bit(word, 11) ? register_bit(other) : 0));
	} else if (kind == 6 &&
		   bit(word, 30)) { /* one source; those that sign also read the result */
		insn->reads = register_bit(first) | (bit(word, 16) ? register_bit(reg) : 0);
	}
}
