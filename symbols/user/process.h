/* A running process's files, as it sees them: in its own mount namespace, and also once deleted. */
#pragma once

#include <sys/types.h>

#include "util/errand.h"
#include "util/error.h"
#include "util/mapping.h"
#include "util/text.h"

/* What /proc puts after the path of a file that no longer has it. */
#define DELETED_MARK " (deleted)"

struct mapping_list {
	ARRAY_OF(struct mapping);
};

struct pid_list {
	ARRAY_OF(pid_t);
};

/* Every id is in lprobe's pid namespace. Any thread's id stands for its process. */

void process_list(struct pid_list *pids);
void process_threads(pid_t pid, struct pid_list *tids);
/* @tid itself if there is no such thread. */
pid_t process_of_thread(pid_t tid);
/* The id that a thread has in its own pid namespace, or 0. */
pid_t thread_inner_id(pid_t tid);
/* A thread that has not exited, as the first may have; 0 if there is none. */
pid_t process_live_thread(pid_t pid);
/* /proc/TID/@name, for such a thread. The caller frees it. */
char *process_path(pid_t pid, const char *name);
/* For the path /proc/PID/NAME, returns PID and sets *@name; 0 for any other. */
pid_t path_process(const char *path, const char **name);

/*
 * Its maps, memory and environment are behind its mmap_lock, which may be held for good. They are
 * read in an errand, and whoever asks goes without when that is late.
 */
#define PROCESS_PATIENCE_NS 1000000000ULL

/* The data of such an errand. */
struct guarded_file {
	pid_t pid;
	const char *name;
	uint64_t offset, size; /* a size of 0: all of it */
	struct text text;
	struct error *err;
	uint64_t read_ns;
};

/* For one who will not wait. The caller drops it. */
struct errand *process_ask_for_maps(pid_t pid);
bool process_read(pid_t pid, uint64_t address, void *into, size_t size);
struct error *process_mappings(pid_t pid, struct mapping_list *mappings);
/* Adds the lines of such a listing. @text is cut up. */
void mappings_parse(char *text, struct mapping_list *mappings);
void mappings_free(struct mapping_list *mappings);
/* A path that opens the very file which is mapped, while it is. The caller frees it. */
char *mapping_access_path(pid_t pid, const struct mapping *mapping);
/* An O_PATH descriptor for that file, or -1. */
int mapping_open(pid_t pid, const struct mapping *mapping);
/* An O_PATH descriptor for @path as @pid would resolve it, or as we do if @pid is 0; or -1. */
int process_open_path(pid_t pid, const char *path);
/* The value of one of its environment variables, or NULL. The caller frees it. */
char *process_getenv(pid_t pid, const char *name);
