/* The fixed part of a line program's header, in DWARF 2 to 5, 32- or 64-bit. */
#pragma once

#include "symbols/elf/cursor.h"

struct line_header {
	unsigned int version;
	uint8_t offset_size;
	uint8_t instruction_unit; /* addresses advance by multiples of it */
	bool default_is_stmt;
	int8_t line_base;
	uint8_t line_range, first_special;
	const uint8_t *operand_counts; /* of the standard opcodes, from 1 on */
	struct cursor tables;	       /* of directories and files */
	struct cursor program;
};

/* False if it is damaged, or is for a processor with several operations in an instruction. */
bool line_header_read(struct bytes lines, uint64_t offset, struct line_header *header);
