/* --children. Descent is noted at each fork, since a process may outlive its parent. */
#include "bpf/programs/context.h"

/* The child has not run yet. */
SEC("raw_tp/sched_process_fork")
int lp_process_fork(const __u64 *args)
{
	__u64 parent = args[0], child = args[1];
	__u8 *mark = descendant_mark(task_tid(child));

	if (!mark || read_member(child, struct task_struct, group_leader) != child)
		return 0;
	if (read_member_u32(parent, struct task_struct, tgid) == globals.self.global_pid)
		*mark = settings.ancestors == ANCESTORS_COMMAND;
	else
		*mark = process_passes(parent);
	return 0;
}
