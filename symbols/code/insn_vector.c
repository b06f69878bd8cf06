#include "symbols/code/insn_vector.h"

#include <capstone/capstone.h>
#include <string.h>

#define VECTOR_SIZE 16

/* Scalar floating point uses the packed forms too, to copy, clear and mask a register. */
static bool is_packed(const char *mnemonic)
{
	static const char *const shared[] = { "mov", "xor", "pxor", "and", "or", "blend" };

	mnemonic += *mnemonic == 'v';
	for (size_t i = 0; i < ARRAY_SIZE(shared); i++)
		if (str_starts(mnemonic, shared[i]))
			return false;
	return *mnemonic == 'p' || str_ends(mnemonic, "ps") || str_ends(mnemonic, "pd");
}

bool insn_is_vector(struct image *image, const struct insn *insn)
{
	struct decoder *decoder = NULL;
	struct insn again;

	if (insn->flow != FLOW_NEXT || insn->effect == EFFECT_NONE ||
	    insn->effect == EFFECT_ADDRESS || error_ignore(image_decoder(image, &decoder)))
		return false;
	/* What capstone lacks is nearly all AVX-512. */
	if (!decoder_read(decoder, insn->site, &again))
		return true;
	/* A constant is read whole even for a scalar's sign or mask. */
	if (insn->memory.size >= VECTOR_SIZE && insn->memory.base != NO_REGISTER &&
	    !insn_in_frame(insn, false))
		return true;
	return strstr(again.detail->op_str, "mm") && is_packed(again.detail->mnemonic);
}
