/* Finds the files of the runtimes that are running or start, and gives them their probes. */
#pragma once

#include "measure/probed_files.h"
#include "symbols/user/process.h"

struct runtime_search;

struct declared_waits {
	ARRAY_OF(struct declared_wait);
};

/*
 * It probes the @waits that are rows of the table, in the processes @pids or with none in all. It
 * starts with those that run, and any that @command names, unless NULL. Free it also on failure.
 */
struct error *runtime_search_open(struct probed_files *files, const struct declared_waits *waits,
				  const struct pid_list *pids, char *const *command,
				  struct runtime_search **search);
/* Catches up, and tends the files. */
void runtime_search_step(struct runtime_search *search);
void runtime_search_free(struct runtime_search *search);
