/* A compiled function, reduced to what moves pointers about. */
#pragma once

#include "symbols/code/function.h"

/* PERCPU_MODULE_RESERVE: the modules' per-CPU variables follow vmlinux's. */
#define MODULE_PERCPU_SIZE 8192

/* A variable or function. Only the name is known of one that a module's file imports. */
struct global {
	const char *name;
	struct image *image;
	const struct symbol *symbol;
};

/* base + index * scale + global + displacement, of which any may be missing. */
struct operand {
	int8_t base, index;
	int32_t scale;
	int64_t displacement;
	struct global global;
};

/* An instruction's struct insn_op, with the variable or function that it names. */
struct op {
	struct site site;
	uint8_t length;
	enum op_kind kind;
	enum insn_flow flow; /* FLOW_TRAP for a call that does not return */
	int8_t reg, second;
	bool is_pair;
	int16_t step;	   /* what it then adds to its operand's base */
	uint8_t size;	   /* of the memory that @operand addresses; 0 if none is touched */
	uint32_t clobbers; /* a bit a register */
	/* For a call, .global is the callee, or has no name if the call is indirect. */
	struct operand operand;
};

/* It keeps the blocks of the struct function, but has ops in place of the larger instructions. */
struct code {
	struct image *image;
	const struct symbol *function;
	ARRAY(struct op) ops; /* by link address */
	struct block_list blocks;
	const struct basic_block *entry;
	struct block_indexes order; /* each after its predecessors, but for loops */
};

/* The function that covers @site. For a .cold part, that is the one that it was split from. */
const struct symbol *code_function_at(struct image *image, struct site site);
bool code_read(struct image *image, const struct symbol *symbol, struct code *code);
void code_free(struct code *code);

/* The op that covers @site, or NULL. */
const struct op *code_op_at(const struct code *code, struct site site);
const struct basic_block *code_block_of(const struct code *code, const struct op *op);
/* Makes @operand refer to the variable that it points into, if that is not the one it has. */
void operand_refer_anew(struct image *image, struct operand *operand);
/* Makes @operand refer to the per-CPU variable whose offset is its displacement, if any. */
void operand_refer_to_percpu(struct image *image, struct operand *operand);
