/* A compiled function with its .cold pieces, as a list of instructions and the ways between them.
 */
#pragma once

#include "symbols/code/insn.h"

/* What the lock finder needs to know of an instruction's operands. */
enum shape {
	SHAPE_OTHER,
	SHAPE_NOP,
	SHAPE_LABEL,	    /* a jump label that is switched on */
	SHAPE_PATCHED_CALL, /* a static call, on which the kernel allows no probe */
	SHAPE_TEST_RESULT,  /* test %eax,%eax */
	SHAPE_IF_ZERO,
	SHAPE_IF_NOT_ZERO,
	SHAPE_CALL_THROUGH, /* call *MEMORY */
	SHAPE_CLEAR_BYTE,   /* movb $0,MEMORY */
	SHAPE_LOCKED_ADD,   /* also sub and xadd */
};

struct instruction {
	struct site site;
	uint8_t size;
	enum insn_flow flow;
	enum shape shape;
	/* As in struct insn. For a jump label that is switched off, @target is where it would go.
	 */
	struct site target;
	const char *target_name;
	int64_t target_offset;
	/* A memory operand of the form DISPLACEMENT(%base); else @base is NULL. */
	const char *base;
	int64_t displacement;
};

struct body {
	const struct symbol *function;
	struct symbol_list pieces; /* the function first */
	struct {
		ARRAY_OF(struct instruction);
	} code;
	bool complete; /* all of it could be read and decoded */
};

/* Reads the functions of one image. */
struct body_reader {
	struct image *image;
	struct decoder *decoder;
};

struct error *body_reader_open(struct body_reader *reader, struct image *image);
void body_reader_close(struct body_reader *reader);
void body_read(struct body_reader *reader, const struct symbol *function, struct body *body);
void body_free(struct body *body);

/* The instruction that starts at @site, or NULL. */
const struct instruction *body_at(const struct body *body, struct site site);
const struct instruction *body_after(const struct body *body, const struct instruction *insn);
/* Where a jump, a branch or a jump label leads, if that is in the body; or NULL. */
const struct instruction *body_target(const struct body *body, const struct instruction *insn);
/* Whether it returns, or always jumps to another function. */
bool body_exits_at(const struct body *body, const struct instruction *insn);
