#include "locks/naming/translate.h"

#include "symbols/kernel/kernel.h"

/* Smaller numbers are offsets and constants. Programs that are not PIE start here. */
#define LOWEST_ADDRESS 0x400000
#define REALIGNED_STACK_GAP (1 << 20)

static enum reg reg_of(unsigned int name)
{
	static const uint16_t names[REG_COUNT][5] = {
		{ X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH },
		{ X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH },
		{ X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH },
		{ X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH },
		{ X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL },
		{ X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL },
		{ X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL },
		{ X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL },
		{ X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B },
		{ X86_REG_R9, X86_REG_R9D, X86_REG_R9W, X86_REG_R9B },
		{ X86_REG_R10, X86_REG_R10D, X86_REG_R10W, X86_REG_R10B },
		{ X86_REG_R11, X86_REG_R11D, X86_REG_R11W, X86_REG_R11B },
		{ X86_REG_R12, X86_REG_R12D, X86_REG_R12W, X86_REG_R12B },
		{ X86_REG_R13, X86_REG_R13D, X86_REG_R13W, X86_REG_R13B },
		{ X86_REG_R14, X86_REG_R14D, X86_REG_R14W, X86_REG_R14B },
		{ X86_REG_R15, X86_REG_R15D, X86_REG_R15W, X86_REG_R15B },
	};

	for (size_t width = 0; name != X86_REG_INVALID && width < ARRAY_SIZE(names[0]); width++)
		for (int reg = 0; reg < REG_COUNT; reg++)
			if (names[reg][width] == name)
				return reg;
	return REG_NONE;
}

static bool is_after_percpu(struct image *image, struct site site)
{
	const struct section *percpu = image_section_named(image, ".data..percpu");

	return percpu &&
	       site_link(site).value - percpu->link_start - percpu->size < MODULE_PERCPU_SIZE;
}

static bool refer_to_site(struct operand *operand, struct image *image, struct site site)
{
	const struct symbol *symbol = image_symbol_at(image, site);

	/* vmlinux's symbols just after its per-CPU data are stale: modules have theirs there. */
	if (!symbol || (!image_file(image) && !site.section->executable &&
			image_kind(image) == IMAGE_VMLINUX && is_after_percpu(image, site)))
		return false;
	operand->global = (struct global){ symbol->name, image, symbol };
	operand->displacement = (int64_t)(site.offset - symbol->site.offset);
	return true;
}

/* For a displacement that may be a variable's address. */
static void refer_to_address(struct operand *operand, struct image *image)
{
	struct module *module = image_module(image);
	uint64_t address = operand->displacement;
	struct site site;

	if (image_site_at(image, (struct link_address){ address }, &site)) {
		/* In a module's file, addresses come only from relocations. */
		if (image_kind(image) != IMAGE_MODULE || !image_file(image))
			refer_to_site(operand, image, site);
	} else if (module && !image_file(image) &&
		   kernel_site_of(module_kernel(module), (struct address){ address }, &module,
				  &site)) {
		refer_to_site(operand, module_image(module), site);
	}
}

void translate_percpu_offset(struct image *image, struct operand *operand)
{
	if (image_kind(image) != IMAGE_PROGRAM && operand->displacement)
		refer_to_address(operand, image);
}

/* What the decoder found: a %rip-relative operand, a branch's target or a relocation. */
static bool refer_to_target(struct operand *operand, struct image *image, const struct insn *insn)
{
	if (insn->target.section && refer_to_site(operand, image, insn->target))
		return true;
	if (insn->target.section || !insn->target_name)
		return false;
	operand->global = (struct global){ .name = insn->target_name };
	operand->displacement = insn->target_offset;
	return true;
}

static bool has_target(const struct insn *insn)
{
	return insn->target.section || insn->target_name;
}

static struct operand plain(enum reg base, int64_t displacement)
{
	return (struct operand){ .base = base, .index = REG_NONE, .displacement = displacement };
}

static struct operand scaled(enum reg base, enum reg index, int64_t scale)
{
	return (struct operand){ .base = base, .index = index, .scale = scale };
}

static bool looks_like_address(struct image *image, int64_t value)
{
	return image_kind(image) == IMAGE_PROGRAM ? value >= LOWEST_ADDRESS
						  : value < -LOWEST_ADDRESS;
}

static struct operand number_operand(struct image *image, const struct insn *insn, enum reg base,
				     int64_t value)
{
	struct operand operand = plain(base, value);

	if (has_target(insn))
		refer_to_target(&operand, image, insn);
	else if (looks_like_address(image, value))
		refer_to_address(&operand, image);
	return operand;
}

/* %gs adds the CPU's offset, which changes the instance of a variable and not its type. */
static struct operand memory_operand(struct image *image, const struct insn *insn,
				     const x86_op_mem *memory, bool has_immediate)
{
	struct operand operand = scaled(reg_of(memory->base), reg_of(memory->index), memory->scale);
	bool relative = memory->base == X86_REG_RIP;

	operand.displacement = memory->disp;
	if (relative)
		operand.displacement += (int64_t)(insn->detail->address + insn->size);
	if (has_target(insn) && (relative || !has_immediate) &&
	    refer_to_target(&operand, image, insn))
		return operand;
	if (memory->segment == X86_REG_GS && operand.base == REG_NONE)
		translate_percpu_offset(image, &operand);
	else if (looks_like_address(image, operand.displacement))
		refer_to_address(&operand, image);
	return operand;
}

static uint16_t written_registers(const struct decoder *decoder, const struct insn *insn)
{
	uint8_t read_count, written_count;
	cs_regs read, written;
	uint16_t mask = 0;

	if (cs_regs_access(decoder_handle(decoder), insn->detail, read, &read_count, written,
			   &written_count))
		return UINT16_MAX & ~(1U << REG_SP);
	for (size_t i = 0; i < written_count; i++)
		if (reg_of(written[i]) != REG_NONE)
			mask |= 1U << reg_of(written[i]);
	/* capstone 4 forgets that a failed compare-and-exchange loads the accumulator. */
	if (insn->detail->id == X86_INS_CMPXCHG)
		mask |= 1U << REG_AX;
	return mask;
}

static void set(struct op *op, enum op_kind kind, struct operand operand)
{
	op->kind = kind;
	op->operand = operand;
}

static bool is_conditional_move(const struct insn *insn)
{
	return str_starts(insn->detail->mnemonic, "cmov");
}

static void translate_with_number(struct op *op, struct image *image, const struct insn *insn,
				  int64_t number)
{
	switch (insn->detail->id) {
	case X86_INS_MOV:
	case X86_INS_MOVABS:
		set(op, OP_SET, number_operand(image, insn, REG_NONE, number));
		break;
	case X86_INS_ADD:
		set(op, OP_SET, number_operand(image, insn, op->reg, number));
		break;
	case X86_INS_SUB:
		set(op, OP_SET, plain(op->reg, (int64_t) - (uint64_t)number));
		break;
	case X86_INS_SHL:
	case X86_INS_SAL:
		if (number >= 0 && number < 31)
			set(op, OP_SET, scaled(REG_NONE, op->reg, 1L << number));
		break;
	case X86_INS_AND:
		/* Aligning the stack moves it by an unknown amount: any will do that keeps clear.
		 */
		if (op->reg == REG_SP)
			set(op, OP_SET, plain(REG_SP, -REALIGNED_STACK_GAP));
		/* A hash's shift and mask are often folded into one. */
		else if (number > 0 && number < INT32_MAX)
			set(op, OP_MASK, scaled(REG_NONE, REG_NONE, number & -number));
		break;
	}
}

static void translate_with_register(struct op *op, const struct insn *insn, enum reg source)
{
	switch (insn->detail->id) {
	case X86_INS_MOV:
	case X86_INS_MOVSXD:
		set(op, OP_SET, plain(source, 0));
		break;
	case X86_INS_ADD:
		set(op, OP_SET, scaled(op->reg, source, 1));
		break;
	case X86_INS_SUB:
		set(op, OP_SET, scaled(op->reg, source, -1));
		break;
	case X86_INS_XOR:
		if (source == op->reg)
			set(op, OP_SET, plain(REG_NONE, 0));
		break;
	default:
		if (is_conditional_move(insn))
			set(op, OP_SELECT, plain(source, 0));
	}
}

static void translate_with_memory(struct op *op, const struct insn *insn)
{
	if (insn->detail->id == X86_INS_LEA) {
		op->kind = OP_SET;
		op->size = 0;
	} else if (op->size != sizeof(uint64_t)) {
		return;
	} else if (insn->detail->id == X86_INS_MOV) {
		op->kind = OP_LOAD;
	} else if (insn->detail->id == X86_INS_ADD) {
		op->kind = OP_ADD_LOAD;
	} else if (is_conditional_move(insn)) {
		op->kind = OP_SELECT;
	}
}

/* 32-bit arithmetic is followed like 64-bit: it makes the indexes. */
static void translate_into_register(struct op *op, struct image *image, const struct insn *insn)
{
	const cs_x86 *x86 = &insn->detail->detail->x86;
	const cs_x86_op *source = &x86->operands[1];

	op->reg = reg_of(x86->operands[0].reg);
	if (op->reg == REG_NONE || x86->operands[0].size < sizeof(uint32_t))
		return;
	if (x86->op_count == 3 && insn->detail->id == X86_INS_IMUL && source->type == X86_OP_REG)
		set(op, OP_SET, scaled(REG_NONE, reg_of(source->reg), x86->operands[2].imm));
	else if (x86->op_count == 3 && insn->detail->id == X86_INS_IMUL)
		set(op, OP_MASK, scaled(REG_NONE, REG_NONE, x86->operands[2].imm));
	else if (x86->op_count != 2)
		return;
	else if (source->type == X86_OP_IMM)
		translate_with_number(op, image, insn, source->imm);
	else if (source->type == X86_OP_MEM)
		translate_with_memory(op, insn);
	else if (reg_of(source->reg) != REG_NONE)
		translate_with_register(op, insn, reg_of(source->reg));
	if (op->kind == OP_MASK)
		op->size = 0;
}

static void translate_data(struct op *op, struct image *image, const struct insn *insn)
{
	const cs_x86 *x86 = &insn->detail->detail->x86;
	const cs_x86_op *first = &x86->operands[0], *second = &x86->operands[1];
	unsigned int id = insn->detail->id;

	if (id == X86_INS_PUSH || id == X86_INS_POP) {
		op->kind = id == X86_INS_PUSH ? OP_PUSH : OP_POP;
		op->reg = first->type == X86_OP_REG ? reg_of(first->reg) : REG_NONE;
	} else if (id == X86_INS_PUSHFQ || id == X86_INS_POPFQ) {
		op->kind = id == X86_INS_PUSHFQ ? OP_PUSH : OP_POP;
	} else if (id == X86_INS_CDQE) {
		op->clobbers = 0;
	} else if (x86->op_count && first->type == X86_OP_REG) {
		translate_into_register(op, image, insn);
	} else if (x86->op_count && first->type == X86_OP_MEM && id != X86_INS_CMP &&
		   id != X86_INS_TEST && op->size) {
		op->kind = OP_STORE;
		if (id == X86_INS_MOV && second->type == X86_OP_REG)
			op->reg = reg_of(second->reg);
	}
}

struct op translate_insn(struct image *image, const struct decoder *decoder,
			 const struct insn *insn)
{
	struct op op = { .site = insn->site,
			 .length = insn->size,
			 .flow = insn->flow,
			 .reg = REG_NONE,
			 .operand = plain(REG_NONE, 0) };
	const cs_x86 *x86;

	if (insn->flow == FLOW_RETURN)
		op.kind = OP_RETURN;
	if (insn->flow == FLOW_RETURN || insn->flow == FLOW_TRAP)
		return op;
	if (!insn->detail || !insn->detail->detail) {
		op.clobbers = UINT16_MAX & ~(1U << REG_SP);
		return op;
	}
	x86 = &insn->detail->detail->x86;
	if (insn->flow != FLOW_NEXT) {
		op.kind = insn->flow == FLOW_CALL ? OP_CALL : OP_OTHER;
		if (x86->op_count && x86->operands[0].type == X86_OP_IMM) {
			op.target = insn->target;
			refer_to_target(&op.operand, image, insn);
		}
		return op;
	}
	if (insn->detail->id == X86_INS_NOP || str_starts(insn->detail->mnemonic, "prefetch"))
		return op;

	for (size_t i = 0; i < x86->op_count; i++) {
		if (x86->operands[i].type == X86_OP_MEM) {
			op.operand =
				memory_operand(image, insn, &x86->operands[i].mem,
					       x86->operands[x86->op_count - 1].type == X86_OP_IMM);
			op.size = x86->operands[i].size;
		}
	}
	op.clobbers = written_registers(decoder, insn);
	translate_data(&op, image, insn);
	return op;
}
