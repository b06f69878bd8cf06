/*
 * Picks the few DWARF units that can matter to a search, so that libdw reads only those. It hops
 * over each unit's top-level DIEs on all cores, and takes any unit that it does not understand.
 */
#pragma once

#include <stdatomic.h>

#include "symbols/dwarf/debuginfo.h"

/* Adds the units that may define or inline a function whose name matches the glob. */
void skim_for_function(struct debuginfo *info, const char *pattern, struct die_list *units);
/* Adds the units that may define a variable of this name. */
void skim_for_variable(struct debuginfo *info, const char *name, struct die_list *units);
/* Adds the units that may define a struct or union, as @tag says, of this name. */
void skim_for_type(struct debuginfo *info, int tag, const char *name, struct die_list *units);
/* Adds the units whose line tables may list a file with this base name, which is no glob. */
void skim_for_file(struct debuginfo *info, const char *base_name, struct die_list *units);
/* Lets libdw read every unit's header, as it must to reach the last, and unmaps them again. */
void skim_unit_headers(struct debuginfo *info, const atomic_bool *cancelled);
