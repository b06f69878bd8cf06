/* The names that a JIT compiler gives its code, in /tmp/perf-PID.map. */
#pragma once

#include <sys/types.h>

#include "util/text.h"

/* Appends the map of a process, as it is now. False if it has none that can be trusted. */
bool perf_map_read(pid_t pid, struct text *map);
/* The function that holds @address, or NULL. The caller frees it. */
char *perf_map_name(const char *map, uint64_t address);
