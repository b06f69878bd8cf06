/* The options that choose tasks and CPUs. */
#pragma once

#include "cli/args.h"
#include "measure/session.h"

/* For a table of options that also has --pid. */
/* clang-format off */
#define TASK_OPTIONS(only) \
	{ "children", 0, NULL, "with --pid, their descendants too; without, only COMMAND and its descendants" }, \
	{ "tid", 0, "TID,...", only " of these threads" }, \
	{ "cpu", 'C', "CPU,...", only " that begin on these CPUs, such as 0,4-7" }, \
	{ "cgroup", 0, "PATH,...", only " in these cgroups and below them" }
/* clang-format on */

struct error *task_filters_parse(const struct args *args, struct session_filters *filters);
