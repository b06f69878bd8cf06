/* Tells vector instructions from scalar ones. x86-64. */
#pragma once

#include "symbols/code/insn.h"

/* Whether it moves a whole vector to or from memory, or computes on all of one's elements. */
bool insn_is_vector(struct image *image, const struct insn *insn);
