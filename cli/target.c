#include "cli/target.h"

#include "probe/kernel_target.h"
#include "probe/user_target.h"
#include "symbols/user/process_tree.h"
#include "util/file.h"

const struct option_info search_options[] = {
	{ "vmlinux", 'k', "FILE", "the kernel's file with debug data" },
	{ "symfs", 0, "DIR", "look for debug files under DIR first" },
	{ "source-dir", 's', "DIR", "where the source is" },
	{},
};

const struct option_info target_options[] = {
	FILE_OPTIONS,
	{ "pid", 'p', "PID", "the files of this process, by number or name, as it sees them" },
	{},
};

struct search_paths search_paths_from_args(const struct args *args)
{
	return (struct search_paths){ .vmlinux = args_value(args, "vmlinux"),
				      .symfs = args_value(args, "symfs"),
				      .source_dir = args_value(args, "source-dir") };
}

static struct error *check_paths(const struct search_paths *paths)
{
	if (paths->symfs && !file_exists("%s/.", paths->symfs))
		return error_failed("--symfs: %s is not a folder", paths->symfs);
	return NULL;
}

struct error *program_target_from_args(const struct args *args, pid_t pid, struct target **target)
{
	struct search_paths paths = search_paths_from_args(args);

	TRY(check_paths(&paths));
	if (args_value(args, "module") || paths.vmlinux)
		return error_usage("-x and -p are for programs, and cannot be given with -m or -k");
	if (args_value(args, "pid") && !pid)
		return error_usage("-p: %s is no process id", args_value(args, "pid"));
	return user_target_new(args_value(args, "exec"), pid, &paths, target);
}

struct error *kernel_target_from_args(const struct args *args, enum kernel_need need,
				      struct target **target)
{
	struct search_paths paths = search_paths_from_args(args);

	TRY(check_paths(&paths));
	return kernel_target_new(args_value(args, "module"), &paths, need, target);
}

struct error *target_from_args(const struct args *args, enum kernel_need need,
			       struct target **target)
{
	pid_t pid = 0;

	if (probe_kind_from_args(args) == KPROBE)
		return kernel_target_from_args(args, need, target);
	if (args_value(args, "pid"))
		TRY(process_from_text(args_value(args, "pid"), &pid));
	return program_target_from_args(args, pid, target);
}

enum probe_kind probe_kind_from_args(const struct args *args)
{
	return args_value(args, "exec") || args_value(args, "pid") ? UPROBE : KPROBE;
}
