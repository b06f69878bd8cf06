/*
 * The aggregator: a source calls spin_begin() or sleep_begin(), then wait_end(), and the rest
 * happens here.
 *
 * Waits nest. A sleeping lock takes its own wait_lock, which may have the same address, and
 * interrupts wait on top of tasks. So waits that hold the CPU go on a stack for each CPU, and
 * those that may sleep on one for each task.
 */
#pragma once

#include "bpf/programs/known_waits.h"
#include "bpf/programs/long_waits.h"

#define MUTEX_HAS_WAITERS 1

static __always_inline __u64 lock_size(__u32 type)
{
	if (type == WAIT_MUTEX)
		return bpf_core_type_size(struct mutex);
	if (type == WAIT_RWSEM)
		return bpf_core_type_size(struct rw_semaphore);
	if (type == WAIT_PERCPU_RWSEM)
		return bpf_core_type_size(struct percpu_rw_semaphore);
	if (type == WAIT_RWLOCK)
		return 2 * sizeof(__u32);
	/* A semaphore's and an rt_mutex's own lock is their first member. */
	return 1;
}

static __always_inline bool wait_contains(const struct wait *outer, __u64 lock)
{
	return lock - outer->lock < lock_size(outer->type);
}

static __always_inline struct wait *top_sleep(struct context *context)
{
	return context ? element(context->waits, context->wait_count - 1ULL) : NULL;
}

static __always_inline struct wait *top_spin(struct cpu_state *cpu)
{
	return element(cpu->spins, cpu->spin_count - 1ULL);
}

/* For a wait whose end was not seen. */
__noinline int wait_abandon(__u32 queue_id, __u32 flags)
{
	struct queue *queue = array_item(&queues, queue_id);

	if (!(flags & WAIT_IGNORED))
		count_loss(LOST_END);
	if (queue && queue_id) {
		queue->holder = 0;
		queue->holder_tid = 0;
		queue_charge(queue, bpf_ktime_get_ns(), 1);
	}
	return 0;
}

#define WAIT_FOLDS 256 /* not kept in a wait: the lock is a part of the one that is waited for */

/* Clears away this CPU's dead waits. Returns the flags for a new one that holds the CPU. */
__noinline __u64 spin_prepare(__u64 lock, __u32 level)
{
	struct cpu_state *cpu = this_cpu();
	const struct wait *outer;

	if (!cpu)
		return 0;
	for (int i = 0; i < SPIN_DEPTH; i++) {
		outer = top_spin(cpu);
		if (!outer)
			break;
		if (outer->level < level)
			return WAIT_NESTED;
		if (outer->level == level && outer->type == WAIT_RWLOCK &&
		    lock - outer->lock == sizeof(__u32))
			return WAIT_FOLDS;
		/* Without the levels, another lock may mean an interrupt. */
		if (!cpu->preempt_count_address && outer->lock != lock &&
		    cpu->spin_count < SPIN_DEPTH)
			return WAIT_NESTED;
		wait_abandon(outer->queue, outer->flags);
		cpu->spin_count--;
	}
	outer = top_sleep(context_find(bpf_get_current_task()));
	if (!outer) {
		cpu->awake_task = current_run();
		return 0;
	}
	return level == IN_TASK && wait_contains(outer, lock) ? WAIT_FOLDS : WAIT_NESTED;
}

/* A mutex wait begins again each time it goes from spinning to sleeping, or back. */
static __always_inline bool mutex_wait_goes_on(struct wait *wait, bool spinning)
{
	if (wait->type != WAIT_MUTEX || spinning == !!wait->spin_start_ns)
		return false;
	if (spinning) {
		/* If nobody is queued, this is a new wait. The owner is a mutex's first member. */
		if (!(read_word(wait->lock) & MUTEX_HAS_WAITERS))
			return false;
		wait->spin_start_ns = bpf_ktime_get_ns();
	} else {
		wait->spin_ns += bpf_ktime_get_ns() - wait->spin_start_ns;
		wait->spin_start_ns = 0;
	}
	return true;
}

/* A kprobe may have begun a wait before the kernel says that its task goes to sleep. */
static __always_inline bool probed_wait_goes_on(struct wait *wait, __u64 stack_pointer,
						bool spinning)
{
	if (!(wait->flags & WAIT_PROBED) || stack_pointer >= wait->stack_pointer || spinning)
		return false;
	if (!wait->spin_start_ns)
		return wait->type == WAIT_PERCPU_RWSEM;
	wait->spin_ns = bpf_ktime_get_ns() - wait->spin_start_ns;
	wait->spin_start_ns = 0;
	return true;
}

/* Likewise for the task. A wait in a process has the highest stack pointer that there is. */
static __always_inline __u64 sleep_prepare(struct context *context, __u64 lock, __u64 stack_pointer,
					   bool spinning)
{
	for (int i = 0; i < SLEEP_DEPTH; i++) {
		struct wait *outer = top_sleep(context);

		if (!outer)
			break;
		if (outer->lock == lock && mutex_wait_goes_on(outer, spinning))
			return WAIT_FOLDS;
		if (outer->lock == lock && probed_wait_goes_on(outer, stack_pointer, spinning))
			return WAIT_FOLDS;
		if (outer->lock != lock && stack_pointer < outer->stack_pointer)
			return wait_contains(outer, lock) ? WAIT_FOLDS : WAIT_NESTED;
		wait_abandon(outer->queue, outer->flags);
		context->wait_count--;
	}
	return 0;
}

static __always_inline bool has_holders(const struct wait_start *start)
{
	return start->holds_cpu ? settings.spin_holders : settings.holders;
}

/*
 * Returns the queue. @owner had the lock before the wait was looked up, which takes a while. @seen
 * has its tid, and its share in the high half if that is known.
 */
__noinline __u32 wait_join(__u64 lock, __u64 kind_and_row, __u64 owner, __u64 seen, __u64 start_ns)
{
	__u64 id = queue_join(queue_key(lock, (__u8)(kind_and_row >> 8)), start_ns), latest;

	if (!id)
		return count_loss(LOST_HOLDER);
	/* With others queued, it may have changed hands, and they will have said so. */
	if (!(id & ID_IS_NEW) && !wait_type_has((__u8)kind_and_row, TRAIT_IN_PROCESS)) {
		latest = lock_owner(lock, (__u8)kind_and_row);
		if (latest != owner)
			seen = task_tid(latest);
		owner = latest;
	}
	queue_see_owner(id, kind_and_row >> 32, owner, seen, seen >> 32);
	return id & ~ID_IS_NEW;
}

/* The @seen of wait_join(). A wait that is like an earlier one often has the same holder. */
static __always_inline __u64 holder_seen(struct known_wait *known, __u64 owner)
{
	__u32 tid = task_tid(owner);

	if (tid && (tid != known->holder_tid || !known->holder)) {
		known->holder = holder_share(known->row, owner, tid, 0);
		known->holder_tid = tid;
	}
	return tid ? (__u64)known->holder << 32 | tid : 0;
}

/* Holds the place of a wait that is not counted. */
static __always_inline void spin_ignore(struct wait *wait, const struct wait_start *start,
					__u64 level)
{
	*wait = (struct wait){
		.lock = start->lock,
		.stack_pointer = start->stack_pointer,
		.type = start->kind,
		.level = level,
		.flags = WAIT_IGNORED,
	};
}

#define COPIED_WORDS ((sizeof(struct wait) - __builtin_offsetof(struct wait, row)) / sizeof(__u64))
_Static_assert(__builtin_offsetof(struct known_wait, holder) -
			       __builtin_offsetof(struct known_wait, row) ==
		       COPIED_WORDS * sizeof(__u64),
	       "a known wait has the last members of a wait");

/* Fills in @wait, which is like @known. Its clock starts last. */
static __always_inline void wait_open(struct wait *wait, const struct wait_start *start,
				      struct known_wait *known, __u64 flags, __u64 owner)
{
	__u64 seen = start->owner_tid;

	barrier_var(wait);
	wait->lock = start->lock;
	wait->stack_pointer = start->in_process ? -1 : start->stack_pointer;
	wait->nested_ns = 0;
	barrier();
	for (__u64 i = 0; i < COPIED_WORDS; i++)
		((__u64 *)&wait->row)[i] = ((const __u64 *)&known->row)[i];
	barrier();
	if (unlikely(flags))
		wait->flags |= flags;
	if (owner)
		seen = holder_seen(known, owner);
	wait->start_ns = bpf_ktime_get_ns();
	if (!start->holds_cpu) {
		wait->spin_ns = 0;
		wait->spin_start_ns = start->spinning ? wait->start_ns : 0;
	}
	if (!has_holders(start))
		return;
	wait->holder_tid = (__u32)seen;
	wait->queue = wait_join(lock_in_space(start->lock, start->space),
				(__u64)wait->row << 32 | start->kind, owner, seen, wait->start_ns);
}

static __always_inline void spin_begin(void *ctx, struct cpu_state *cpu,
				       const struct wait_start *start)
{
	__u64 level = level_on(cpu, start->probed_address), flags = 0;
	struct known_wait *known = NULL;
	struct wait *wait;

	if (unlikely(cpu->spin_count || cpu->awake_task != current_run()))
		flags = spin_prepare(start->lock, level);
	if (likely(!(flags & WAIT_FOLDS)))
		known = wait_recall(ctx, cpu, start, level);
	wait = element(cpu->spins, cpu->spin_count);
	if (unlikely(!wait)) {
		count_loss(LOST_DEPTH);
		return;
	}
	if (likely(known))
		wait_open(wait, start, known, flags, 0);
	else
		spin_ignore(wait, start, level);
	/* An interrupt's wait_end() may look at the stack at any time. */
	barrier();
	cpu->spin_count++;
}

static __always_inline void sleep_begin(void *ctx, struct cpu_state *cpu,
					const struct wait_start *start)
{
	struct context *context = context_find(bpf_get_current_task());
	__u64 flags = 0, owner = 0;
	struct known_wait *known, in_process;
	struct wait *wait;

	if (context && context->wait_count)
		flags = sleep_prepare(context, start->lock,
				      start->in_process ? -1 : start->stack_pointer,
				      start->spinning);
	if (flags & WAIT_FOLDS)
		return;
	if (has_holders(start) && !start->in_process)
		owner = lock_owner(start->lock, (__u8)start->kind);
	known = start->in_process ? wait_in_process(start, &in_process)
				  : wait_recall(ctx, cpu, start, IN_TASK);
	if (!known)
		return;
	context = context ?: context_make(bpf_get_current_task());
	if (!context) {
		/* A mutex may begin again, but only its first begin spins at once. */
		if ((__u8)start->kind != WAIT_MUTEX || start->spinning)
			count_loss(LOST_CONTEXT);
		return;
	}
	current_task_id(&context->task);
	wait = element(context->waits, context->wait_count);
	if (!wait) {
		count_loss(LOST_DEPTH);
		return;
	}
	wait_open(wait, start, known, flags | start->flags, owner);
	barrier();
	context->wait_count++;
	barrier();
	cpu->awake_task = 0;
}

/* A long wait must not be put down to a stack that was guessed. */
static __always_inline void wait_correct(void *ctx, struct cpu_state *cpu, struct wait *wait,
					 __u64 now)
{
	if (likely(!(wait->flags & WAIT_GUESSED)) ||
	    !deserves_own_stack(cpu, now - wait->start_ns, now))
		return;
	wait->row = row_with_stack(wait->row,
				   stack_unwind(ctx, cpu, AT_END, wait->flags & WAIT_IN_INTERRUPT),
				   wait->lock);
	if (wait->task)
		wait->task = task_share(wait->row);
	if (wait->instance)
		wait->instance = instance_in_row(wait->instance, wait->row);
	budget_spend(now);
}

/* How a wait is counted. A constant, so that each caller gets only the code that it needs. */
enum wait_place {
	ON_CPU, /* all of its time is spinning, and user space knows it */
	IN_KERNEL,
	IN_PROCESS,
};

/* This runs with the lock held: it only indexes and adds. Returns the whole time of the wait. */
static __always_inline __u64 wait_account(struct cpu_state *cpu, const struct wait *wait, __u64 now,
					  bool acquired, const enum wait_place place)
{
	__u64 whole = now - wait->start_ns, spin_ns = 0;
	__s64 ns = whole - wait->nested_ns;

	if (unlikely(wait->flags & WAIT_IGNORED))
		return wait->nested_ns;
	if (unlikely(ns < 0)) {
		ns = 0;
		barrier_var(ns); /* or the usual way would pay for a copy */
	}
	if (place == IN_KERNEL)
		spin_ns = wait->spin_ns + (wait->spin_start_ns ? now - wait->spin_start_ns : 0);
	if (spin_ns > (__u64)ns)
		spin_ns = ns;
	if (place == IN_PROCESS || unlikely(!cpu_counter_add(cpu->row_counters, wait->row,
							     bucket_number(ns), ns, spin_ns)))
		row_add(wait->row, ns, spin_ns);
	if (place == IN_PROCESS || unlikely(!cpu_counter_add(cpu->share_counters, wait->instance,
							     wait->task, ns, spin_ns))) {
		share_add(wait->instance, ns, spin_ns);
		share_add(wait->task, ns, spin_ns);
	}
	long_wait_keep(cpu, wait, ns);
	if (wait->queue)
		queue_leave(wait->queue, wait->task, now, acquired && wait->mode != WAIT_READ,
			    place != IN_PROCESS);
	return whole;
}

/* The wait at @depth has ended, and the one that it was within must not count these @ns again. */
__noinline int spin_discount(__u64 depth, __u64 ns)
{
	struct cpu_state *cpu = this_cpu();
	struct wait *outer;

	if (!cpu || !ns)
		return 0;
	outer = depth ? element(cpu->spins, depth - 1)
		      : top_sleep(context_find(bpf_get_current_task()));
	if (outer)
		outer->nested_ns += ns;
	return 0;
}

/* Ends this CPU's wait for @lock. False if it has none. */
static __always_inline bool spin_end(void *ctx, struct cpu_state *cpu, __u64 lock, __u64 now)
{
	struct wait *wait = top_spin(cpu), *above = wait;
	__u64 ns;

	if (!wait)
		return false;
	/* An interrupt's wait, whose end was missed, may lie on top. */
	if (unlikely(wait->lock != lock)) {
		wait = element(cpu->spins, cpu->spin_count - 2ULL);
		if (!wait || wait->lock != lock)
			return false;
		wait_abandon(above->queue, above->flags);
		cpu->spin_count--;
	}
	barrier_var(wait);
	wait_correct(ctx, cpu, wait, now);
	ns = wait_account(cpu, wait, now, true, ON_CPU);
	if (unlikely(wait->flags & (WAIT_NESTED | WAIT_IGNORED)))
		spin_discount(cpu->spin_count - 1, ns);
	barrier();
	cpu->spin_count--;
	return true;
}

/* Likewise for the task. A wait that failed has not @acquired its lock. */
static __always_inline void sleep_end(void *ctx, struct cpu_state *cpu, __u64 lock, __u64 now,
				      bool acquired, const enum wait_place place)
{
	struct context *context = context_find(bpf_get_current_task());
	struct wait *wait = top_sleep(context);
	__u64 ns;

	if (!context || !wait)
		return;
	if (unlikely(wait->lock != lock)) {
		/* The wait below it may be ending, if this one's end was missed. */
		if (context->wait_count < 2 || context->waits[0].lock != lock)
			return;
		wait_abandon(wait->queue, wait->flags);
		context->wait_count = 1;
		wait = &context->waits[0];
	}
	barrier_var(wait);
	if (place != IN_PROCESS)
		wait_correct(ctx, cpu, wait, now);
	ns = wait_account(cpu, wait, now, acquired, place);
	context->wait_count--;
	wait = top_sleep(context);
	if (wait)
		wait->nested_ns += ns;
}

/* Ends a wait in the kernel, of either kind. */
static __always_inline void wait_end(void *ctx, struct cpu_state *cpu, __u64 lock, bool acquired)
{
	__u64 now = bpf_ktime_get_ns();

	if (is_counting(cpu) && !spin_end(ctx, cpu, lock, now))
		sleep_end(ctx, cpu, lock, now, acquired, IN_KERNEL);
}
