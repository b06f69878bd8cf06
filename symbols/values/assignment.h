/*
 * Without views, a variable has one location at an address: that after all the assignments which
 * take no instruction there. One of them may be the probed line's own.
 */
#pragma once

#include "symbols/values/home.h"

/* Whether @insn is some of the line's own work, which the scheduler may put ahead of the place. */
bool computes_on_line(const struct place *place, const struct insn *insn);
/* Whether @home, from a location list, may hold what the place's line is about to assign. */
bool line_may_have_assigned(struct value_context *context, const struct variable *variable,
			    struct bits part, const struct home *home);
/*
 * clang can move `a = b` up to where b is computed, even ahead of the function's entry. Two
 * parameters then seem to start out in one register, as they also do after a call f(x, x).
 */
bool parameter_may_be_another(struct value_context *context, const struct variable *parameter,
			      struct bits part, const struct home *home);
