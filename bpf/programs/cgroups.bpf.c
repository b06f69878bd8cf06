/* The names of cgroups, from the kernel itself: a container's mounts show only a part of them. */
#include "bpf/programs/context.h"

#define CSS_ONLINE 2

struct cgroup_view cgroup_view;

/* Run by hand. Describes the cgroup at args[0]; with 0, the root of lprobe's cgroup namespace. */
SEC("raw_tp")
int lp_cgroup_view(const __u64 *args)
{
	__u64 cgroup = args[0], node;

	if (!cgroup) {
		cgroup = read_member(bpf_get_current_task(), struct task_struct, nsproxy);
		cgroup = read_member(cgroup, struct nsproxy, cgroup_ns);
		cgroup = read_member(cgroup, struct cgroup_namespace, root_cset);
		cgroup = read_member(cgroup, struct css_set, dfl_cgrp);
	}
	node = read_member(cgroup, struct cgroup, kn);
	cgroup_view.parent = read_member(cgroup, struct cgroup, self.parent);
	cgroup_view.id = read_member(node, struct kernfs_node, id);
	bpf_probe_read_kernel_str(cgroup_view.name, sizeof(cgroup_view.name),
				  (const void *)read_member(node, struct kernfs_node, name));
	/* Last: if it has not been removed even now, all of that was its own. */
	return !(read_member_u32(cgroup, struct cgroup, self.flags) & CSS_ONLINE);
}

/* The kernel fires the tracepoint under a lock, so one is enough. */
union cgroup_path made_path;

__noinline int cgroup_adopt(__u64 index, __u64 id)
{
	struct wanted_cgroup *wanted = element(globals.cgroups, index);

	if (!wanted)
		return 0;
	for (__u64 i = 0; i < sizeof(made_path) / sizeof(__u64); i++)
		if (wanted->path.words[i] != made_path.words[i])
			return 0;
	wanted->id = id;
	return 0;
}

/* A service that restarts gets a new cgroup at its old path. No task can be in it yet. */
SEC("raw_tp/cgroup_mkdir")
int lp_cgroup_made(const __u64 *args)
{
	__u64 cgroup = args[0];
	__u64 id = read_member(read_member(cgroup, struct cgroup, kn), struct kernfs_node, id);

	/* The hierarchies of cgroup v1 count from 1. */
	if (read_member_u32(read_member(cgroup, struct cgroup, root), struct cgroup_root,
			    hierarchy_id))
		return 0;
	__builtin_memset(&made_path, 0, sizeof(made_path));
	bpf_probe_read_kernel_str(made_path.text, sizeof(made_path), (const void *)args[1]);
	for (__u64 i = 0; i < FILTER_VALUES && i < settings.cgroup_count; i++)
		cgroup_adopt(i, id);
	return 0;
}
