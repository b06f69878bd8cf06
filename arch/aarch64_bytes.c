/* What arm64's bytes tell without being decoded in full. */
#include "arch/aarch64_decode.h"

/* How far a store-exclusive is looked for. The processor's manual allows 128 bytes. */
#define EXCLUSIVE_REACH 32

bool aarch64_direct_branch(uint32_t word, uint64_t address, struct raw_branch *branch)
{
	int64_t distance;

	branch->flow = FLOW_BRANCH;
	if (field(word, 30, 26) == 0x05) {
		branch->flow = bit(word, 31) ? FLOW_CALL : FLOW_JUMP;
		distance = signed_field(word, 25, 0);
	} else if (field(word, 31, 24) == 0x54 || field(word, 30, 25) == 0x1a) {
		distance = signed_field(word, 23, 5);
	} else if (field(word, 30, 25) == 0x1b) {
		distance = signed_field(word, 18, 5);
	} else {
		return false;
	}
	branch->size = AARCH64_INSN_SIZE;
	branch->target = address + distance * AARCH64_INSN_SIZE;
	return true;
}

bool aarch64_next_branch(struct code_bytes code, struct raw_branch *branch)
{
	for (size_t at = branch->offset + branch->size; at + AARCH64_INSN_SIZE <= code.size;
	     at += AARCH64_INSN_SIZE) {
		if (aarch64_direct_branch(word_at(code, at / AARCH64_INSN_SIZE), code.address + at,
					  branch)) {
			branch->offset = at;
			return true;
		}
	}
	return false;
}

static bool is_exclusive(uint32_t word)
{
	return field(word, 29, 23) == 0x10;
}

/* A trap between a load-exclusive and its store makes the store fail, each time that it is tried.
 */
static bool precedes_store_exclusive(struct code_bytes code)
{
	for (size_t i = 1; i < EXCLUSIVE_REACH; i++) {
		uint32_t word = word_at(code, i);

		if (is_exclusive(word))
			return !bit(word, 22) && (bit(word, 31) || !bit(word, 21)); /* not casp */
		if (!word || field(word, 30, 26) == 0x05 || field(word, 31, 25) == 0x6b)
			break;
	}
	return false;
}

static bool is_unsteppable_hint(uint32_t word)
{
	uint32_t number = field(word, 11, 5);

	return number && number != 7 && (number < 8 || number > 14 || number % 2) &&
	       (number < 24 || number > 38 || (number > 32 && number % 2));
}

const char *aarch64_uprobe_refusal(_unused_ struct decoder *decoder, struct code_bytes code,
				   bool *keeps_registers)
{
	uint32_t word = word_at(code, 0);

	*keeps_registers = false;
	if (is_exclusive(word) || (field(word, 31, 26) != 0x05 && field(word, 31, 25) != 0x6b &&
				   precedes_store_exclusive(code)))
		return "part of an exclusive access";
	/* Before Linux 6.12, the kernel can fault as it does this in a program's place. */
	if ((word & 0x3b000000) == 0x18000000)
		return "a load of a literal";
	if (field(word, 31, 24) == 0xd4)
		return "a system call or trap";
	if (field(word, 31, 25) == 0x6b && bit(word, 11))
		return "an authenticated branch";
	if ((word & 0xfffff01f) == NOP) {
		*keeps_registers = true;
		return is_unsteppable_hint(word) ? "a hint" : NULL;
	}
	if (field(word, 31, 20) == 0xd51 || (word & 0xfff8f01f) == 0xd500401f) {
		*keeps_registers = true;
		return "msr";
	}
	return (word & 0x3b200c00) == 0x19000400 ? "a copy or fill of memory" : NULL;
}

/* Two nops in a file. In memory the first saves the link register, and the second may be a call. */
size_t aarch64_ftrace_hook_size(struct code_bytes code)
{
	size_t at = word_at(code, 0) == BTI_C;
	uint32_t first = word_at(code, at), second = word_at(code, at + 1);

	if (first == NOP ? second != NOP
			 : (first != SAVE_LINK_FOR_FTRACE && first != KPROBE_BREAKPOINT) ||
				   (second != NOP && field(second, 31, 26) != 0x25))
		return 0;
	return (at + 2) * AARCH64_INSN_SIZE;
}

/* adrp x16; in a program, ldr x17; add x16; and a jump. */
bool aarch64_stub_address(struct code_bytes code, uint64_t *address)
{
	size_t at = word_at(code, 0) == BTI_C;
	uint32_t page = word_at(code, at), add;

	*address = relative_address(page, code.address + at * AARCH64_INSN_SIZE);
	at += (word_at(code, at + 1) & 0xffc003ff) == 0xf9400211;
	add = word_at(code, at + 1);
	*address += field(add, 21, 10);
	return (page & 0x9f00001f) == (0x90000000 | X16) && (add & 0xffc003ff) == 0x91000210;
}

/* The upper half of a pointer into the kernel is no instruction. */
size_t aarch64_ftrace_literal_size(struct code_bytes code)
{
	return code.size == sizeof(uint64_t) && word_at(code, 1) >= 0xfff00000 ? code.size : 0;
}
