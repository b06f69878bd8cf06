/*
 * The aggregator: a source calls wait_begin() and wait_end(), and the rest happens here.
 *
 * Waits nest. A sleeping lock takes its own wait_lock, which may have the same address, and
 * interrupts wait on top of tasks. So waits that hold the CPU go on a stack for each CPU, and
 * those that may sleep on one for each task.
 */
#pragma once

#include "bpf/programs/holders.h"
#include "bpf/programs/rows.h"
#include "bpf/programs/scopes.h"

#define MUTEX_HAS_WAITERS 1

struct wait_start {
	__u64 lock;
	/* Anything on the current stack. A wait that nests in another is deeper. */
	__u64 stack_pointer;
	__u64 probed_address; /* 0 for a tracepoint */
	__u8 type, mode;
	bool holds_cpu; /* it cannot sleep or move to another CPU before it ends */
	bool spinning;	/* it could sleep, but does not yet */
	/* For a lock in a process, the source supplies what the aggregator cannot find itself. */
	__u32 space; /* not 0 */
	__u32 stack;
	__u32 owner_tid; /* as task_tid() gives it */
};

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

#define WAIT_FOLDS 8 /* not kept in a wait: the lock is a part of the one that is waited for */

/* Clears away this CPU's dead waits. Returns the flags for a new one that holds the CPU. */
__noinline __u32 spin_prepare(__u64 lock, __u32 level)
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
	if (!outer)
		return 0;
	return level == IN_TASK && wait_contains(outer, lock) ? WAIT_FOLDS : WAIT_NESTED;
}

/* A mutex wait begins again each time it goes from spinning to sleeping, or back. */
static __always_inline bool mutex_wait_goes_on(struct wait *wait, bool spinning, __u64 now)
{
	if (wait->type != WAIT_MUTEX || spinning == !!wait->spin_start_ns)
		return false;
	if (spinning) {
		/* If nobody is queued, this is a new wait. The owner is a mutex's first member. */
		if (!(read_word(wait->lock) & MUTEX_HAS_WAITERS))
			return false;
		wait->spin_start_ns = now;
	} else {
		wait->spin_ns += now - wait->spin_start_ns;
		wait->spin_start_ns = 0;
	}
	return true;
}

/* Likewise for the task. A wait in a process has the highest stack pointer that there is. */
__noinline __u32 sleep_prepare(__u64 lock, __u64 stack_pointer, __u32 spinning, __u64 now)
{
	struct context *context = context_find(bpf_get_current_task());

	if (!context)
		return 0;
	for (int i = 0; i < SLEEP_DEPTH; i++) {
		struct wait *outer = top_sleep(context);

		if (!outer)
			break;
		if (outer->lock == lock && mutex_wait_goes_on(outer, spinning, now))
			return WAIT_FOLDS;
		if (outer->lock != lock && stack_pointer < outer->stack_pointer)
			return wait_contains(outer, lock) ? WAIT_FOLDS : WAIT_NESTED;
		wait_abandon(outer->queue, outer->flags);
		context->wait_count--;
	}
	return 0;
}

/* lprobe's threads read files during the run. Their waits are not the machine's. */
__noinline int wait_counts(__u64 lock, __u32 type, __u32 level)
{
	if (!in_interrupt(level) && task_is_lprobe(bpf_get_current_task()))
		return false;
	return settings.types >> type & 1 && filter_passes(FILTER_LOCKS, lock) &&
	       level_counts(level);
}

static __always_inline bool has_holders(const struct wait_start *start)
{
	return start->holds_cpu ? settings.spin_holders : settings.holders;
}

/* Returns the queue. @owner is who had the lock before the stack was taken, which takes a while. */
__noinline __u32 wait_join(__u64 lock, __u64 type_and_mode, __u64 row_and_tid, __u64 owner,
			   __u64 start_ns)
{
	__u32 id = queue_join(queue_key(lock, (__u8)type_and_mode), start_ns);

	if (!id)
		return count_loss(LOST_HOLDER);
	if (!(id & ID_IS_NEW))
		owner = lock_owner(lock, type_and_mode >> 8);
	queue_see_owner(id, row_and_tid >> 32, owner, row_and_tid);
	return id & ~ID_IS_NEW;
}

/* Finds the counters of @wait. False if it is not to be counted. */
static __always_inline bool wait_resolve(void *ctx, struct cpu_state *cpu,
					 const struct wait_start *start, struct wait *wait)
{
	struct row_key key = { .type = start->type, .mode = start->mode, .space = start->space };
	__u64 owner = has_holders(start) ? lock_owner(start->lock, start->type) : 0;
	bool interrupt = wait->flags & WAIT_IN_INTERRUPT;
	const struct row *row;

	/* The kernel never runs a program twice at once on one CPU, so the room is ours. */
	key.stack =
		start->space ? start->stack : stack_take(ctx, cpu->frames, STACK_DEPTH, interrupt);
	if (!key.stack)
		count_loss(LOST_STACK);
	if (settings.scopes)
		key.scope_path = scope_path_now(wait->level, start->stack_pointer);
	wait->row = row_find(&key, start->lock);
	row = array_item(&rows, wait->row);
	if (!row || row->rejected)
		return false;
	/* Without its stack, a wait in a process may be idleness. */
	if (start->space && !wait->row)
		return count_loss(LOST_USER_ROW);
	if (!interrupt)
		wait->task = task_share(wait->row);
	if (key.class != CLASS_ADDRESS)
		wait->instance = share_find(TABLE_INSTANCES, wait->row, start->lock);
	if (has_holders(start))
		wait->queue = wait_join(
			lock_in_space(start->lock, start->space), start->type << 8 | start->mode,
			(__u64)wait->row << 32 | start->owner_tid, owner, wait->start_ns);
	return true;
}

/* Where the new wait goes; it is on its stack only once it is counted. */
static __always_inline struct wait *wait_room(struct cpu_state *cpu, struct context *context)
{
	return context ? element(context->waits, context->wait_count)
		       : element(cpu->spins, cpu->spin_count);
}

/* Call it once in a program: it is large. */
static __always_inline void wait_begin(void *ctx, const struct wait_start *start)
{
	__u64 now = bpf_ktime_get_ns(), stack_pointer = start->space ? -1 : start->stack_pointer;
	struct cpu_state *cpu = this_cpu();
	struct context *context = NULL;
	__u32 level = IN_TASK, flags;
	struct wait *wait;

	if (!cpu || !globals.counting)
		return;
	if (start->holds_cpu) {
		level = probed_level(start->probed_address);
		flags = spin_prepare(start->lock, level);
	} else {
		flags = sleep_prepare(start->lock, stack_pointer, start->spinning, now);
	}
	if (flags & WAIT_FOLDS || !wait_counts(start->lock, start->type, level)) {
		if (!start->holds_cpu)
			return;
		flags = WAIT_IGNORED;
	}
	if (!start->holds_cpu) {
		context = context_make(bpf_get_current_task());
		if (!context) {
			/* A mutex may begin again, but only its first begin spins at once. */
			if (start->type != WAIT_MUTEX || start->spinning)
				count_loss(LOST_CONTEXT);
			return;
		}
		current_task_id(&context->task);
	}
	wait = wait_room(cpu, context);
	if (!wait) {
		count_loss(LOST_DEPTH);
		return;
	}
	*wait = (struct wait){
		.lock = start->lock,
		.start_ns = now,
		.stack_pointer = stack_pointer,
		.spin_start_ns = start->holds_cpu || start->spinning ? now : 0,
		.type = start->type,
		.mode = start->mode,
		.level = level,
		.flags = flags | (in_interrupt(level) & 1) * WAIT_IN_INTERRUPT,
	};
	if (!(flags & WAIT_IGNORED) && !wait_resolve(ctx, cpu, start, wait))
		wait->flags = WAIT_IGNORED;
	/* An interrupt's wait_end() may look at the stack at any time. */
	barrier();
	if (context)
		context->wait_count++;
	else
		cpu->spin_count++;
}

/* This runs with the lock held: it only indexes and adds. Returns the whole time of the wait. */
static __always_inline __u64 wait_account(const struct wait *wait, bool acquired)
{
	__u64 now = bpf_ktime_get_ns(), whole = now - wait->start_ns;
	__u64 ns = whole > wait->nested_ns ? whole - wait->nested_ns : 0;
	__u64 spin_ns = wait->spin_ns + (wait->spin_start_ns ? now - wait->spin_start_ns : 0);
	struct row *row = array_item(&rows, wait->row);

	if (!row)
		return 0;
	/* For the types that only spin, user space knows it. */
	if (wait_type_has(wait->type, TRAIT_SPINS))
		spin_ns = 0;
	if (spin_ns > ns)
		spin_ns = ns;
	timing_add(&row->waits, ns);
	if (spin_ns)
		atomic_add(&row->waits.spin_ns, spin_ns);
	share_add(wait->task, ns, spin_ns);
	share_add(wait->instance, ns, spin_ns);
	if (wait->queue)
		queue_leave(wait, now, acquired);
	return whole;
}

/* Ends this CPU's wait for @lock; with 0, its innermost. False if it has no such wait. */
__noinline int spin_end(__u64 lock)
{
	struct cpu_state *cpu = this_cpu();
	struct wait *wait, *outer;
	__u64 depth, ns;

	if (!cpu)
		return false;
	/* An interrupt's wait, whose end was missed, may lie on top. It is cleared away below. */
	depth = cpu->spin_count - 1ULL;
	wait = element(cpu->spins, depth);
	if (wait && lock && wait->lock != lock)
		wait = element(cpu->spins, --depth);
	if (!wait || (lock && wait->lock != lock))
		return false;
	ns = wait->flags & WAIT_IGNORED ? wait->nested_ns : wait_account(wait, true);
	if (ns && wait->flags & (WAIT_NESTED | WAIT_IGNORED)) {
		outer = depth ? element(cpu->spins, depth - 1)
			      : top_sleep(context_find(bpf_get_current_task()));
		if (outer)
			outer->nested_ns += ns;
	}
	if (cpu->spin_count > depth + 1) {
		outer = top_spin(cpu);
		if (outer)
			wait_abandon(outer->queue, outer->flags);
	}
	barrier();
	cpu->spin_count = depth;
	return true;
}

/* Likewise for the task. A wait that failed has not @acquired its lock. */
__noinline int sleep_end(__u64 lock, __u32 acquired)
{
	struct context *context = context_find(bpf_get_current_task());
	struct wait *wait = top_sleep(context);
	__u64 ns;

	if (!context || !wait)
		return false;
	if (lock && wait->lock != lock) {
		/* The wait below it may be ending, if this one's end was missed. */
		if (context->wait_count < 2 || context->waits[0].lock != lock)
			return false;
		wait_abandon(wait->queue, wait->flags);
		context->wait_count = 1;
		wait = &context->waits[0];
	}
	ns = wait->flags & WAIT_IGNORED ? wait->nested_ns : wait_account(wait, acquired);
	context->wait_count--;
	wait = top_sleep(context);
	if (wait)
		wait->nested_ns += ns;
	return true;
}

/* For a source that does not know which kind of wait is ending. */
static __always_inline void wait_end(__u64 lock, bool acquired)
{
	const struct cpu_state *cpu = this_cpu();

	if (cpu && globals.counting && !(cpu->spin_count && spin_end(lock)))
		sleep_end(lock, acquired);
}
