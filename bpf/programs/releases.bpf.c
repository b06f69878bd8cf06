/* Where holders let go. */
#include "bpf/programs/waits.h"

/*
 * Every sleeping lock's release slow path ends by waking a waiter. Watching that needs no kprobe
 * on functions whose names differ by kernel, and it runs after the lock is free, not before.
 */
SEC("raw_tp/sched_waking")
int lp_wake(__u64 *args)
{
	METERED(cpu);
	const struct wait *wait = top_sleep(context_find(args[0]));
	const struct wait *own;
	__u64 ids;

	/* Releases in processes are their source's to report. */
	if (!wait || !wait->queue || wait_type_has(wait->type, TRAIT_IN_PROCESS) ||
	    !is_counting(cpu))
		return 0;
	/* A timer or a fellow waiter holds nothing. User space weeds out signals, by the stack. */
	if (level_on(cpu, 0) != IN_TASK)
		return 0;
	own = top_sleep(context_find(bpf_get_current_task()));
	if (own && own->lock == wait->lock)
		return 0;
	ids = wait->mode == WAIT_EXCLUSIVE ? wait->queue : lock_queues(wait->lock);
	if (ids)
		queues_release_here(args, cpu, ids, in_interrupt(IN_TASK));
	return 0;
}

/* Linux 7.3. It is the only way to see a spinlock's holder, and it slows every release. */
SEC("raw_tp/contended_release")
int lp_release(__u64 *args)
{
	METERED(cpu);
	__u64 ids = lock_queues(args[0]);

	if (ids && is_counting(cpu))
		queues_release_here(args, cpu, ids, in_interrupt(level_on(cpu, 0)));
	return 0;
}
