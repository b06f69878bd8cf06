/* Naming a wait that a hook counted. Its part says which lock it is, so no code need be read. */
#pragma once

#include "analysis/row_info.h"

/* As analysis_describe_lock(), for a type with TRAIT_HOOKED. */
void hooked_lock_describe(struct symbolizer *symbolizer, const struct lock_sample *lock,
			  const struct callers *callers, struct row_info *info);
