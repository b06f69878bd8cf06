/*
 * A uprobe belongs to an inode, not to a path. This names an open file to tracefs, and later finds
 * out whether a probe's file is still the one that it was placed in.
 */
#pragma once

#include <sys/types.h>

#include "probe/probe.h"
#include "symbols/elf_file.h"

struct user_file {
	int fd;
	char *path;	    /* as its users see it */
	char *process_path; /* through /proc/PID, if it was found through a process; or NULL */
	pid_t pid;
};

void user_file_close(struct user_file *file);
/* Reads the file that is open, whatever its path leads to by now. */
struct error *user_file_read(const struct user_file *file, struct elf_file **elf);
/* Sets the probe's kind, file, identity and location. That is valid while @file is open. */
void user_file_locate(const struct user_file *file, const char *fingerprint, uint64_t offset,
		      struct probe *probe);

/* Marks the uprobes whose file was replaced, changed or deleted. */
void uprobes_check_stale(struct probe_list *probes);
/* Fills in the function and line of the uprobes that have no notes. */
void uprobes_describe(struct probe_list *probes);

/*
 * Opens a placed uprobe's file, and adds a probe for each of @probe's exits, or with !@exits one
 * at its own place. They have a kind and a location, and can be placed while @file is open.
 */
struct error *uprobe_companions(const struct probe *probe, bool exits, struct user_file *file,
				struct probe_list *companions);
