/* What the files of arm64 share. For arch/ only. */
#pragma once

#include "arch/arch.h"

/* The registers, by their DWARF numbers. Up to 30 those are also an instruction's. */
enum {
	X0,
	X1,
	X8 = 8,
	X16 = 16,
	X18 = 18,
	X19,
	X29 = 29,
	X30,
	XSP,
	V0 = 64,
};

#define AARCH64_ARGUMENTS 8
#define AARCH64_INSN_SIZE 4

extern const struct arch arch_aarch64;
extern const struct arch_code aarch64_code;
extern const struct arch_calls aarch64_calls;

enum operand_kind aarch64_parse_operand(char *text, struct marker_operand *operand);
void aarch64_describe_memory(const struct memory_reader *reader, struct arch_memory *memory);
unsigned int aarch64_address_bits(void);
