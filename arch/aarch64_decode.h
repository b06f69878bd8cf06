/*
 * What the files that decode arm64 share. For arch/ only. They read the fields themselves: capstone
 * 4 knows none of the atomic instructions that every inlined lock has.
 */
#pragma once

#include <string.h>

#include "arch/aarch64.h"

#define NOP 0xd503201fU
#define BTI_C 0xd503245fU
#define SAVE_LINK_FOR_FTRACE 0xaa1e03e9U /* mov x9, x30 */
#define KPROBE_BREAKPOINT 0xd4200080U

/* 0 past the end, which is no instruction. */
static inline uint32_t word_at(struct code_bytes code, size_t index)
{
	uint32_t word = 0;

	if (code.size / sizeof(word) > index)
		memcpy(&word, code.bytes + index * sizeof(word), sizeof(word));
	return word;
}

static inline uint32_t field(uint32_t word, unsigned int high, unsigned int low)
{
	return word << (31 - high) >> (31 - high + low);
}

static inline int64_t signed_field(uint32_t word, unsigned int high, unsigned int low)
{
	return (int32_t)(word << (31 - high)) >> (31 - high + low);
}

static inline bool bit(uint32_t word, unsigned int number)
{
	return word >> number & 1;
}

/* The register that the five bits from @low name. The last is the stack pointer, or else zero. */
static inline int8_t register_or_stack(uint32_t word, unsigned int low)
{
	return (int8_t)field(word, low + 4, low);
}

static inline int8_t register_or_zero(uint32_t word, unsigned int low)
{
	return (int8_t)(register_or_stack(word, low) == XSP ? NO_REGISTER
							    : register_or_stack(word, low));
}

static inline uint32_t register_bit(int8_t reg)
{
	return reg == NO_REGISTER ? 0 : 1U << reg;
}

/* Of adr, or of adrp. */
static inline uint64_t relative_address(uint32_t word, uint64_t own)
{
	uint64_t distance = (uint64_t)signed_field(word, 23, 5) << 2 | field(word, 30, 29);

	return bit(word, 31) ? (own & ~0xfffULL) + (distance << 12) : own + distance;
}

/* Each takes one group of instructions. */
void aarch64_decode_immediate(uint32_t word, uint64_t address, struct insn *insn,
			      struct code_reference *reference);
void aarch64_decode_registers(uint32_t word, struct insn *insn);
void aarch64_decode_transfer(uint32_t word, uint64_t address, struct insn *insn,
			     struct code_reference *reference);

/* These read the bytes without decoding them. */

/* False unless it is a direct call, jump or branch. */
bool aarch64_direct_branch(uint32_t word, uint64_t address, struct raw_branch *branch);
bool aarch64_next_branch(struct code_bytes code, struct raw_branch *branch);
const char *aarch64_uprobe_refusal(struct decoder *decoder, struct code_bytes code,
				   bool *keeps_registers);
size_t aarch64_ftrace_hook_size(struct code_bytes code);
bool aarch64_stub_address(struct code_bytes code, uint64_t *address);
size_t aarch64_ftrace_literal_size(struct code_bytes code);
