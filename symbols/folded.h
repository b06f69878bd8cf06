/*
 * A compiler or linker may give one body to several functions of the source whose code is the same.
 * A probe there is hit by the calls of all. Further names of one function, its aliases, do not
 * count.
 */
#pragma once

#include "symbols/debuginfo.h"

/* Adds a symbol for each other function of the source that runs the code of @symbol, or it theirs.
 */
void folded_with(struct image *image, const struct symbol *symbol, struct symbol_list *others);
/* Without debug data, these cannot be told from aliases: adds the unlike names at its address. */
void perhaps_folded_with(struct image *image, const struct symbol *symbol,
			 struct symbol_list *others);
/* Whether the debug data shows that a folded function has an inlined copy of a function @name. */
bool folded_function_inlines(struct image *image, const struct symbol *symbol, const char *name);
/* The symbol of a function whose DIE the linker discarded, if it lives on in another's code. */
const struct symbol *folded_symbol_of(struct image *image, Dwarf_Die *function);

void folding_free(struct image *image);
