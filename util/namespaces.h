/* lprobe's own namespaces, and what it takes to get the same answers in all of them. */
#pragma once

#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"

/*
 * Call it once, before there is a second thread. If /proc is that of another pid namespace, the
 * process moves to a mount namespace in which it is its own. It also sets the clock's offset.
 */
void namespaces_settle(void);
/* Fails if /proc still numbers processes otherwise than lprobe does. */
struct error *namespaces_check_proc(void);
/* open() and posix_spawnp(), among the mounts that the user sees. */
int namespaces_open(const char *path, int flags);
int namespaces_spawn(pid_t *child, const char *file, const posix_spawn_file_actions_t *actions,
		     const posix_spawnattr_t *attributes, char *const arguments[],
		     char *const environment[]);

/* The inode of a process's namespace of this @kind, such as "mnt"; 0 if it cannot be read. */
uint64_t namespace_of(pid_t pid, const char *kind);
/* Whether lprobe is in another than the machine's first. */
bool in_pid_namespace(void);
bool in_user_namespace(void);

/* A descriptor for a new mount of a file system, which no path leads to; or -1. */
int mount_detached(const char *type);
