/* The options that say which code a command is about, and where its debug files are. */
#pragma once

#include "cli/args.h"
#include "symbols/search.h"

/* -k, --symfs and --source-dir */
extern const struct option_info search_options[];
/* -m, -x and -p */
extern const struct option_info target_options[];

struct target;

struct search_paths search_paths_from_args(const struct args *args);
/* With @placing, the target must be what runs on this machine. */
struct error *target_from_args(const struct args *args, bool placing, struct target **target);
