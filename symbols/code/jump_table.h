/* The tables through which a compiled switch statement jumps. */
#pragma once

#include "symbols/code/function.h"

struct jump_table {
	struct site site;
	uint64_t count; /* no more than this */
	uint8_t entry_size;
	/* With an @origin, an entry is a distance from there in units of @scale, and no address. */
	struct site origin;
	int32_t scale;
	bool is_signed;
};

/* For an indirect @jump in the block that starts at @first. It needs none of the function's blocks.
 */
bool jump_table_find(const struct function *function, const struct insn *first,
		     const struct insn *jump, struct jump_table *table);
bool jump_table_entry(struct image *image, const struct jump_table *table, uint64_t index,
		      struct site *target);
