/* What a kernel function is, going by its name. Only for vmlinux: a module may use any name. */
#pragma once

#include "locks/functions.h"

/* It runs probes and tracepoints. */
bool function_is_tracing(const char *name);
/* It only traces, checks, or lets the scheduler in: its caller does no work by calling it. */
bool function_is_bookkeeping(const char *name);
/*
 * It is itself part of locking or of handling a probe. @file may be NULL. A probe on its lock
 * calls would run inside another probe, or inside the call that it measures.
 */
bool is_probe_machinery(const char *name, const char *file);
/* An inline function that only wraps the locking, such as spin_lock() or inode_lock(). */
bool inline_wraps_locking(const char *name, const char *file);
