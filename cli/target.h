/* The options that say which code a command is about, and where its debug files are. */
#pragma once

#include "cli/args.h"
#include "probe/kernel_target.h"

/* -k, --symfs and --source-dir */
extern const struct option_info search_options[];
/* -m, -x and -p */
extern const struct option_info target_options[];

struct search_paths search_paths_from_args(const struct args *args);
struct error *target_from_args(const struct args *args, enum kernel_need need,
			       struct target **target);
/* The kind that the target would take, known before it is opened. */
enum probe_kind probe_kind_from_args(const struct args *args);
