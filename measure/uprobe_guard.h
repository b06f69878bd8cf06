/*
 * Arming or disarming a uprobe write-locks the mmap_lock of each process that maps its file, in a
 * wait that no signal ends, and holds up every fork() meanwhile. So neither may be done while such
 * a process is stuck.
 */
#pragma once

#include "util/error.h"

struct session;
struct uprobe_guard;

/* Before loading. */
struct uprobe_guard *uprobe_guard_new(struct session *session);
/* Call it before arming any in the open @file. It fails if that would hang. */
struct error *uprobe_guard_check(struct uprobe_guard *guard, int file);
/* Closes the descriptor that keeps one armed, or takes it over if that would hang. */
void uprobe_guard_close(struct uprobe_guard *guard, int fd);
/* Leaves what it has taken over to a process that lives until the stall ends, and says so. */
void uprobe_guard_free(struct uprobe_guard *guard);
