/* Whether a symbol is where calls arrive, with their return address on top of the stack. */
#pragma once

#include "symbols/elf/image.h"

struct site_list {
	ARRAY_OF(struct site);
};

/*
 * Fails unless a return probe may replace the top of the stack at @symbol. A program's unwind data
 * must show that it may. The kernel's, which not every kernel has, must not show that it may not.
 */
struct error *call_entry_check(struct image *image, const struct symbol *symbol);
/*
 * If the function's first instruction is in a loop, adds the places after that, of which each call
 * passes one. Adds none if there are no such places.
 */
void call_entry_loop_exits(struct image *image, const struct symbol *symbol,
			   struct site_list *exits);
/* Whether all that @symbol does is to jump to another function, and where. */
bool symbol_only_jumps(struct image *image, const struct symbol *symbol, struct site *target);
