/* The processes whose mmap_lock is held at this moment. bpf/stuck_processes.h says why. */
#include "bpf/programs/pids.h"

#define RWBASE_READER_BIAS (1U << 31)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct inode___stuck {
	unsigned long i_ino;
};

struct file___stuck {
	struct inode___stuck *f_inode;
};

struct mm_struct___stuck {
	struct rw_semaphore mmap_lock;
	struct file___stuck *exe_file;
};

#pragma clang attribute pop

/* Its count is the first member, also on PREEMPT_RT. */
static __always_inline bool rwsem_is_held(__u64 lock)
{
	if (bpf_core_type_exists(struct rwbase_rt) &&
	    !bpf_core_field_exists(struct rw_semaphore, owner))
		return read_u32(lock) != RWBASE_READER_BIAS;
	return read_word(lock);
}

SEC("iter/task")
int lp_locked_spaces(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	__u64 address = read_word((__u64)&task), mm, file;
	__u32 found[2];

	mm = task ? read_member(address, struct task_struct, mm) : 0;
	if (!mm || !rwsem_is_held(mm + offset_in(struct mm_struct___stuck, mmap_lock)))
		return 0;
	file = read_member(mm, struct mm_struct___stuck, exe_file);
	found[0] = task_pid(address);
	found[1] = read_member(read_member(file, struct file___stuck, f_inode),
			       struct inode___stuck, i_ino);
	bpf_seq_write(ctx->meta->seq, found, sizeof(found));
	return 0;
}
