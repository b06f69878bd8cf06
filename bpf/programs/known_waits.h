/*
 * Which counters a wait adds to. Most waits are like one that their CPU has just had: the same task
 * comes to the same lock by the same stack. Those are neither named nor looked up again.
 */
#pragma once

#include "bpf/programs/rows.h"
#include "bpf/programs/scopes.h"
#include "bpf/programs/stacks.h"

/* Above a wait_start's kind: what else must be the same for a pattern or a known wait to hold. */
#define KIND_LEVEL_SHIFT 16
#define KIND_INTERRUPT_SHIFT 18
#define KIND_AGE_SHIFT 19

/* lprobe's threads read files during the run. Their waits are not the machine's. */
__noinline int wait_counts(__u64 lock, __u64 kind, __u32 level)
{
	if (!in_interrupt(level) && task_is_lprobe(bpf_get_current_task()))
		return false;
	return settings.types >> (__u8)kind & 1 &&
	       filter_passes(FILTER_LOCKS, wait_object((__u8)kind, lock)) && level_counts(level);
}

/* Finds a row, and what is known of its lock. The row's class comes in the high half. */
__noinline __u64 wait_row(__u64 lock, __u64 kind, __u64 stack_and_scope_path, __u32 space)
{
	__u32 stack = stack_and_scope_path, row;
	struct row_key key = {
		.stack = stack & ~STACK_IS_GUESSED,
		.space = space,
		.scope_path = stack_and_scope_path >> 32,
		.type = kind,
		.mode = kind >> 8,
		.guessed = stack / STACK_IS_GUESSED,
	};

	if (!stack)
		count_loss(LOST_STACK);
	row = row_find(&key, lock);
	return (__u64)key.class << 32 | row;
}

/* Looks the counters of @known up in the tables. False if it is not to be counted. */
static __always_inline bool wait_look_up(struct known_wait *known, __u32 space)
{
	__u64 found = wait_row(known->lock, known->kind, known->stack_and_scope_path, space);
	struct row *row = array_item(&rows, found);
	__u32 object = 0;

	if (!row || row->rejected)
		return false;
	known->row = found;
	known->task = known->flags & WAIT_IN_INTERRUPT ? 0 : task_share(known->row);
	if (found >> 32 == CLASS_ADDRESS)
		return true;
	if (!space && row->ready)
		known->guard = guard_find(
			known->lock, known->type,
			evidence(row->key.class, row->key.origin, (__u32)row->key.where));
	if (known->guard) {
		if (!row->guard)
			row->guard = known->guard;
		known->stamp = guard_stamp(known->guard, known->lock);
		object = object_find(known->guard, known->lock, known->stamp, known->type);
	}
	known->instance = share_find(TABLE_INSTANCES, known->row,
				     instance_address(known->guard, known->lock), object);
	return true;
}

static __always_inline __u64 with_scope_path(__u64 stack, const struct wait_start *start,
					     __u64 level)
{
	if (settings.scopes)
		stack |= (__u64)scope_path_now(level, start->stack_pointer) << 32;
	return stack;
}

/* Fills in @known and returns it; or NULL if the wait is not to be counted. */
static __always_inline struct known_wait *wait_in_process(const struct wait_start *start,
							  struct known_wait *known)
{
	if (!wait_counts(start->lock, start->kind, IN_TASK))
		return NULL;
	*known = (struct known_wait){
		.lock = start->lock,
		.kind = start->kind,
		.type = start->kind,
		.stack_and_scope_path = with_scope_path(start->stack, start, IN_TASK),
	};
	if (!wait_look_up(known, start->space))
		return NULL;
	/* Without its row, and so its stack, it may be idleness. */
	if (!known->row)
		count_loss(LOST_USER_ROW);
	return known->row ? known : NULL;
}

/* Makes this CPU's known wait at @index the current task's. False if it is not to be counted. */
__noinline int wait_get_to_know(__u64 index, __u64 lock, __u64 kind, __u64 stack_and_scope_path)
{
	struct cpu_state *cpu = this_cpu();
	struct known_wait *known = cpu ? element(cpu->known_waits, index) : NULL;
	struct current task;
	__u64 losses;
	bool counts;

	if (!cpu || !known || !wait_counts(lock, kind, kind >> KIND_LEVEL_SHIFT & IN_NMI))
		return false;
	losses = load(cpu->losses);
	task = read_current();
	*known = (struct known_wait){
		.lock = lock,
		.kind = kind,
		.stack_and_scope_path = stack_and_scope_path,
		.tid = task.tid,
		.comm = { task.comm[0], task.comm[1] },
		.cgroup = task.cgroup,
		.type = kind,
		.mode = kind >> 8,
		.level = kind >> KIND_LEVEL_SHIFT & IN_NMI,
		.flags = (kind >> KIND_INTERRUPT_SHIFT & 1) * WAIT_IN_INTERRUPT |
			 (__u32)stack_and_scope_path / STACK_IS_GUESSED * WAIT_GUESSED,
	};
	known->witness = memory_witness(lock);
	known->witness_word = read_word(known->witness);
	counts = wait_look_up(known, 0);
	/* A loss must be counted each time; and without a map of memory, nothing is a witness. */
	if (!counts || load(cpu->losses) != losses || !globals.memory.direct_map.size)
		known->lock = 0;
	return counts;
}

static __always_inline bool is_known(const struct known_wait *known, __u64 lock, __u64 kind,
				     __u64 stack_and_scope_path)
{
	struct current task;

	if (known->lock != lock || known->kind != kind ||
	    known->stack_and_scope_path != stack_and_scope_path)
		return false;
	task = read_current();
	return known->tid == task.tid && known->comm[0] == task.comm[0] &&
	       known->comm[1] == task.comm[1] && known->cgroup == task.cgroup &&
	       read_word(known->witness) == known->witness_word &&
	       (likely(!known->guard) || guard_stamp(known->guard, lock) == known->stamp);
}

static __always_inline __u64 kind_at(__u64 kind, __u64 level)
{
	if (unlikely(in_interrupt(level))) {
		kind |= level << KIND_LEVEL_SHIFT | 1 << KIND_INTERRUPT_SHIFT;
		barrier_var(kind); /* keeps this off a task's path */
	}
	return kind;
}

/* The counters for a wait in the kernel; or NULL if it is not to be counted. */
static __always_inline struct known_wait *wait_recall(void *ctx, struct cpu_state *cpu,
						      const struct wait_start *start, __u64 level)
{
	/* It is read before any id is, so that none is remembered as newer than it is. */
	__u64 age = (__u64)load(globals.epoch) + load(globals.renewals);
	__u64 kind = kind_at(start->kind, level) | age << KIND_AGE_SHIFT;
	__u64 stack =
		pattern_find(pattern_root(cpu, kind, start->probed_address), start->stack_pointer);
	struct known_wait *known;
	__u64 index;

	if (unlikely(!stack)) {
		if (!wait_counts(start->lock, kind, level))
			return NULL;
		barrier_var(kind);
		stack = stack_unwind_or_guess(ctx, cpu, start,
					      pattern_root(cpu, kind, start->probed_address),
					      kind >> KIND_INTERRUPT_SHIFT & 1);
	}
	stack = with_scope_path(stack, start, level);
	index = (start->lock + stack) * HASH_SEED >> (64 - __builtin_ctz(KNOWN_WAITS));
	barrier_var(index);
	known = &cpu->known_waits[index];
	barrier_var(known);
	if (likely(is_known(known, start->lock, kind, stack)))
		return known;
	return wait_get_to_know(index, start->lock, kind, stack) ? known : NULL;
}
