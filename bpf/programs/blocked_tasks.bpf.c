/* The tasks that sleep, for finding those that were blocked on a lock before the run began. */
#include "bpf/programs/waits.h"

#define BLOCKER_TYPE_BITS 3

/* Only one reader runs the iterator at a time. */
struct blocked_task blocked_task;

static __always_inline __u64 recorded_lock(__u64 task)
{
	__u64 lock = 0;

	if (bpf_core_field_exists(struct task_struct, pi_blocked_on))
		lock = read_member(read_member(task, struct task_struct, pi_blocked_on),
				   struct rt_mutex_waiter, lock);
	if (!lock && bpf_core_field_exists(struct task_struct, blocker))
		lock = read_member(task, struct task_struct, blocker) & ~(__u64)BLOCKER_TYPE_BITS;
	return lock;
}

static __always_inline __u32 task_state(__u64 task)
{
	if (bpf_core_field_exists(struct task_struct, __state))
		return read_member_u32(task, struct task_struct, __state);
	return read_member(task, struct task_struct___before_5_14, state);
}

SEC("iter/task")
int lp_blocked_tasks(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	__u64 address = read_word((__u64)&task);
	long size;

	if (!task || !task_state(address))
		return 0;
	size = bpf_get_task_stack(task, blocked_task.frames, sizeof(blocked_task.frames), 0);
	if (size <= 0)
		return 0;
	blocked_task.frame_count = size / sizeof(*blocked_task.frames);
	blocked_task.epoch = globals.epoch;
	blocked_task.address = address;
	blocked_task.stack_pointer = read_word(address + TASK_SP_OFFSET);
	blocked_task.switches = read_member(address, struct task_struct, nvcsw);
	blocked_task.blocked_on = recorded_lock(address);
	read_task_id(address, &blocked_task.task);
	blocked_task.wanted = task_passes(address) && !task_is_lprobe(address);
	bpf_seq_write(ctx->meta->seq, &blocked_task, sizeof(blocked_task));
	return 0;
}

struct inspection inspection;

/* Run by hand: what a wait's begin would find out about a lock. */
SEC("raw_tp")
int lp_inspect(const __u64 *args)
{
	__u64 found = lock_evidence(args[0]), owner = lock_owner(args[0], args[1]);

	inspection = (struct inspection){
		.key.class = evidence_class(found),
		.key.origin = evidence_origin(found),
		.key.where = found ? evidence_offset(found) : args[0],
		.key.type = args[1],
		.key.epoch = globals.epoch,
	};
	read_task_id(owner, &inspection.owner);
	return 0;
}
