/*
 * Follows values through a function's registers and stack. Each value is root * scale + offset,
 * where a root is something that the code does not compute by adding: a parameter, a load, a
 * call's result. Equal roots are the same value, so what one use reveals holds for all.
 */
#pragma once

#include "arch/arch.h"
#include "locks/naming/code.h"
#include "util/map.h"

/* How many of the arguments in registers are followed. */
#define ARGUMENT_COUNT 6
#define SLOT_COUNT 32

struct value {
	uint32_t root;
	int32_t scale;
	int64_t offset;
};

enum root_kind {
	ROOT_ZERO,  /* of constants; its index is 0 */
	ROOT_STACK, /* the stack pointer at the entry; its index is 1 */
	ROOT_PARAMETER,
	ROOT_GLOBAL,
	ROOT_LOAD,    /* *left */
	ROOT_SUM,     /* left + right */
	ROOT_RESULT,  /* of a call */
	ROOT_CHOICE,  /* one of several values: paths join, or a move is conditional */
	ROOT_CURRENT, /* the task, where a register has that */
	ROOT_UNKNOWN,
};

struct value_list {
	ARRAY_OF(struct value);
};

struct root {
	enum root_kind kind;
	uint32_t at;  /* the op that made it */
	int location; /* the register or slot where it first was; which parameter or result */
	struct value left, right;
	struct global global;
	struct value_list choices;
};

struct machine_state {
	struct value at[GENERAL_REGISTERS + SLOT_COUNT]; /* the registers, then stack slots */
	int64_t lowest_escape; /* by now, callees may write to the stack from here up */
};

struct call {
	const struct op *op;
	struct value arguments[ARGUMENT_COUNT];
};

struct access {
	const struct op *op;
	struct value address;
	struct value moved; /* the word that was loaded or stored; otherwise 0 */
};

struct flow {
	const struct arch *arch;
	struct code code;
	ARRAY(struct root) roots;
	ARRAY(struct call) calls; /* tail calls too */
	ARRAY(struct access) accesses;
	struct value_list returned;

	/* For flow.c. */
	struct map root_index;
	struct machine_state *entries; /* of each block */
	int64_t slots[SLOT_COUNT];
	size_t slot_count;
	bool recording;
};

/* NULL if the function cannot be read. */
struct flow *flow_new(struct image *image, const struct symbol *function);
void flow_free(struct flow *flow);
/* The state just before @op runs. */
void flow_state_before(struct flow *flow, const struct op *op, struct machine_state *state);
const struct call *flow_call_at(const struct flow *flow, struct site site);

/* Whether it is its root plus a constant, as a pointer is. */
static inline bool value_is_pointer(struct value value)
{
	return value.scale == 1;
}

static inline struct value stack_value(int64_t offset)
{
	return (struct value){ ROOT_STACK, 1, offset };
}
