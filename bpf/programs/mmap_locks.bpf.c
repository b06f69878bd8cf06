/* Whether a process's mmap_lock is held, found without touching it. */
#include "bpf/programs/rwsems.h"
#include "bpf/programs/tasks.h"

/*
 * Run by hand, for a thread's id. Returns 0 if that has no memory, 1 if the lock is free, and
 * otherwise a mark that changes as the lock changes hands.
 */
SEC("raw_tp")
int lp_mmap_lock(const __u64 *args)
{
	__u64 task = task_by_tid(globals.self.pid_namespace, args[0]);
	__u64 mm = read_member(task, struct task_struct, mm);
	__u64 lock = mm + offset_in(struct mm_struct___locked, mmap_lock);

	if (!mm || !rwsem_is_taken(lock))
		return mm != 0;
	return (int)(hash_add(lock_owner(lock, WAIT_RWSEM), rwsem_last_reader(lock)) >> 33 | 2);
}
