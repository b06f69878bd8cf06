/* Where holders let go. */
#include "bpf/programs/waits.h"
#include "bpf/programs/witnesses.h"

enum waker {
	WAKER_HELD_NOTHING,
	WAKER_HELD,
	WAKER_MAY_END_IO, /* only its stack tells */
};

/* A frozen file system may be thawed by any task, when the one that froze it has long gone. */
__noinline int charge_percpu_writer(__u32 queue_id, __u64 lock)
{
	const struct percpu_writer *writer = percpu_writer_place(lock);
	struct queue *queue = array_item(&queues, queue_id);

	if (!queue)
		return 0;
	if (queue->holder_tid != writer->known.task.tid || !queue->holder)
		queue->holder = known_holder_share(queue->row, &writer->known);
	queue->holder_tid = writer->known.task.tid;
	queue_charge(queue, bpf_ktime_get_ns(), 0);
	return 0;
}

static __always_inline enum waker percpu_waker(__u64 lock, __u64 mode, __u32 queue, __u64 woken)
{
	const struct percpu_writer *writer = percpu_writer_place(lock);

	/* A writer first waits for a grace period, which is nobody's doing. */
	if (mode == WAIT_WRITE && percpu_writer_waiting(lock))
		return WAKER_HELD;
	if (writer->lock != lock)
		return mode == WAIT_READ && in_range(&globals.memory.statics, lock);
	if (writer->address != bpf_get_current_task()) {
		if (mode == WAIT_READ)
			charge_percpu_writer(queue, lock);
		return WAKER_HELD_NOTHING;
	}
	/* It takes the lock for the next writer before it wakes that. */
	if (mode == WAIT_WRITE)
		percpu_writer_note(lock, woken);
	return WAKER_HELD;
}

/* An enum waker, for the current task and a lock that has no owner field. */
__noinline int judge_waker(__u64 lock, __u64 type, __u64 mode, __u32 queue, __u64 woken)
{
	if (type == WAIT_PERCPU_RWSEM)
		return percpu_waker(lock, mode, queue, woken);
	if (type == WAIT_JOURNAL)
		return waits_for_commit(type, mode);
	if (wait_is_behind_io(type, mode))
		return WAKER_HELD_NOTHING;
	if ((type == WAIT_FOLIO || type == WAIT_BUFFER || type == WAIT_BIT_LOCK) &&
	    kind_of_task(bpf_get_current_task()) & EVIDENCE_KERNEL)
		return WAKER_MAY_END_IO;
	return WAKER_HELD;
}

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
	int waker = WAKER_HELD;
	__u64 ids, now;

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
	if (wait->type != WAIT_MUTEX && wait->type != WAIT_RTMUTEX) {
		if (wait->type != WAIT_RWSEM)
			waker = judge_waker(wait->lock, wait->type, wait->mode, wait->queue,
					    args[0]);
		if (!waker)
			return 0;
		if (!in_interrupt(IN_TASK))
			release_log_add(wait->lock);
	}
	ids = wait->mode == WAIT_EXCLUSIVE ? wait->queue : lock_queues(wait->lock);
	if (unlikely(waker == WAKER_MAY_END_IO)) {
		now = bpf_ktime_get_ns();
		if (!release_deserves_stack(cpu, queues_accrued(ids, now), now))
			return 0;
	}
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
