/* What the files that decode a function share. */
#pragma once

#include "symbols/code/function.h"

/* Cuts the instructions into blocks, and connects those. */
void function_find_blocks(struct function *function);
/* Whether the direct call @insn is known not to return. With @look_inside, its callee is read. */
bool call_never_returns(struct image *image, const struct insn *insn, bool look_inside);
