/*
 * A package of split units (.dwp), which libdw reads only from 0.191 on. Its sections are copied
 * to a file in memory, whose section table is then narrowed to one unit's parts: that is a .dwo.
 * A .dwo itself is taken as a package of one, so that its sections can be unpacked for libdw.
 */
#pragma once

#include "symbols/elf/elf_file.h"

struct dwp;

struct error *dwp_new(struct elf_file *file, struct dwp **dwp);
void dwp_free(struct dwp *dwp);
DEFINE_CLEANUP(struct dwp *, dwp_free)

/* A descriptor of the unit's .dwo, good until the next call; or -1 if there is no such unit. */
int dwp_select(struct dwp *dwp, uint64_t unit_id);
