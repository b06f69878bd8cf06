/* Which of a program's instructions can take a uprobe, and where a function starts and ends. */
#pragma once

#include "symbols/elf/image.h"

struct offset_list {
	ARRAY_OF(uint64_t);
};

/* Offsets are from the start of @function. */

/*
 * The kernel cannot step over some instructions. This moves *@offset past them where every
 * execution goes on to the next with its registers unchanged, and fails where not.
 */
struct error *code_find_probeable(struct image *image, const struct symbol *function,
				  uint64_t *offset);
/* A Go function starts again after its stack has grown. This is where it has got past that. */
uint64_t code_after_stack_check(struct image *image, const struct symbol *symbol);
/* Whether a jump inside the function goes to @offset. */
bool code_has_jump_to(struct image *image, const struct symbol *symbol, uint64_t offset);
/* Whether it calls or jumps to @target directly. */
bool code_leads_to(struct image *image, const struct symbol *symbol, struct site target);
/* Adds the link address of each place outside the function that it jumps to or through. */
void code_tail_calls(struct image *image, const struct symbol *symbol, struct offset_list *targets);
