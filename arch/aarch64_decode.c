/* From arm64's bytes to a struct insn: the groups, and those that branch or compute on vectors. */
#include "arch/aarch64_decode.h"

#define CONDITION_EQUAL 0
#define CONDITION_NOT_EQUAL 1
#define CONDITION_HIGHER 8
#define CONDITION_LOWER_OR_SAME 9
#define READ_SP_EL0 0xd5384100
#define READ_TPIDR_EL1 0xd538d080
#define READ_TPIDR_EL2 0xd53cd040
#define HINT_XPACLRI 7

/* There is no state to keep. */
static struct decoder *decoder_new(void)
{
	return xcalloc(1, 1);
}

static void decoder_free(struct decoder *decoder)
{
	free(decoder);
}

static enum insn_idiom idiom_of_condition(uint32_t condition)
{
	switch (condition) {
	case CONDITION_EQUAL:
		return IDIOM_IF_ZERO;
	case CONDITION_NOT_EQUAL:
		return IDIOM_IF_NOT_ZERO;
	case CONDITION_HIGHER:
		return IDIOM_IF_ABOVE;
	case CONDITION_LOWER_OR_SAME:
		return IDIOM_UNLESS_ABOVE;
	default:
		return IDIOM_NONE;
	}
}

static void decode_direct(uint32_t word, enum insn_flow flow, struct insn *insn)
{
	insn->flow = flow;
	if (flow == FLOW_CALL) {
		insn->writes = 1U << X30;
	} else if (field(word, 31, 24) == 0x54) {
		insn->idiom = idiom_of_condition(field(word, 3, 0));
	} else if (flow == FLOW_BRANCH) {
		insn->reads = register_bit(register_or_zero(word, 0));
		if (bit(word, 25))
			return;
		insn->effect = EFFECT_COMPARE;
		insn->reg = register_or_zero(word, 0);
		insn->idiom = bit(word, 24) ? IDIOM_IF_NOT_ZERO : IDIOM_IF_ZERO;
	}
}

static void decode_indirect(uint32_t word, struct insn *insn)
{
	uint32_t kind = field(word, 23, 21);

	insn->flow = kind == 0 ? FLOW_JUMP : kind == 1 ? FLOW_CALL : FLOW_RETURN;
	insn->indirect = insn->flow != FLOW_RETURN;
	insn->source = register_or_zero(word, 5);
	insn->reads = register_bit(insn->source);
	insn->writes = insn->flow == FLOW_CALL ? 1U << X30 : 0;
}

static void decode_exception(uint32_t word, struct insn *insn)
{
	if (word == KPROBE_BREAKPOINT) {
		insn->reads = ~0U;
		insn->writes = ~(1U << XSP);
	} else if (field(word, 23, 21)) {
		insn->flow = FLOW_TRAP;
		insn->idiom = IDIOM_BUG;
	} else {
		insn->reads = 0x3f | 1U << X8;
		insn->writes = 1U << X0;
	}
}

/* Signing the return address and checking it change nothing that a probe is after. */
static void decode_hint(uint32_t number, struct insn *insn)
{
	if (number == HINT_XPACLRI)
		insn->reads = insn->writes = 1U << X30;
	else if (!number || (number >= 24 && number < 40))
		insn->effect = EFFECT_NONE;
}

static void decode_system(uint32_t word, struct insn *insn)
{
	int8_t reg = register_or_zero(word, 0);
	uint32_t source = word & ~0x1fU;

	if ((word & 0xfffff01f) == NOP) {
		decode_hint(field(word, 11, 5), insn);
		return;
	}
	if (!bit(word, 21)) {
		insn->reads = register_bit(reg);
		return;
	}
	insn->writes = register_bit(reg);
	insn->reg = insn->op.reg = reg;
	if (reg != NO_REGISTER && source == READ_SP_EL0)
		insn->op.kind = OP_CURRENT;
	else if (reg != NO_REGISTER && (source == READ_TPIDR_EL1 || source == READ_TPIDR_EL2))
		insn->op.kind = OP_CPU_OFFSET;
}

static void decode_control(uint32_t word, uint64_t address, struct insn *insn,
			   struct code_reference *reference)
{
	struct raw_branch branch;

	if (aarch64_direct_branch(word, address, &branch)) {
		*reference = (struct code_reference){ true, branch.target };
		decode_direct(word, branch.flow, insn);
	} else if (field(word, 31, 25) == 0x6b) {
		decode_indirect(word, insn);
	} else if (field(word, 31, 24) == 0xd4) {
		decode_exception(word, insn);
	} else if (field(word, 31, 22) == 0x354) {
		decode_system(word, insn);
	} else {
		insn->flow = FLOW_TRAP;
	}
}

/* Scalar floating point uses the vector forms too, to copy, clear and mask a register. */
static bool computes_on_vector(uint32_t word)
{
	return !bit(word, 28) && (word & 0x9f20fc00) != 0x0e201c00 &&
	       (word & 0x9ff80400) != 0x0f000400;
}

static void decode_floating(uint32_t word, struct insn *insn)
{
	uint32_t conversion = field(word, 18, 16), copy = field(word, 14, 11);
	bool reads = false, writes = false;

	if ((word & 0x5f20fc00) == 0x1e200000 || (word & 0x5f200000) == 0x1e000000) {
		reads = conversion == 2 || conversion == 3 || conversion == 7;
		writes = !reads;
	} else if ((word & 0xbfe08400) == 0x0e000400) {
		reads = copy == 1 || copy == 3;
		writes = copy == 5 || copy == 7;
	} else if (computes_on_vector(word)) {
		insn->idiom = IDIOM_VECTOR;
	}
	insn->reads = reads ? register_bit(register_or_zero(word, 5)) : 0;
	insn->writes = writes ? register_bit(register_or_zero(word, 0)) : 0;
}

/* SVE and SME. Whichever fields name general registers, they are among these. */
static void decode_scalable(uint32_t word, struct insn *insn)
{
	bool adds_length = (word & 0xffa0f000) == 0x04205000;

	insn->idiom = IDIOM_VECTOR;
	insn->reads = register_bit(register_or_zero(word, 0)) | 1U << field(word, 9, 5) |
		      1U << field(word, 20, 16);
	insn->writes =
		adds_length ? 1U << field(word, 4, 0) : register_bit(register_or_zero(word, 0));
	insn->memory.present = bit(word, 31);
	insn->memory.written = field(word, 31, 29) == 7;
}

/* What is no instruction traps, so data between a function's instructions ends no decoding. */
static bool decode(_unused_ struct decoder *decoder, struct code_bytes code, struct insn *insn,
		   struct code_reference *reference)
{
	uint32_t word = word_at(code, 0), group = field(word, 28, 25);

	*reference = (struct code_reference){};
	*insn = insn_blank(AARCH64_INSN_SIZE);
	if (code.size < AARCH64_INSN_SIZE || code.address % AARCH64_INSN_SIZE)
		return false;
	if (word == SAVE_LINK_FOR_FTRACE ||
	    (word == KPROBE_BREAKPOINT && aarch64_ftrace_hook_size(code))) {
		insn->effect = EFFECT_NONE;
		insn->writes = 1U << field(SAVE_LINK_FOR_FTRACE, 4, 0);
	} else if (group >> 1 == 4) {
		aarch64_decode_immediate(word, code.address, insn, reference);
	} else if (group >> 1 == 5) {
		decode_control(word, code.address, insn, reference);
	} else if ((group & 5) == 4) {
		aarch64_decode_transfer(word, code.address, insn, reference);
	} else if ((group & 7) == 5) {
		aarch64_decode_registers(word, insn);
	} else if ((group & 7) == 7) {
		decode_floating(word, insn);
	} else if (group == 2 || (!group && bit(word, 31))) {
		decode_scalable(word, insn);
	} else {
		insn->flow = FLOW_TRAP;
		insn->idiom = word ? IDIOM_NONE : IDIOM_ZEROS;
	}
	return true;
}

/* The kernel probes a landing pad itself, and puts no code before a function. */
static size_t none(_unused_ struct code_bytes code)
{
	return 0;
}

const struct arch_code aarch64_code = {
	.decoder_new = decoder_new,
	.decoder_free = decoder_free,
	.decode = decode,
	.uprobe_refusal = aarch64_uprobe_refusal,
	.next_branch = aarch64_next_branch,
	.stub_address = aarch64_stub_address,
	.landing_pad_size = none,
	.ftrace_hook_size = aarch64_ftrace_hook_size,
	.call_thunk_size = none,
	.ftrace_literal_size = aarch64_ftrace_literal_size,
	.alignment = AARCH64_INSN_SIZE,
	.call_size = AARCH64_INSN_SIZE,
	.entry_size = 3UL * AARCH64_INSN_SIZE,
	.builds_addresses = true,
	.has_branch_alternatives = true,
	.atomic_helper_prefix = "__aarch64_",
};
