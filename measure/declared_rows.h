/* What the rows of declared waits mean: their names, from their keys, and their callers. */
#pragma once

#include "measure/source.h"
#include "measure/wait_plan.h"

static inline bool type_is_declared(enum wait_type type)
{
	return type == WAIT_DECLARED || type == WAIT_GO_MUTEX;
}

/* Leaves @info without a name while the row's stack or key is not yet known. */
void declared_row_describe(struct session *session, const struct declared_wait *wait,
			   const struct row *row, const struct declared_key *keys,
			   struct row_info *info);
