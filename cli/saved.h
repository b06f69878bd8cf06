/* What `report` and `diff` share: reading saved recordings through the command line's filters. */
#pragma once

#include "cli/args.h"
#include "views/view.h"

/* --pid, --tid, --cpu, --cgroup, --type, --lock, --caller and --probes */
extern const struct option_info saved_options[];

/* Fails if the words name standard input twice. */
struct error *saved_check_words(const struct args *args);
/* The caller frees *@recording, also after a failure. */
struct error *saved_load(const struct args *args, const char *path, enum group_by by,
			 struct recording **recording);
