/* A compiled function, reduced to what moves pointers about, and cut into basic blocks. */
#pragma once

#include "symbols/code/insn.h"

/* PERCPU_MODULE_RESERVE: the modules' per-CPU variables follow vmlinux's. */
#define MODULE_PERCPU_SIZE 8192

/* Numbered as DWARF does. */
enum reg {
	REG_NONE = -1,
	REG_AX,
	REG_DX,
	REG_CX,
	REG_BX,
	REG_SI,
	REG_DI,
	REG_BP,
	REG_SP,
	REG_8,
	REG_9,
	REG_COUNT = 16,
};

/* A variable or function. Only the name is known of one that a module's file imports. */
struct global {
	const char *name;
	struct image *image;
	const struct symbol *symbol;
};

/* base + index * scale + global + displacement, of which any may be missing. */
struct operand {
	enum reg base, index;
	int64_t scale, displacement;
	struct global global;
};

enum op_kind {
	OP_OTHER,    /* sets the registers in @clobbers to what cannot be followed */
	OP_SET,	     /* reg = operand */
	OP_MASK,     /* reg = a multiple of operand.scale */
	OP_LOAD,     /* reg = *operand */
	OP_ADD_LOAD, /* reg += *operand */
	OP_STORE,    /* *operand = reg, or something else if there is no reg */
	OP_SELECT,   /* reg = reg or operand; with a size, reg or *operand */
	OP_PUSH,
	OP_POP,
	OP_CALL,
	OP_TAIL_CALL, /* may be conditional */
	OP_RETURN,
};

struct op {
	struct site site;
	uint8_t length;
	enum op_kind kind;
	enum reg reg;
	uint8_t size;	   /* of the memory that @operand addresses; 0 if none is touched */
	uint16_t clobbers; /* a bit a register */
	/* For a call, .global is the callee, or has no name if the call is indirect. */
	struct operand operand;
	enum insn_flow flow;
	struct site target; /* of a jump inside the function */
};

struct index_list {
	ARRAY_OF(uint32_t);
};

struct block {
	uint32_t first, end; /* ops */
	struct index_list sources, targets;
	/* No path from the entry is known to lead here: exception fixups and landing pads. */
	bool detached;
};

struct code {
	struct image *image;
	const struct symbol *function;
	struct {
		ARRAY_OF(struct op);
	} ops; /* by site, except that the function's own come before those of its cold part */
	struct {
		ARRAY_OF(struct block);
	} blocks;
	struct index_list order; /* of the blocks: each after its sources, but for loops */
};

/* Reads an image's functions. */
struct code_reader;

/* NULL if the image's code cannot be decoded. */
struct code_reader *code_reader_new(struct image *image);
void code_reader_free(struct code_reader *reader);
/* The function that covers @site. For a .cold part, that is the one that it was split from. */
const struct symbol *code_function_at(struct code_reader *reader, struct site site);
bool code_read(struct code_reader *reader, const struct symbol *function, struct code *code);
void code_free(struct code *code);

/* The op that covers @site, or NULL. */
const struct op *code_op_at(const struct code *code, struct site site);
const struct block *code_block_of(const struct code *code, const struct op *op);
