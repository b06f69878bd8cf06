/*
 * Without views, a variable has one location at an address: that after all the assignments which
 * take no instruction there. One of them may be the probed line's own.
 */
#pragma once

#include "symbols/values/home.h"

/* Whether @home, from a location list, may hold what the place's line is about to assign. */
bool line_may_have_assigned(struct context *context, const struct variable *variable,
			    struct bits part, const struct home *home);
