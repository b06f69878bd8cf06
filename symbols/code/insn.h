/* Single instructions of an image, with their targets found. For a function's, see function.h. */
#pragma once

#include "arch/arch.h"
#include "symbols/elf/image.h"

/* Of the trampoline through which a static call goes. */
#define STATIC_CALL_PREFIX "__SCT__"

/* False if the bytes cannot be read or are no instruction. */
bool insn_read(struct image *image, struct site site, struct insn *insn);
/* The direct call that returns to @site. */
bool insn_call_before(struct image *image, struct site site, struct insn *call);
/* As in struct arch_code. The name is valid until the image's next instruction is read. */
const char *insn_uprobe_refusal(struct image *image, struct site site, bool *keeps_registers);
/* As stub_address() in struct arch_code, for the stub at @site. */
bool insn_stub_address(struct image *image, struct site site, struct link_address *address);
/* Whether the kernel rewrites it as a static call. */
bool insn_is_static_call(const struct insn *insn);
/* Whether it calls ftrace's hook, as a function first does. */
bool insn_calls_ftrace(struct image *image, const struct symbol *function, const struct insn *insn);
/* The size of the landing pad at @site, or of what the kernel overwrites one with; or 0. */
size_t insn_landing_pad_size(struct image *image, struct site site);
/* The size of ftrace's hook, if the function at @site starts with one; or 0. */
size_t insn_hook_size(struct image *image, struct site site);
/* The first site of its function that debug data can describe, if @site is before that. */
struct site site_past_padding(struct image *image, struct site site);
/* The start of its function, if @site is that first one. */
struct site site_before_padding(struct image *image, struct site site);

/*
 * Fails unless an instruction of @function starts at @offset, and then names the nearest that do.
 * ERROR_UNSUPPORTED means that the code could not be read or decoded that far.
 */
struct error *insn_check_boundary(struct image *image, const struct symbol *function,
				  uint64_t offset);

static inline struct code_bytes section_code(const struct section *section)
{
	return (struct code_bytes){ section->bytes,
				    section->executable && section->bytes ? section->size : 0,
				    section->link_start };
}
