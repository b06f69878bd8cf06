/*
 * A compiler or linker may give one body to several functions of the source whose code is the same.
 * A probe there is hit by the calls of all. Further names of one function, its aliases, do not
 * count.
 */
#pragma once

#include "symbols/dwarf/debuginfo.h"

/* Adds a symbol for each other function of the source that runs the code of @symbol, or it theirs.
 */
void folded_with(struct image *image, const struct symbol *symbol, struct symbol_list *others);
/* Without debug data, these cannot be told from aliases: adds the unlike names at its address. */
void perhaps_folded_with(struct image *image, const struct symbol *symbol,
			 struct symbol_list *others);
/* Whether the debug data shows that a folded function has an inlined copy of a function @name. */
bool folded_function_inlines(struct image *image, const struct symbol *symbol, const char *name);
/* Whether a folded function is defined at the same place in the source as the code's DIE says. */
bool folded_from_same_source(struct image *image, const struct symbol *symbol);
/* The DIE of a folded function, if its code is described by that of another. */
bool folded_definition(struct image *image, const struct symbol *symbol, Dwarf_Die *definition);
/*
 * The symbol of a function whose DIE the linker discarded, if it lives on in the code of another
 * that has no inlined copy of @name.
 */
const struct symbol *folded_host_of(struct image *image, Dwarf_Die *function, const char *name);
/* A stand-in for the symbol of @function, if it lost its own when it was folded with @kept. */
const struct symbol *folded_symbol_of(struct image *image, Dwarf_Die *function,
				      const struct symbol *kept);
