/* A running process's files, as it sees them: in its own mount namespace, and also once deleted. */
#pragma once

#include <sys/types.h>

#include "util/error.h"
#include "util/text.h"

/* One line of /proc/PID/maps. */
struct mapping {
	uint64_t start, end, file_offset;
	uint64_t device, inode; /* 0 if there is no file */
	bool writable, executable, deleted;
	char *path; /* "" if there is none */
};

struct mapping_list {
	ARRAY_OF(struct mapping);
};

struct error *process_mappings(pid_t pid, struct mapping_list *mappings);
/* Adds the lines of such a listing. @text is cut up. */
void mappings_parse(char *text, struct mapping_list *mappings);
void mappings_free(struct mapping_list *mappings);
/* A path that opens the very file which is mapped, while it is. The caller frees it. */
char *mapping_access_path(pid_t pid, const struct mapping *mapping);
/* An O_PATH descriptor for @path as @pid would resolve it, or as we do if @pid is 0; or -1. */
int process_open_path(pid_t pid, const char *path);
/* The value of one of its environment variables, or NULL. The caller frees it. */
char *process_getenv(pid_t pid, const char *name);
