/* Matching a file's symbols to the running kernel's, however the functions were laid out. */
#pragma once

#include "symbols/kernel/kernel.h"

enum match {
	MATCH_NONE, /* the kernel does not have it, or does not say where */
	MATCH_CERTAIN,
	/*
	 * It has duplicate symbols from which it cannot be told apart. Each is paired with a
	 * different one of the kernel's, so that to take them all is right, and to take one is not.
	 */
	MATCH_ONE_OF_DUPLICATES,
};

/* Where a function or variable of the module's image is in memory. */
enum match module_match_symbol(struct module *module, const struct symbol *symbol,
			       struct address *address);
/* For MATCH_ONE_OF_DUPLICATES: adds the duplicate symbols that @symbol could be, itself among them.
 */
void module_duplicates_alike(struct module *module, const struct symbol *symbol,
			     struct symbol_list *alike);
/* Whether the distances within the section are the same in memory as in the image. */
bool module_section_is_rigid(struct module *module, const struct section *section);
