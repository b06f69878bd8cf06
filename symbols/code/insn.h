/* Instructions of an image, decoded by capstone. x86-64. */
#pragma once

#include <capstone/capstone.h>

#include "arch/insn.h"
#include "symbols/elf/image.h"

struct decoder;

struct error *decoder_new(struct image *image, struct decoder **decoder);
void decoder_free(struct decoder *decoder);
DEFINE_CLEANUP(struct decoder *, decoder_free)
/* For cs_regs_access() and the like. */
csh decoder_handle(const struct decoder *decoder);
/* False if the bytes cannot be read or are no instruction. */
bool decoder_read(struct decoder *decoder, struct site site, struct insn *insn);
/* The same, but also for the newer instructions that capstone lacks, which get no detail. */
bool decoder_read_any(struct decoder *decoder, struct site site, struct insn *insn);
/* One that the image keeps, for a caller that needs no detail once it has called other code. */
struct error *image_decoder(struct image *image, struct decoder **decoder);
/* The length of the VEX or EVEX instruction at @code, and its opcode; 0 for any other. */
size_t vector_insn_length(const uint8_t *code, size_t size, uint8_t *opcode);
/* The register in which a call passes it. */
int insn_first_argument(void);
/* Whether its memory operand is in the function's stack frame. */
bool insn_in_frame(const struct insn *insn, bool has_frame_pointer);
/* Whether it saves, sets or restores the frame pointer. */
bool insn_only_moves_frame(const struct insn *insn);

typedef void jump_visitor(void *context, struct site from, struct site to);
/* Visits whatever looks like a direct jump, without decoding: far quicker, but some are none. */
void insn_scan_jumps(struct image *image, const struct section *section, jump_visitor *visit,
		     void *context);
/* Whether a branch is taken if the unsigned value that was compared is the greater. */
bool insn_branches_if_above(struct image *image, const struct insn *insn);

/*
 * Fails unless an instruction of @function starts at @offset, and then names the nearest that do.
 * ERROR_UNSUPPORTED means that the code could not be read or decoded that far.
 */
struct error *insn_check_boundary(struct image *image, const struct symbol *function,
				  uint64_t offset);
/* Whether the code at @site starts with endbr64, or with what the kernel overwrites one with. */
bool insn_is_landing_pad(struct image *image, struct site site);
