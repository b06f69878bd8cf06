/* What lprobe itself runs to read the stacks of programs. */
#include "bpf/programs/program_stacks.h"

__u32 stack_ticket;

/* The arguments are a task, or 0 for the caller, and where to copy from. */
SEC("raw_tp")
int lp_copy_stack(const __u64 *args)
{
	stack_ticket = program_stack_copy_from(args[0] ?: bpf_get_current_task(), args[1]);
	return !stack_ticket;
}
