/* From an x86-64 instruction to its op. */
#pragma once

#include "locks/naming/code.h"

/* Leaves jumps as OP_OTHER, with their target in operand.global. */
struct op translate_insn(struct image *image, const struct decoder *decoder,
			 const struct insn *insn);
/* Makes @operand refer to the per-CPU variable whose offset is its displacement, if there is one.
 */
void translate_percpu_offset(struct image *image, struct operand *operand);
