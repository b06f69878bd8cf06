/* A variable's home: where the debug data says that it is, before that is checked. */
#pragma once

#include "symbols/values/dataflow.h"
#include "symbols/values/expression.h"
#include "symbols/values/variable.h"

/* A place, and its function's dataflow once that is needed. Start with only @place. */
struct value_context {
	const struct place *place;
	struct dataflow *flow;
	bool decoded;
};

void context_free(struct value_context *context);
/* NULL if the function cannot be decoded. */
const struct dataflow *context_flow(struct value_context *context);

struct home {
	struct location location;
	bool whole_scope;	 /* the one location that the variable has */
	struct list_range range; /* otherwise */
	/* What is read first: a register, or a part of the stack. Its size is 0 if it is neither.
	 */
	struct cell cell;
};

/* @place is in the context's function. Returns a reason, as in symbols/values/expression.h, or
 * NULL. */
const char *home_at(struct value_context *context, const struct place *place,
		    const struct variable *variable, struct bits part, struct home *home);
/* Whether it is in the stack frame that the function itself makes. */
bool home_is_in_own_frame(const struct home *home);
/* The same value before its cell is filled: in the register that @history says it comes from. */
struct location home_before_filling(const struct home *home, const struct cell_history *history);

/* Whether the line table puts @site before the end of the prologue of the place's function. */
bool is_in_prologue(const struct place *place, struct site site);
bool is_compiled_by_gcc(const struct place *place);
/* Whether the compiler followed it from one register to the next. */
bool home_is_tracked(const struct place *place, const struct home *home);
