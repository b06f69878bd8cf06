/*
 * From a task to the lock that it waits for, to that lock's holder, and so on. Nothing is locked,
 * so a holder counts only if it still has the lock, and has not run, after its state was read.
 */
#pragma once

#include "bpf/programs/declared.h"
#include "bpf/programs/managed_holders.h"
#include "bpf/programs/task_states.h"
#include "bpf/programs/waits.h"
#include "bpf/programs/witnesses.h"
#include "locks/parts.h"

#define LATELY_NS 1000000000ULL

const volatile bool follows_futexes;
struct sampling sampling;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64); /* a task_struct */
	__type(value, struct found_wait);
} found_waits SEC(".maps");

/* A task_struct; or else an enum holding, which no address can be taken for. */
static __always_inline __u64 holder_of(const struct look *waiter)
{
	__u64 holder;

	if (wait_type_has(waiter->type, TRAIT_IN_PROCESS)) {
		if (!follows_futexes)
			return HELD_UNKNOWN;
		holder = waiter->futex.address == waiter->lock
				 ? futex_holder(waiter->address, waiter->lock,
						waiter->futex.operation, waiter->futex.value)
				 : managed_holder(waiter->address, waiter->lock, waiter->type);
		return holder == FUTEX_IS_FREE ? CHANGING_HANDS : holder ?: HELD_UNKNOWN;
	}
	if (!waiter->lock)
		return HELD_UNKNOWN;
	if (wait_is_behind_io(waiter->type, waiter->mode))
		return HELD_BY_DEVICE;
	if (waiter->type != WAIT_MUTEX && waiter->type != WAIT_RTMUTEX &&
	    waiter->type != WAIT_RWSEM)
		return unmarked_holder(waiter);
	holder = lock_owner(waiter->lock, waiter->type);
	if (waiter->type != WAIT_RWSEM)
		return holder ?: CHANGING_HANDS;
	/* On PREEMPT_RT a writer is the owner while it waits for the readers. */
	if (holder == waiter->address && !bpf_core_field_exists(struct rw_semaphore, owner))
		return HELD_UNMARKED;
	return holder ?: rwsem_readers(waiter->lock) ? HELD_UNMARKED : CHANGING_HANDS;
}

/* For the look at @index, or past the last for sampling.behind. */
__noinline __u64 holder_now(__u64 index)
{
	return holder_of(element(sampling.looks, index) ?: &sampling.behind);
}

__noinline int look_at_futex(__u64 index)
{
	struct look *look = element(sampling.looks, index);
	__u64 registers;

	if (!look)
		return 0;
	registers = task_user_registers(look->address);
	look->futex.address = register_at(registers, PT_REGS_PARM1);
	look->futex.ip = register_at(registers, PT_REGS_IP);
	look->futex.sp = register_at(registers, PT_REGS_SP);
	look->futex.operation = register_at(registers, PT_REGS_PARM2);
	look->futex.value = register_at(registers, PT_REGS_PARM3);
	if (register_at(registers, SYSCALL_PARM4))
		look->flags |= LOOK_TIMED;
	return 0;
}

/* Returns whether it waits for a lock. */
__noinline int look_at_wait(__u64 index)
{
	struct look *look = element(sampling.looks, index);
	const struct found_wait *found;
	struct context *context;
	const struct wait *wait;

	if (!look)
		return false;
	context = context_find(look->address);
	wait = top_sleep(context);
	/* Once counting has stopped, the ends of waits go unseen. */
	if (wait && !(wait->flags & WAIT_IGNORED) && (globals.counting || !look->depth)) {
		look->lock = wait->lock;
		look->start_ns = wait->start_ns;
		look->row = wait->row;
		look->instance = wait->instance;
		look->type = wait->type;
		look->mode = wait->mode;
		return true;
	}
	if (context && bpf_ktime_get_ns() - context->waits[0].start_ns < LATELY_NS)
		look->flags |= LOOK_WAITED;
	found = sampling.has_found_waits ? bpf_map_lookup_elem(&found_waits, &look->address) : NULL;
	if (!found || found->switches != look->switches || !look_is_asleep(look))
		return false;
	look->lock = found->lock;
	look->type = found->type;
	look->mode = found->mode;
	look->flags |= LOOK_FOUND_WAIT;
	return true;
}

/* All but the wait. */
__noinline int look_at_task(__u64 index, __u64 task)
{
	struct look *look = element(sampling.looks, index);
	__u64 cgroup = 0;

	if (!look)
		return 0;
	*look = (struct look){ .address = task, .depth = index % CHAIN_DEPTH };
	look->switches = task_switches(task);
	look->state = task_state(task);
	if (look->state == STATE_PREEMPTED) {
		cgroup = throttling_cgroup(task);
		if (cgroup)
			look->state = STATE_THROTTLED;
		else if (task_delay(task) == DELAY_BY_LPROBE)
			look->state = STATE_RUNNING;
		if (cgroup || (look->state == STATE_PREEMPTED && task_is_long_queued(task)))
			look->flags = LOOK_LONG_QUEUED;
	}
	look->cgroup = cgroup ?: task_cgroup(task);
	look->cgroup_id =
		read_member(read_member(look->cgroup, struct cgroup, kn), struct kernfs_node, id);
	look->mm = read_member(task, struct task_struct, mm);
	look->cpu = task_cpu(task);
	read_task_id(task, &look->task);
	return 0;
}

/*
 * The moment that a holder needs to wake is a part of its sleep, and has that stack. It would weigh
 * too much by itself, since a timer that is late fires together with the sampler's.
 */
__noinline int look_at_waking(__u64 index)
{
	struct look *look = element(sampling.looks, index);
	__u32 delay;

	if (!look || look->state != STATE_PREEMPTED)
		return 0;
	delay = task_delay(look->address);
	if (delay == DELAY_WAKING ||
	    (delay == DELAY_AWAITING_LPROBE && !(look->flags & LOOK_LONG_QUEUED)))
		look->state = sched_field(look->address, in_iowait) ? STATE_IO : STATE_IDLE;
	return 0;
}

/* Fills in a look. Returns whether it has found a holder. */
__noinline int look_at(__u64 index, __u64 task)
{
	struct look *look = element(sampling.looks, index);
	__u64 holder;
	bool waits;

	if (!look)
		return false;
	look_at_task(index, task);
	waits = look_at_wait(index);
	if (look->state == STATE_FUTEX || (waits && wait_type_has(look->type, TRAIT_IN_PROCESS)))
		look_at_futex(index);
	if (!waits && (look->depth || (!index && sampling.target)))
		look_at_waking(index);
	if (task_in_declared_wait(task))
		look->flags |= LOOK_DECLARED;
	if (!waits) {
		if (!follows_futexes || look->state != STATE_FUTEX || look->flags & LOOK_DECLARED)
			return false;
		look->lock = look->futex.address;
		look->type = WAIT_FUTEX;
	}
	holder = sampling.follows_chains ? holder_now(index) : HELD_UNKNOWN;
	/* A futex wait that no program saw begin is for a lock if the futex has a holder. */
	if (!waits && holder <= CHANGING_HANDS)
		return false;
	if (!waits)
		look->flags |= LOOK_FOUND_WAIT;
	/* It has been given the lock, and has yet to notice. */
	if (holder == task && !look_is_asleep(look))
		holder = CHANGING_HANDS;
	if (holder <= CHANGING_HANDS) {
		look->holding = holder;
		return false;
	}
	look->holder = holder;
	look->holding = HELD_BY_NEXT;
	return true;
}

/* Whether the holder of the look at @index is that task, or one before it in its chain. */
__noinline int chain_comes_round(__u64 index)
{
	const struct look *last = element(sampling.looks, index);

	for (__u64 i = 0; last && i < CHAIN_DEPTH && i <= last->depth; i++) {
		const struct look *earlier = element(sampling.looks, index - i);

		if (earlier && earlier->address == last->holder)
			return true;
	}
	return false;
}

/* Returns the holder of the look at @index, or 0 if the chain cannot go on to it. */
__noinline __u64 chain_next(__u64 index)
{
	struct look *waiter = element(sampling.looks, index);

	if (!waiter)
		return 0;
	if (chain_comes_round(index))
		waiter->holding = HELD_BY_EARLIER;
	else if (waiter->depth == CHAIN_DEPTH - 1)
		waiter->holding = HELD_UNKNOWN;
	return waiter->holding == HELD_BY_NEXT ? waiter->holder : 0;
}

/* Whether the look after that at @index was at a task that held its lock all the while. */
__noinline int chain_confirm(__u64 index)
{
	struct look *waiter = element(sampling.looks, index);
	const struct look *holder = element(sampling.looks, index + 1);

	if (!waiter || !holder)
		return false;
	if (holder_now(index) == holder->address &&
	    (holder->state == STATE_RUNNING ||
	     (!task_is_on_cpu(holder->address) &&
	      task_switches(holder->address) == holder->switches)))
		return true;
	waiter->holding = CHANGING_HANDS;
	return false;
}

/* Fills a room with the chain from @task, and returns its length. Calls may nest only 8 deep. */
static __always_inline __u64 chain_follow(const enum chain_room room, __u64 task)
{
	__u64 first = (__u64)room * CHAIN_DEPTH, length = 1;
	int goes_on = look_at(first, task);

	for (; length <= CHAIN_DEPTH && goes_on; length++) {
		task = chain_next(first + length - 1);
		if (!task)
			break;
		goes_on = look_at(first + length, task);
		if (!chain_confirm(first + length - 1))
			break;
	}
	/* Through memory, or the verifier would go on once for each length. */
	return read_word((__u64)&length);
}
