/*
 * Arming or disarming a uprobe write-locks the mmap_lock of each process that maps its file, in a
 * wait that no signal ends, and holds up every fork() meanwhile. So neither may be done while such
 * a process is stuck.
 */
#pragma once

#include "util/error.h"

struct session;
struct uprobe_guard;

/* Before loading. The session has one, and any thread may use it. */
struct uprobe_guard *session_uprobe_guard(struct session *session);
/* Call it before arming any in the open @file. It fails if that would hang. */
struct error *uprobe_guard_check(struct uprobe_guard *guard, int file);
/* Closes the descriptor that keeps one armed, or puts that off if it would hang. */
void uprobe_guard_close(struct uprobe_guard *guard, int fd);
/*
 * Call it before anything is detached; @guard may be NULL. If that would hang, a process that lives
 * until the stall ends keeps it all attached, and a warning says so.
 */
void uprobe_guard_end(struct uprobe_guard *guard);
void uprobe_guard_free(struct uprobe_guard *guard);
