/* From the declaration of a global or static variable to the storage that the code really uses. */
#pragma once

#include "symbols/values/variable.h"

/* The DIE that has the location or value of the variable that @declaration declares. */
bool binding_definition(const struct place *place, Dwarf_Die *declaration, bool global,
			Dwarf_Die *definition);
/* A global, as its definition describes it if that is in reach. */
struct variable binding_variable(const struct place *place, Dwarf_Die *declaration);
/* The DIE of the variable with external linkage that has this symbol. */
bool binding_find_global(struct image *image, const char *symbol, Dwarf_Die *die);
/* Where an `extern` variable starts. Returns a reason, as in symbols/values/expression.h, or NULL.
 */
const char *binding_of_external(const struct place *place, Dwarf_Die *declaration,
				struct location *location);
/* Leads a location through the GOT, if the loader may bind the variable to another file's. */
const char *binding_follow_loader(const struct place *place, struct location *location);
