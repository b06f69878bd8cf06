/* Where a function gets its parameters, by its prototype, if its code and debug data agree. */
#pragma once

#include "symbols/values/home.h"

/* The location has the base BASE_ENTRY_VALUE or BASE_FRAME. False unless it is certain. */
bool parameter_as_passed(struct value_context *context, const struct variable *parameter,
			 struct bits part, struct location *location);
/* Where a part of the result is, after the return. Returns a reason, or NULL. */
const char *result_as_returned(struct value_context *context, const struct type *type,
			       struct bits part, struct location *location);
