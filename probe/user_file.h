/*
 * A uprobe belongs to an inode, not to a path. This names an open file to tracefs, and later finds
 * out whether a probe's file is still the one that it was placed in.
 */
#pragma once

#include <sys/types.h>

#include "probe/probe.h"
#include "symbols/elf/elf_file.h"

struct user_file {
	int fd;
	char *path;	    /* as its users see it */
	char *process_path; /* through /proc/PID, if it was found that way; or NULL */
	pid_t pid;
};

void user_file_close(struct user_file *file);
/* Reads the file that is open, whatever its path leads to by now. */
struct error *user_file_read(const struct user_file *file, struct elf_file **elf);
/* Whether @path leads to it. */
bool user_file_is_at(const struct user_file *file, const char *path);
/* Sets the probe's kind, file, identity and location. That is valid while @file is open. */
void user_file_locate(const struct user_file *file, const char *fingerprint, uint64_t offset,
		      struct probe *probe);

/* Marks the uprobes whose file was replaced, changed or deleted. */
void uprobes_check_stale(struct probe_list *probes);
/* Fills in the function and line of the uprobes that have no saved state. */
void uprobes_describe(struct probe_list *probes);

/* Opens a placed uprobe's own file, by whatever way still leads to it. Close it also on failure. */
struct error *uprobe_open_file(const struct probe *probe, struct user_file *file);
/* For a probe at @offset, as tracefs takes it while @file is open. The caller frees it. */
char *user_file_location(const struct user_file *file, uint64_t offset);
