/*
 * For some processors, clang orders the instructions between two calls or branches anew after it
 * has chosen registers. A variable's change of place then stays behind the instruction that used to
 * precede it, which may be before the value is there, or long after.
 */
#pragma once

#include "symbols/values/home.h"

/* Why @home, from a location list, may be false at the place for that reason; or NULL. */
const char *schedule_doubt(struct value_context *context, const struct variable *variable,
			   struct bits part, const struct home *home);
