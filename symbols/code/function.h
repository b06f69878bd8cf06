/* A compiled function with its split-off parts, as instructions and basic blocks. */
#pragma once

#include "arch/insn.h"
#include "symbols/elf/image.h"

struct block_indexes {
	ARRAY_OF(uint32_t);
};

/* A call that returns does not end a block. */
struct basic_block {
	uint32_t first, end; /* in the function's instructions */
	/* Also by jump tables, jump labels, the kernel's fault fixups, and on after a WARN(). */
	struct block_indexes predecessors, successors;
	bool exits;   /* it can return, or leave by a tail call */
	bool padding; /* it never runs, and so has no edges */
	/* No known way leads here from the entry, as to an exception's landing pad. */
	bool detached;
	/* It ends in an indirect jump that may be no tail call. Its successors are a guess. */
	bool guessed;
};

struct block_list {
	ARRAY_OF(struct basic_block);
};

struct function {
	struct image *image;
	struct symbol_list parts; /* the function's own symbol, then .cold and the like */
	ARRAY(struct insn) insns; /* by link address */
	struct block_list blocks; /* by link address */
	uint32_t entry;		  /* the block at which a call starts */
	bool complete;		  /* all of it could be read and decoded */
};

/*
 * For a split-off part, it gives the function that the part belongs to. It fails if not even the
 * first instruction can be read. The result lives as long as the image.
 */
struct error *function_decode(struct image *image, const struct symbol *symbol,
			      const struct function **function);
/* The same for a pass over a whole image: the result is the caller's, and nothing is kept. */
struct error *function_read(struct image *image, const struct symbol *symbol,
			    struct function **function);
void block_list_free(struct block_list *blocks);
void function_free(struct function *function);
DEFINE_CLEANUP(struct function *, function_free)
/* The function that a .cold part was split from, if that can be told; otherwise @symbol. */
const struct symbol *function_owner(struct image *image, const struct symbol *symbol);

/* The instruction that starts at @site, or NULL. */
const struct insn *function_insn_at(const struct function *function, struct site site);
/* The one that follows @insn in memory, or NULL. */
const struct insn *function_insn_after(const struct function *function, const struct insn *insn);
/* The instruction that covers @site, or NULL. */
const struct insn *function_insn_around(const struct function *function, struct site site);
/* The block of the instruction that has this index. */
const struct basic_block *block_list_find(const struct block_list *blocks, uint32_t index);
const struct basic_block *function_block_of(const struct function *function,
					    const struct insn *insn);
/* Where a direct jump, a branch or a jump label leads, if that is in the function; or NULL. */
const struct insn *function_jump_target(const struct function *function, const struct insn *insn);
/* Whether it returns or is a tail call, which may be conditional. */
bool function_exits_at(const struct function *function, const struct insn *insn);
/* Likewise, but neither conditional nor a jump to what has no name, such as a kprobe's detour. */
bool function_always_exits_at(const struct function *function, const struct insn *insn);
/* Whether control can both run into @insn from before it and jump to it. */
bool function_joins_at(const struct function *function, const struct insn *insn);
/* Whether it calls or jumps to @target directly. */
bool function_leads_to(const struct function *function, struct site target);

static inline uint64_t insn_address(const struct insn *insn)
{
	return site_link(insn->site).value;
}

static inline const struct insn *block_first(const struct function *function,
					     const struct basic_block *block)
{
	return &function->insns.items[block->first];
}

static inline const struct insn *block_last(const struct function *function,
					    const struct basic_block *block)
{
	return &function->insns.items[block->end - 1];
}
