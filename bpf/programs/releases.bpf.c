/* Where holders let go. */
#include "bpf/programs/waits.h"

/*
 * Every sleeping lock's release slow path ends by waking a waiter. Watching that needs no kprobe
 * on functions whose names differ by kernel, and it runs after the lock is free, not before.
 */
SEC("raw_tp/sched_waking")
int lp_wake(__u64 *args)
{
	const struct wait *wait = top_sleep(context_find(args[0]));
	const struct wait *own;
	__u64 lock;

	/* Releases in processes are their source's to report. */
	if (!wait || !wait->queue || wait_type_has(wait->type, TRAIT_IN_PROCESS) ||
	    !globals.counting)
		return 0;
	lock = wait->lock;
	/* A timer or a fellow waiter holds nothing. User space weeds out signals, by the stack. */
	if (current_level() != IN_TASK)
		return 0;
	own = top_sleep(context_find(bpf_get_current_task()));
	if (!own || own->lock != lock)
		lock_released(args, lock);
	return 0;
}

/* Linux 7.3. It is the only way to see a spinlock's holder, and it slows every release. */
SEC("raw_tp/contended_release")
int lp_release(__u64 *args)
{
	if (globals.counting)
		lock_released(args, args[0]);
	return 0;
}
