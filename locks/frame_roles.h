/* What a kernel function is, going by its name. Only for vmlinux: a module may use any name. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/shared.h"

/* It takes, waits for or releases any lock that it is given. */
bool function_is_locking(const char *name);
/* Of the locking functions: it lets a lock go. */
bool function_releases(const char *name);
/* It runs probes and tracepoints. */
bool function_is_tracing(const char *name);
/* Whether a task that sleeps in it waits for a lock, and for which kind. */
bool function_sleeps_for(const char *name, enum wait_type *type, enum wait_mode *mode);
/* An inline function that only wraps the locking, such as spin_lock() or inode_lock(). */
bool inline_wraps_locking(const char *name, const char *file);
