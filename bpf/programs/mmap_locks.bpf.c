/* Whether a process's mmap_lock is held, found without touching it. */
#include "bpf/programs/rwsems.h"
#include "bpf/programs/tasks.h"

/* 0 if it is free. Otherwise it changes as the lock changes hands. */
__u64 mmap_lock_mark;

/* Run by hand, for a thread's id. Fails if that has no memory. */
SEC("raw_tp")
int lp_mmap_lock(const __u64 *args)
{
	__u64 mm = read_member(task_by_tid(globals.self.pid_namespace, args[0]), struct task_struct,
			       mm);
	__u64 lock = mm + offset_in(struct mm_struct___locked, mmap_lock);

	if (!mm)
		return 1;
	mmap_lock_mark = rwsem_is_taken(lock)
				 ? lock_owner(lock, WAIT_RWSEM) ^ rwsem_last_reader(lock) ^ 1
				 : 0;
	return 0;
}
