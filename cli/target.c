#include "cli/target.h"

#include "probe/kernel_target.h"
#include "util/file.h"

const struct option_info search_options[] = {
	{ "vmlinux", 'k', "FILE", "the kernel's file with debug data" },
	{ "symfs", 0, "DIR", "look for debug files under DIR first" },
	{ "source-dir", 's', "DIR", "where the source is" },
	{},
};

const struct option_info target_options[] = {
	{ "module", 'm', "NAME|FILE", "only this kernel module" },
	{},
};

struct search_paths search_paths_from_args(const struct args *args)
{
	return (struct search_paths){ .vmlinux = args_value(args, "vmlinux"),
				      .symfs = args_value(args, "symfs"),
				      .source_dir = args_value(args, "source-dir") };
}

struct error *target_from_args(const struct args *args, enum kernel_need need,
			       struct target **target)
{
	struct search_paths paths = search_paths_from_args(args);

	if (paths.symfs && !file_exists("%s/.", paths.symfs))
		return error_failed("--symfs: %s is not a folder", paths.symfs);
	return kernel_target_new(args_value(args, "module"), &paths, need, target);
}

enum probe_kind probe_kind_from_args(const struct args *args _unused_)
{
	return KPROBE;
}
