/* What the files of x86-64 share. For arch/ only. */
#pragma once

#include "arch/arch.h"

/* The registers, by their DWARF numbers. */
enum {
	AX,
	DX,
	CX,
	BX,
	SI,
	DI,
	BP,
	SP,
	R8,
	R9,
	R10,
	R11,
	R12,
	RETURN_ADDRESS = 16,
	XMM0,
	ST0 = 33,
};

extern const struct arch arch_x86_64;
extern const struct arch_code x86_64_code;
extern const struct arch_calls x86_64_calls;
extern const int x86_64_arguments[6];

enum operand_kind x86_64_parse_operand(char *text, struct marker_operand *operand);
