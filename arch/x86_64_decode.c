/* From x86-64's bytes to a struct insn, by capstone. */
#include "arch/x86_64_decode.h"

#include <string.h>
#include <sys/param.h>

#include "util/array.h"
#include "util/text.h"

#define ALL_REGISTERS 0xffffU
#define VECTOR_SIZE 16
#define CALL_SIZE 5
#define WORD 8

struct decoder {
	csh handle;
	cs_insn *scratch;
};

static struct decoder *decoder_new(void)
{
	struct decoder decoder;

	if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder.handle))
		return NULL;
	cs_option(decoder.handle, CS_OPT_DETAIL, CS_OPT_ON);
	decoder.scratch = cs_malloc(decoder.handle);
	return xmemdup(&decoder, sizeof(decoder));
}

static void decoder_free(struct decoder *decoder)
{
	cs_free(decoder->scratch, 1);
	cs_close(&decoder->handle);
	free(decoder);
}

static enum insn_flow flow_of(const struct decoder *decoder, const cs_insn *detail)
{
	switch (detail->id) {
	case X86_INS_CALL:
	case X86_INS_LCALL:
		return FLOW_CALL;
	case X86_INS_JMP:
	case X86_INS_LJMP:
		return FLOW_JUMP;
	case X86_INS_LOOP:
	case X86_INS_LOOPE:
	case X86_INS_LOOPNE:
		return FLOW_BRANCH;
	case X86_INS_INT3:
	case X86_INS_UD2:
	case X86_INS_UD1:
	case X86_INS_HLT:
		return FLOW_TRAP;
	default:
		break;
	}
	if (cs_insn_group(decoder->handle, detail, CS_GRP_RET) ||
	    cs_insn_group(decoder->handle, detail, CS_GRP_IRET))
		return FLOW_RETURN;
	return cs_insn_group(decoder->handle, detail, CS_GRP_JUMP) ? FLOW_BRANCH : FLOW_NEXT;
}

static struct code_reference reference_of(const cs_insn *detail, enum insn_flow flow)
{
	const cs_x86 *x86 = &detail->detail->x86;

	for (const cs_x86_op *op = x86->operands; op < x86->operands + x86->op_count; op++) {
		if (op->type == X86_OP_IMM && flow >= FLOW_CALL && flow <= FLOW_BRANCH)
			return (struct code_reference){ true, op->imm };
		if (op->type == X86_OP_MEM && op->mem.base == X86_REG_RIP)
			return (struct code_reference){ true, detail->address + detail->size +
								      op->mem.disp };
	}
	return (struct code_reference){};
}

int8_t x86_register_number(unsigned int name)
{
#define WIDTHS(number, full, half, quarter, low)                          \
	[X86_REG_##full] = (number) + 1, [X86_REG_##half] = (number) + 1, \
	[X86_REG_##quarter] = (number) + 1, [X86_REG_##low] = (number) + 1
#define NUMBERED(number) WIDTHS(number, R##number, R##number##D, R##number##W, R##number##B)
	static const int8_t numbers[X86_REG_ENDING] = {
		WIDTHS(0, RAX, EAX, AX, AL),
		WIDTHS(1, RDX, EDX, DX, DL),
		WIDTHS(2, RCX, ECX, CX, CL),
		WIDTHS(3, RBX, EBX, BX, BL),
		WIDTHS(4, RSI, ESI, SI, SIL),
		WIDTHS(5, RDI, EDI, DI, DIL),
		WIDTHS(6, RBP, EBP, BP, BPL),
		WIDTHS(7, RSP, ESP, SP, SPL),
		NUMBERED(8),
		NUMBERED(9),
		NUMBERED(10),
		NUMBERED(11),
		NUMBERED(12),
		NUMBERED(13),
		NUMBERED(14),
		NUMBERED(15),
		[X86_REG_AH] = 1,
		[X86_REG_DH] = 2,
		[X86_REG_CH] = 3,
		[X86_REG_BH] = 4,
	};

	return (int8_t)(name < ARRAY_SIZE(numbers) ? numbers[name] - 1 : NO_REGISTER);
}

/* Whether it is a constant, plain memory, or a general register from its lowest byte on. */
static bool is_plain(const cs_x86_op *op)
{
	if (op->type == X86_OP_MEM)
		return !op->mem.segment;
	return op->type == X86_OP_IMM ||
	       (x86_register_number(op->reg) != NO_REGISTER && op->reg != X86_REG_AH &&
		op->reg != X86_REG_BH && op->reg != X86_REG_CH && op->reg != X86_REG_DH);
}

static enum insn_effect effect_of(const cs_insn *detail)
{
	const cs_x86 *x86 = &detail->detail->x86;
	bool to_memory = x86->operands[0].type == X86_OP_MEM;
	bool from_memory = x86->operands[1].type == X86_OP_MEM;

	if (detail->id == X86_INS_NOP || detail->id == X86_INS_ENDBR64)
		return EFFECT_NONE;
	for (int i = 0; i < x86->op_count; i++)
		if (!is_plain(&x86->operands[i]))
			return EFFECT_OTHER;
	switch (detail->id) {
	case X86_INS_MOV:
	case X86_INS_MOVABS:
	case X86_INS_MOVZX:
	case X86_INS_MOVSX:
	case X86_INS_MOVSXD:
		return to_memory ? EFFECT_STORE : from_memory ? EFFECT_LOAD : EFFECT_COPY;
	case X86_INS_LEA:
		return EFFECT_ADDRESS;
	case X86_INS_ADD:
		return to_memory || from_memory ? EFFECT_OTHER : EFFECT_ADD;
	case X86_INS_SUB:
		return !to_memory && x86->operands[1].type == X86_OP_IMM ? EFFECT_ADD
									 : EFFECT_OTHER;
	case X86_INS_CMP:
		return EFFECT_COMPARE;
	case X86_INS_PUSH:
		return EFFECT_PUSH;
	case X86_INS_POP:
		return EFFECT_POP;
	default:
		return EFFECT_OTHER;
	}
}

static void describe_operands(const cs_insn *detail, struct insn *insn)
{
	const cs_x86 *x86 = &detail->detail->x86;
	bool only_reads = insn->effect == EFFECT_PUSH || insn->flow != FLOW_NEXT;

	for (int i = 0; i < x86->op_count && insn->effect != EFFECT_NONE; i++) {
		const cs_x86_op *op = &x86->operands[i];

		insn->width = op->size;
		if (op->type == X86_OP_IMM)
			insn->constant =
				detail->id == X86_INS_SUB ? (int64_t) - (uint64_t)op->imm : op->imm;
		else if (op->type == X86_OP_REG && (i || only_reads))
			insn->source = x86_register_number(op->reg);
		else if (op->type == X86_OP_REG)
			insn->reg = x86_register_number(op->reg);
		else /* capstone takes some stores for reads */
			insn->memory = (struct insn_memory){
				op->mem.disp,
				x86_register_number(op->mem.base),
				x86_register_number(op->mem.index),
				op->mem.scale,
				op->size,
				.present = true,
				.written = !i && !only_reads && detail->id != X86_INS_CMP &&
					   detail->id != X86_INS_TEST,
				.by_stack_pointer = x86_register_number(op->mem.base) == SP,
				.by_frame_pointer = x86_register_number(op->mem.base) == BP,
			};
	}
	if (insn->flow >= FLOW_CALL && insn->flow <= FLOW_BRANCH)
		insn->indirect = x86->operands[0].type != X86_OP_IMM;
}

static uint32_t register_bits(const uint16_t *names, size_t count)
{
	uint32_t bits = 0;

	for (size_t i = 0; i < count; i++)
		if (x86_register_number(names[i]) != NO_REGISTER)
			bits |= 1U << x86_register_number(names[i]);
	return bits;
}

/* Such as xor of a register with itself. */
static bool ignores_old_value(const cs_insn *detail)
{
	const cs_x86_op *first = &detail->detail->x86.operands[0], *second = first + 1;

	if (detail->detail->x86.op_count != 2 || first->type != X86_OP_REG)
		return false;
	if (second->type == X86_OP_REG)
		return first->reg == second->reg &&
		       (detail->id == X86_INS_XOR || detail->id == X86_INS_SUB ||
			detail->id == X86_INS_SBB);
	return second->type == X86_OP_IMM &&
	       ((detail->id == X86_INS_AND && !second->imm) ||
		(detail->id == X86_INS_OR &&
		 (second->imm == -1 || (first->size == 4 && second->imm == UINT32_MAX))));
}

static void describe_registers(const struct decoder *decoder, struct insn *insn)
{
	const cs_insn *detail = decoder->scratch;
	unsigned int id = detail->id;
	uint8_t read_count, write_count;
	cs_regs read, written;

	if (id == X86_INS_NOP)
		return;
	if (cs_regs_access(decoder->handle, detail, read, &read_count, written, &write_count)) {
		insn->reads = insn->writes = ALL_REGISTERS;
		return;
	}
	insn->reads = ignores_old_value(detail) ? 0 : register_bits(read, read_count);
	/* From here on is what capstone has wrong or leaves out. */
	insn->writes = id == X86_INS_TEST ? 0 : register_bits(written, write_count);
	if (id == X86_INS_CMPXCHG)
		insn->writes |= 1U << AX;
	if (id == X86_INS_SYSCALL) {
		insn->writes |= 1U << AX | 1U << CX | 1U << R11;
		insn->reads |=
			1U << AX | 1U << DI | 1U << SI | 1U << DX | 1U << R10 | 1U << R8 | 1U << R9;
	}
}

/* Scalar floating point uses the packed forms too, to copy, clear and mask a register. */
static bool is_packed(const char *mnemonic)
{
	static const char *const shared[] = { "mov", "xor", "pxor", "and", "or", "blend" };

	mnemonic += *mnemonic == 'v';
	for (size_t i = 0; i < ARRAY_SIZE(shared); i++)
		if (str_starts(mnemonic, shared[i]))
			return false;
	return *mnemonic == 'p' || str_ends(mnemonic, "ps") || str_ends(mnemonic, "pd");
}

static bool is_vector(const cs_insn *detail, const struct insn *insn)
{
	if (insn->flow != FLOW_NEXT || insn->effect != EFFECT_OTHER)
		return false;
	/* A constant is read whole even for a scalar's sign or mask. */
	if (insn->memory.size >= VECTOR_SIZE && insn->memory.base != NO_REGISTER &&
	    insn->memory.base != SP)
		return true;
	return strstr(detail->op_str, "mm") && is_packed(detail->mnemonic);
}

static enum insn_idiom idiom_of(const cs_insn *detail, const struct insn *insn)
{
	const cs_x86 *x86 = &detail->detail->x86;

	if (!detail->bytes[0])
		return IDIOM_ZEROS;
	switch (detail->id) {
	case X86_INS_JE:
		return IDIOM_IF_ZERO;
	case X86_INS_JNE:
		return IDIOM_IF_NOT_ZERO;
	case X86_INS_JA:
		return IDIOM_IF_ABOVE;
	case X86_INS_UD2:
	case X86_INS_UD1:
		return IDIOM_BUG;
	case X86_INS_TEST:
		return str_equal(detail->op_str, "eax, eax") ? IDIOM_TEST_RESULT : IDIOM_NONE;
	case X86_INS_XOR:
		return detail->size == CALL_SIZE && detail->bytes[0] == X86_PREFIX_CS
			       ? IDIOM_CONSTANT_CALL
			       : IDIOM_NONE;
	case X86_INS_ADD:
	case X86_INS_SUB:
	case X86_INS_XADD:
		return x86->prefix[0] == X86_PREFIX_LOCK && insn->memory.written &&
				       is_plain(x86->operands)
			       ? IDIOM_ATOMIC_ADD
			       : IDIOM_NONE;
	default:
		break;
	}
	if ((insn->effect == EFFECT_PUSH && insn->source == BP) ||
	    (insn->effect == EFFECT_POP && insn->reg == BP) ||
	    (insn->effect == EFFECT_COPY && insn->reg == BP && insn->source == SP))
		return IDIOM_MOVES_FRAME;
	return is_vector(detail, insn) ? IDIOM_VECTOR : IDIOM_NONE;
}

/* The result is valid until the decoder's next use. */
static const cs_insn *disassemble(struct decoder *decoder, struct code_bytes code)
{
	return cs_disasm_iter(decoder->handle, &code.bytes, &code.size, &code.address,
			      decoder->scratch)
		       ? decoder->scratch
		       : NULL;
}

static bool decode(struct decoder *decoder, struct code_bytes code, struct insn *insn,
		   struct code_reference *reference)
{
	const cs_insn *detail = disassemble(decoder, code);
	uint8_t opcode;
	size_t length = x86_vector_length(code, &opcode);

	*reference = (struct code_reference){};
	*insn = insn_blank(0);
	/* What capstone lacks or has wrong is nearly all AVX-512. */
	if (!detail || (length && length != detail->size)) {
		insn->size = length ?: x86_system_length(code);
		insn->idiom = IDIOM_VECTOR;
		insn->reads = ALL_REGISTERS;
		insn->writes = ALL_REGISTERS & ~(1U << SP);
		return insn->size;
	}
	insn->size = detail->size;
	insn->flow = flow_of(decoder, detail);
	insn->effect = effect_of(detail);
	if (insn->effect == EFFECT_PUSH || insn->effect == EFFECT_POP)
		insn->step = insn->effect == EFFECT_PUSH ? -WORD : WORD;
	describe_registers(decoder, insn);
	describe_operands(detail, insn);
	insn->idiom = idiom_of(detail, insn);
	if (insn->flow == FLOW_NEXT)
		x86_describe_op(detail, &insn->op);
	*reference = reference_of(detail, insn->flow);
	return true;
}

/* An instruction that capstone does not know is left for the kernel to judge. */
static const char *uprobe_refusal(struct decoder *decoder, struct code_bytes code,
				  bool *keeps_registers)
{
	const cs_insn *detail;
	uint8_t opcode;

	if (x86_kernel_can_step(code))
		return NULL;
	if (x86_vector_length(code, &opcode)) {
		*keeps_registers = x86_keeps_registers(code, opcode);
		return "AVX";
	}
	detail = disassemble(decoder, code);
	if (!detail)
		return NULL;
	*keeps_registers = detail->id == X86_INS_NOP ||
			   (memchr(detail->bytes, X86_PREFIX_LOCK, MIN(detail->size, 2)) &&
			    !strstr(detail->mnemonic, "xadd") && !strstr(detail->mnemonic, "xchg"));
	return detail->mnemonic;
}

const struct arch_code x86_64_code = {
	.decoder_new = decoder_new,
	.decoder_free = decoder_free,
	.decode = decode,
	.uprobe_refusal = uprobe_refusal,
	.next_branch = x86_next_branch,
	.landing_pad_size = x86_landing_pad_size,
	.ftrace_hook_size = x86_ftrace_hook_size,
	.call_thunk_size = x86_call_thunk_size,
	.alignment = 1,
	.call_size = CALL_SIZE,
	.entry_size = 4 + CALL_SIZE,
	.indirect_thunk_prefix = "__x86_indirect_",
	.return_thunk_suffix = "return_thunk",
	.cpu_test_section = ".altinstr_aux",
};
