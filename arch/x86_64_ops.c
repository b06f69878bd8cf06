/* What an x86-64 instruction does to pointers. */
#include "arch/x86_64_decode.h"
#include "util/text.h"

#define REALIGNED_STACK_GAP (1 << 20)

static void set_plain(struct insn_op *op, enum op_kind kind, int8_t base, int64_t displacement)
{
	*op = (struct insn_op){ displacement,	      0, kind, op->reg, base, NO_REGISTER,
				.second = NO_REGISTER };
}

static void set_scaled(struct insn_op *op, enum op_kind kind, int8_t base, int8_t index,
		       int64_t scale)
{
	*op =
		(struct insn_op){ 0,	 (int32_t)scale,       kind, op->reg, base,
				  index, .second = NO_REGISTER };
}

/* %gs adds the CPU's offset, which changes the instance of a variable and not its type. */
static void set_memory(struct insn_op *op, const cs_insn *detail, const cs_x86_op *operand)
{
	const cs_x86 *x86 = &detail->detail->x86;
	const x86_op_mem *memory = &operand->mem;
	bool relative = memory->base == X86_REG_RIP;

	set_scaled(op, OP_OTHER, x86_register_number(memory->base),
		   x86_register_number(memory->index), memory->scale);
	op->displacement = memory->disp + (relative ? detail->address + detail->size : 0);
	op->size = operand->size;
	/* Otherwise a relocation may be the immediate's. */
	op->is_target = relative || x86->operands[x86->op_count - 1].type != X86_OP_IMM;
	op->may_be_address = true;
	op->per_cpu = memory->segment == X86_REG_GS && op->base == NO_REGISTER;
}

static bool is_conditional_move(const cs_insn *detail)
{
	return str_starts(detail->mnemonic, "cmov");
}

static void translate_with_number(struct insn_op *op, const cs_insn *detail, int64_t number)
{
	switch (detail->id) {
	case X86_INS_MOV:
	case X86_INS_MOVABS:
	case X86_INS_ADD:
		set_plain(op, OP_SET, detail->id == X86_INS_ADD ? op->reg : NO_REGISTER, number);
		op->is_target = op->may_be_address = true;
		break;
	case X86_INS_SUB:
		set_plain(op, OP_SET, op->reg, (int64_t) - (uint64_t)number);
		break;
	case X86_INS_SHL:
	case X86_INS_SAL:
		if (number >= 0 && number < 31)
			set_scaled(op, OP_SET, NO_REGISTER, op->reg, 1L << number);
		break;
	case X86_INS_AND:
		/* Aligning the stack moves it by an unknown amount: any will do that keeps clear.
		 */
		if (op->reg == SP)
			set_plain(op, OP_SET, SP, -REALIGNED_STACK_GAP);
		/* A hash's shift and mask are often folded into one. */
		else if (number > 0 && number < INT32_MAX)
			set_scaled(op, OP_MASK, NO_REGISTER, NO_REGISTER, number & -number);
		break;
	}
}

static void translate_with_register(struct insn_op *op, const cs_insn *detail, int8_t source)
{
	switch (detail->id) {
	case X86_INS_MOV:
	case X86_INS_MOVSXD:
		set_plain(op, OP_SET, source, 0);
		break;
	case X86_INS_ADD:
		set_scaled(op, OP_SET, op->reg, source, 1);
		break;
	case X86_INS_SUB:
		set_scaled(op, OP_SET, op->reg, source, -1);
		break;
	case X86_INS_XOR:
		if (source == op->reg)
			set_plain(op, OP_SET, NO_REGISTER, 0);
		break;
	default:
		if (is_conditional_move(detail))
			set_plain(op, OP_SELECT, source, 0);
	}
}

static void translate_with_memory(struct insn_op *op, const cs_insn *detail)
{
	if (detail->id == X86_INS_LEA) {
		op->kind = OP_SET;
		op->size = 0;
	} else if (op->size != sizeof(uint64_t)) {
		return;
	} else if (detail->id == X86_INS_MOV) {
		op->kind = OP_LOAD;
	} else if (detail->id == X86_INS_ADD) {
		op->kind = OP_ADD_LOAD;
	} else if (is_conditional_move(detail)) {
		op->kind = OP_SELECT;
	}
}

/* 32-bit arithmetic is followed like 64-bit: it makes the indexes. */
static void translate_into_register(struct insn_op *op, const cs_insn *detail)
{
	const cs_x86 *x86 = &detail->detail->x86;
	const cs_x86_op *source = &x86->operands[1];

	op->reg = x86_register_number(x86->operands[0].reg);
	if (op->reg == NO_REGISTER || x86->operands[0].size < sizeof(uint32_t))
		return;
	if (x86->op_count == 3 && detail->id == X86_INS_IMUL && source->type == X86_OP_REG)
		set_scaled(op, OP_SET, NO_REGISTER, x86_register_number(source->reg),
			   x86->operands[2].imm);
	else if (x86->op_count == 3 && detail->id == X86_INS_IMUL)
		set_scaled(op, OP_MASK, NO_REGISTER, NO_REGISTER, x86->operands[2].imm);
	else if (x86->op_count != 2)
		return;
	else if (source->type == X86_OP_IMM)
		translate_with_number(op, detail, source->imm);
	else if (source->type == X86_OP_MEM)
		translate_with_memory(op, detail);
	else if (x86_register_number(source->reg) != NO_REGISTER)
		translate_with_register(op, detail, x86_register_number(source->reg));
}

static void translate_data(struct insn_op *op, const cs_insn *detail)
{
	const cs_x86 *x86 = &detail->detail->x86;
	const cs_x86_op *first = &x86->operands[0], *second = &x86->operands[1];
	unsigned int id = detail->id;

	if (id == X86_INS_PUSH || id == X86_INS_POP) {
		op->kind = id == X86_INS_PUSH ? OP_PUSH : OP_POP;
		op->reg = first->type == X86_OP_REG ? x86_register_number(first->reg) : NO_REGISTER;
	} else if (id == X86_INS_PUSHFQ || id == X86_INS_POPFQ) {
		op->kind = id == X86_INS_PUSHFQ ? OP_PUSH : OP_POP;
	} else if (id == X86_INS_CDQE) {
		op->kind = OP_NONE;
	} else if (x86->op_count && first->type == X86_OP_REG) {
		translate_into_register(op, detail);
	} else if (x86->op_count && first->type == X86_OP_MEM && id != X86_INS_CMP &&
		   id != X86_INS_TEST && op->size) {
		op->kind = OP_STORE;
		if (id == X86_INS_MOV && second->type == X86_OP_REG)
			op->reg = x86_register_number(second->reg);
	}
}

void x86_describe_op(const cs_insn *detail, struct insn_op *op)
{
	const cs_x86 *x86 = &detail->detail->x86;

	if (detail->id == X86_INS_NOP || str_starts(detail->mnemonic, "prefetch"))
		return;
	for (size_t i = 0; i < x86->op_count; i++)
		if (x86->operands[i].type == X86_OP_MEM)
			set_memory(op, detail, &x86->operands[i]);
	translate_data(op, detail);
}
