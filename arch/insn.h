/* One decoded instruction, in terms that fit any processor. Registers are numbered as in DWARF. */
#pragma once

#include "symbols/elf/address.h"

#define NO_REGISTER (-1)

enum insn_flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_JUMP,
	FLOW_BRANCH, /* a conditional jump */
	FLOW_RETURN, /* also a jump to the kernel's return thunk */
	FLOW_TRAP,   /* int3, ud2, hlt */
};

/* What an instruction does with @reg, @source and @memory. */
enum insn_effect {
	EFFECT_OTHER,
	EFFECT_NONE,	/* a nop or a landing pad */
	EFFECT_COPY,	/* reg = source, which may be widened */
	EFFECT_ADDRESS, /* reg = the address of memory */
	EFFECT_LOAD,	/* reg = memory, which may be widened */
	EFFECT_STORE,	/* memory = source */
	EFFECT_ADD,	/* reg += source */
	EFFECT_COMPARE, /* reg or memory with source */
	EFFECT_PUSH,	/* source or memory */
	EFFECT_POP,	/* reg */
};

/* base + index * scale + displacement. One that is relative to the instruction is its @target. */
struct insn_memory {
	int64_t displacement;
	int8_t base, index;
	uint8_t scale;
	uint8_t size; /* of what is read or written */
	bool present;
	bool written;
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

	enum insn_effect effect;
	int8_t reg;
	int8_t source; /* NO_REGISTER means @constant */
	uint8_t width; /* of the value that is moved or compared, in bytes */
	bool indirect; /* a call or jump through @source, @memory or a retpoline */
	/* The kernel switches it between a nop and a jump to @target. Set by function_decode(). */
	bool jump_label;
	uint32_t writes; /* a bit for each general register; a call's callee is not counted */
	uint32_t reads;	 /* likewise, those whose value it uses */
	int64_t constant;
	struct insn_memory memory;

	/* For symbols/code/insn.h's callers, until the decoder's next use. NULL for AVX-512. */
	const struct cs_insn *detail;
};

static inline bool insn_is_jump(const struct insn *insn)
{
	return insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH;
}

static inline struct site insn_end(const struct insn *insn)
{
	return site_add(insn->site, insn->size);
}
