/* One decoded instruction, in terms that fit any processor. Registers are numbered as in DWARF. */
#pragma once

#include <stdbool.h>

#include "util/site.h"

#define NO_REGISTER (-1)

enum __attribute__((packed)) insn_flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_JUMP,
	FLOW_BRANCH, /* a conditional jump */
	FLOW_RETURN, /* also a jump to the kernel's return thunk */
	FLOW_TRAP,
};

/* What an instruction does with @reg, @source and @memory. */
enum __attribute__((packed)) insn_effect {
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

/* What marks an instruction out for those who look for one thing. */
enum __attribute__((packed)) insn_idiom {
	IDIOM_NONE,
	IDIOM_IF_ZERO, /* a branch, by its condition */
	IDIOM_IF_NOT_ZERO,
	IDIOM_IF_ABOVE, /* unsigned */
	IDIOM_UNLESS_ABOVE,
	IDIOM_PAGE,	     /* sets a register to the page of an address, which is its constant */
	IDIOM_TEST_RESULT,   /* compares the int that a call returned with zero */
	IDIOM_ATOMIC_ADD,    /* to memory; it may also subtract, or fetch */
	IDIOM_MOVES_FRAME,   /* saves, sets or restores the frame pointer */
	IDIOM_BUG,	     /* the trap of BUG() and WARN(); others are filler */
	IDIOM_CONSTANT_CALL, /* what the kernel puts in place of a static call that returns 0 */
	IDIOM_VECTOR,	     /* moves a whole vector to or from memory, or computes on all of one */
	IDIOM_ZEROS,	     /* what zero bytes decode as */
};

/* What an instruction does to pointers. Its operand is base + index * scale + displacement. */
enum __attribute__((packed)) op_kind {
	OP_OTHER,      /* sets the registers that it writes to what cannot be followed */
	OP_NONE,       /* changes none */
	OP_SET,	       /* reg = operand */
	OP_MASK,       /* reg = a multiple of scale */
	OP_LOAD,       /* reg = *operand */
	OP_ADD_LOAD,   /* reg += *operand */
	OP_STORE,      /* *operand = reg, or something else if there is no reg */
	OP_SELECT,     /* reg = second, or else itself, or operand; with a size, *operand */
	OP_MULTIPLY,   /* reg = base + index * second * scale */
	OP_CURRENT,    /* reg = the current task */
	OP_CPU_OFFSET, /* reg = what a per-CPU variable's address needs added */
	OP_PUSH,
	OP_POP,
	/* decode() leaves these to whoever knows the function. */
	OP_CALL,
	OP_TAIL_CALL, /* may be conditional */
	OP_RETURN,
};

struct insn_op {
	int64_t displacement;
	int32_t scale;
	enum op_kind kind;
	int8_t reg, base, index, second;
	uint8_t size; /* of the memory that the operand addresses; 0 if none is touched */
	bool is_pair; /* it also loads or stores second, in as much memory after that */
	/* What the displacement may be, besides a number. */
	bool is_target; /* the instruction's target, if it has one */
	bool may_be_address;
	bool per_cpu; /* a per-CPU variable's offset */
};

/* base + index * scale + displacement. One that is relative to the instruction is its @target. */
struct insn_memory {
	int64_t displacement;
	int8_t base, index;
	uint8_t scale;
	uint8_t size; /* of what is read or written */
	bool present;
	bool written;
	bool by_stack_pointer, by_frame_pointer; /* as its base */
};

struct insn {
	/* symbols/code/ fills in these five, from the image. */
	struct site site;
	/*
	 * What it refers to: the target of a direct call or jump, an operand that is relative to
	 * the instruction, or in a module's file any relocated operand. @target.section is NULL if
	 * that is not in this image.
	 */
	struct site target;
	/*
	 * The symbol at or around the target, also one that a module imports; or NULL. In code that
	 * is read from the running kernel, it may belong to another module.
	 */
	const char *target_name;
	int64_t target_offset; /* from that symbol */
	/* The kernel switches it between a nop and a jump to @target. Set only in a function. */
	bool jump_label;

	uint8_t size;
	enum insn_flow flow;
	enum insn_effect effect;
	enum insn_idiom idiom;
	int8_t reg;
	int8_t source; /* NO_REGISTER means @constant */
	int8_t second; /* the other of a pair that is loaded or stored, at @width bytes further on
			*/
	int16_t step;  /* what it adds to its memory's base; a push or pop, to the stack pointer */
	bool sign_extends; /* what it loads, or the index that it adds */
	uint8_t width;	   /* of the value that is moved or compared, in bytes */
	bool indirect;	   /* a call or jump through @source, @memory or a retpoline */
	uint32_t writes;   /* a bit for each general register; a call's callee is not counted */
	uint32_t reads;	   /* likewise, those whose value it uses */
	int64_t constant;
	struct insn_memory memory;
	struct insn_op op;
};

/* One that does nothing known, for a decoder to fill in. */
static inline struct insn insn_blank(uint8_t size)
{
	return (struct insn){
		.size = size,
		.reg = NO_REGISTER,
		.source = NO_REGISTER,
		.second = NO_REGISTER,
		.memory = { .base = NO_REGISTER, .index = NO_REGISTER },
		.op = { .reg = NO_REGISTER,
			.base = NO_REGISTER,
			.index = NO_REGISTER,
			.second = NO_REGISTER },
	};
}

static inline bool insn_is_jump(const struct insn *insn)
{
	return insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH;
}

static inline bool insn_clears_byte(const struct insn *insn)
{
	return insn->effect == EFFECT_STORE && insn->memory.size == 1 &&
	       insn->source == NO_REGISTER && !insn->constant;
}

static inline struct site insn_end(const struct insn *insn)
{
	return (struct site){ insn->site.section, insn->site.offset + insn->size };
}

static inline bool insn_has_target(const struct insn *insn)
{
	return insn->target.section || insn->target_name;
}

/* Whether its memory operand is in the function's stack frame. */
static inline bool insn_in_frame(const struct insn *insn, bool has_frame_pointer)
{
	return insn->memory.by_stack_pointer ||
	       (has_frame_pointer && insn->memory.by_frame_pointer);
}

static inline bool insn_only_moves_frame(const struct insn *insn)
{
	return insn->idiom == IDIOM_MOVES_FRAME;
}

static inline bool insn_sets_frame_pointer(const struct insn *insn)
{
	return insn_only_moves_frame(insn) &&
	       (insn->effect == EFFECT_COPY || insn->effect == EFFECT_ADDRESS);
}
