/* What other sources need of the stacks in programs. Only with --user or --wait. */
#pragma once

#include "analysis/user_lock_names.h"
#include "measure/source.h"

/* By the id that the programs have given it; NULL if it is not complete yet. */
const struct user_stack *session_user_stack(struct session *session, uint32_t id);
struct user_namer *session_user_namer(struct session *session);
