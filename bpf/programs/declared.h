/*
 * What other sources need to know of declared waits. A thread keeps them in a second context, apart
 * from its waits for locks: see declared.bpf.c.
 */
#pragma once

#include "bpf/programs/context.h"

const volatile bool has_declared_waits;

static __always_inline __u64 declared_context_key(__u64 task)
{
	return task + 1;
}

/* If so, its time is already being counted. */
static __always_inline bool task_in_declared_wait(__u64 task)
{
	const struct context *context =
		has_declared_waits ? context_find(declared_context_key(task)) : NULL;

	return context && context->wait_count;
}
