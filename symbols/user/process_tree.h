/* Finding processes by their names and parents. Nothing here waits for a process's locks. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "util/error.h"

/* 0 if it has none, or has ended. */
pid_t process_parent(pid_t pid);
bool process_is_kernel_thread(pid_t pid);
/* @text is a number, or the name that exactly one process has. */
struct error *process_from_text(const char *text, pid_t *pid);
