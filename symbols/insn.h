/* Instructions of an image, decoded by capstone. x86-64. */
#pragma once

#include <capstone/capstone.h>

#include "symbols/image.h"

enum insn_flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_JUMP,
	FLOW_BRANCH, /* a conditional jump */
	FLOW_RETURN, /* also a jump to the kernel's return thunk */
	FLOW_TRAP,   /* int3, ud2, hlt */
};

struct insn {
	struct site site;
	uint8_t size;
	enum insn_flow flow;
	/*
	 * What it refers to: the target of a direct call or jump, a %rip-relative operand, or in a
	 * module's file any relocated operand. @target.section is NULL if that is not in this
	 * image.
	 */
	struct site target;
	/*
	 * The symbol at or around the target, also one that a module imports; or NULL. In code that
	 * is read from the running kernel, it may belong to another module.
	 */
	const char *target_name;
	int64_t target_offset; /* from that symbol */
	/* With operands. Its address is the link address. Valid until the decoder's next use. */
	const cs_insn *detail;
};

struct decoder;

struct error *decoder_new(struct image *image, struct decoder **decoder);
void decoder_free(struct decoder *decoder);
DEFINE_CLEANUP(struct decoder *, decoder_free)
/* For cs_regs_access() and the like. */
csh decoder_handle(const struct decoder *decoder);
/* False if the bytes cannot be read or are no instruction. */
bool decoder_read(struct decoder *decoder, struct site site, struct insn *insn);

/*
 * Fails unless an instruction of @function starts at @offset, and then names the nearest that do.
 * ERROR_UNSUPPORTED means that the code could not be read or decoded that far.
 */
struct error *insn_check_boundary(struct image *image, const struct symbol *function,
				  uint64_t offset);
/* Whether the code at @site starts with endbr64, or with what the kernel overwrites one with. */
bool insn_is_landing_pad(struct image *image, struct site site);
