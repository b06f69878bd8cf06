/* A part of a process's memory, as /proc/PID/maps and perf's side band tell of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct mapping {
	uint64_t start, end, file_offset;
	uint64_t device, inode; /* 0 if there is no file */
	bool executable, deleted;
	char *path; /* "" if there is none */
};
