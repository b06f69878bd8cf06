/*
 * A CPU's room for stacks and its counters are for one program at a time. The kernel sees to that
 * for each program by itself. When tracepoints and kprobes both begin and end waits, a program that
 * interrupts its counterpart must stand back too.
 */
#pragma once

#include "bpf/programs/tables.h"

static __always_inline bool turn_take(__u32 *busy)
{
	if (unlikely(load(*busy)))
		return false;
	load(*busy) = true;
	barrier();
	return true;
}

static __always_inline void turn_end(__u32 *busy)
{
	barrier();
	load(*busy) = false;
}
