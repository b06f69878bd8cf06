/*
 * Arming or disarming a uprobe write-locks the mmap_lock of each process that maps its file, and
 * holds up every fork() meanwhile. One process that is stuck with that lock would stop the machine.
 */
#pragma once

#include <sys/types.h>

#include "bpf/aggregator.h"

struct stuck_process {
	uint32_t pid;
	uint32_t program_inode; /* its low half */
};

/* Zeroed, it is ready. */
struct stuck_processes {
	ARRAY_OF(struct stuck_process);
	uint64_t found_ns;
};

void stuck_processes_prepare(struct aggregator *aggregator);
/* A stuck process that maps the file, or may; 0 if there is none. @known saves repeated looks. */
pid_t stuck_process_of_file(struct aggregator *aggregator, struct stuck_processes *known, int fd,
			    bool is_library);
