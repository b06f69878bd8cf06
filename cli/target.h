/* The options that say which code a command is about, and where its debug files are. */
#pragma once

#include "cli/args.h"
#include "probe/kernel_target.h"

/* -k, --symfs and --source-dir */
extern const struct option_info search_options[];
/* clang-format off */
#define FILE_OPTIONS \
	{ "module", 'm', "NAME|FILE", "only this kernel module" }, \
	{ "exec", 'x', "NAME|FILE", "a program or library, in place of the kernel" }
/* clang-format on */
/* Those and -p */
extern const struct option_info target_options[];

struct search_paths search_paths_from_args(const struct args *args);
struct error *target_from_args(const struct args *args, enum kernel_need need,
			       struct target **target);
/* Its two halves. @pid stands for -p, or is 0. */
struct error *program_target_from_args(const struct args *args, pid_t pid, struct target **target);
struct error *kernel_target_from_args(const struct args *args, enum kernel_need need,
				      struct target **target);
/* The kind that the target would take, known before it is opened. */
enum probe_kind probe_kind_from_args(const struct args *args);
