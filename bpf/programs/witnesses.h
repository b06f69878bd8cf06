/*
 * Evidence of who holds a lock that does not say. The best comes later: the task that next releases
 * the lock, in the very system call in which it was seen, had it then.
 */
#pragma once

#include "bpf/programs/recorded_holders.h"
#include "bpf/programs/rwsems.h"
#include "bpf/programs/task_states.h"
#include "bpf/programs/wait_entries.h"

#define PF_WQ_WORKER 0x20
#define PG_LOCKED_BIT 0
#define BH_LOCK_BIT 2
#define STACK_WORDS_AT_ONCE 16
#define STACK_WORDS_MAX 512

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct___kind {
	unsigned int flags;
};

struct sock___locked {
	struct {
		int owned;
	} sk_lock;
};

struct semaphore___counted {
	unsigned int count;
	unsigned long last_holder; /* with CONFIG_DETECT_HUNG_TASK_BLOCKER */
};

#pragma clang attribute pop

SHARED_ARRAY(release_logs, struct release_log);

struct holder_search holder_search;

/* Tells apart the places in its program from which a task enters the kernel. */
static __always_inline __u64 task_call(__u64 task)
{
	__u64 registers = task_user_registers(task);

	return hash_add(read_word(registers + USER_IP_OFFSET), read_word(registers + USER_SP_OFFSET)
								       << 16);
}

static __always_inline __u64 kind_of_task(__u64 task)
{
	__u64 flags = read_member_u32(task, struct task_struct___kind, flags);

	return (flags & PF_KTHREAD ? EVIDENCE_KERNEL : 0) |
	       (flags & PF_WQ_WORKER ? EVIDENCE_WORKER : 0);
}

__noinline int release_log_add(__u64 lock)
{
	struct release_log *log = array_item(&release_logs, release_log_of(lock));
	struct release *release;

	if (!log || likely(load(log->awaited) != lock))
		return 0;
	load(log->awaited) = 0;
	release = &log->releases[load(log->count) % RELEASE_LOG_SIZE];
	release->lock = lock;
	release->call = task_call(bpf_get_current_task());
	release->evidence = kind_of_task(bpf_get_current_task());
	read_known_task(bpf_get_current_task(), &release->by);
	fence();
	log->count++;
	return 0;
}

/* Whether a task has it, as opposed to none or to one that cannot be found this way. */
__noinline int lock_is_held(__u64 waiter, __u64 lock, __u64 type, __u64 mode)
{
	__u64 object = wait_object(type, lock);

	switch (type) {
	case WAIT_RWSEM:
		return rwsem_readers(lock) != 0;
	case WAIT_SEMAPHORE:
		return !read_member_u32(lock, struct semaphore___counted, count);
	case WAIT_PERCPU_RWSEM:
		return mode == WAIT_WRITE ? percpu_writer_waiting(lock) != 0
					  : percpu_rwsem_is_blocked(lock);
	case WAIT_FOLIO:
		return read_word(object) >> PG_LOCKED_BIT & 1;
	case WAIT_BUFFER:
		return read_word(object) >> BH_LOCK_BIT & 1;
	case WAIT_BIT_LOCK:
		return read_word(object) >> part_of_mode(mode) % 64 & 1;
	case WAIT_SOCKET:
		return read_member_u32(object, struct sock___locked, sk_lock.owned) != 0;
	case WAIT_FILE_LOCK:
		return file_lock_blocker(waiter, lock, mode) != 0;
	default:
		return waits_for_commit(type, mode);
	}
}

/* As holder_of() in bpf/programs/chains.h, for a lock that never has an owner field. */
static __always_inline __u64 unmarked_holder(const struct look *waiter)
{
	__u64 holder = recorded_holder(waiter->address, waiter->lock, waiter->type, waiter->mode);

	if (holder || waiter->type == WAIT_JOURNAL || waiter->type == WAIT_PERCPU_RWSEM)
		return holder ?: HELD_UNMARKED;
	return lock_is_held(waiter->address, waiter->lock, waiter->type, waiter->mode)
		       ? HELD_UNMARKED
		       : CHANGING_HANDS;
}

/* The task_struct that the lock names, which may have left and even be gone; or 0. */
__noinline __u64 last_taker(__u64 waiter, __u64 lock, __u64 type, __u64 mode)
{
	if (type == WAIT_RWSEM)
		return rwsem_last_reader(lock);
	if (type == WAIT_SEMAPHORE &&
	    bpf_core_field_exists(struct semaphore___counted, last_holder))
		return read_member(lock, struct semaphore___counted, last_holder);
	return type == WAIT_FILE_LOCK ? file_lock_taker(file_lock_blocker(waiter, lock, mode)) : 0;
}

__noinline int words_include(__u64 from, __u64 low, __u64 size)
{
	__u64 words[STACK_WORDS_AT_ONCE];

	bpf_probe_read_kernel(words, sizeof(words), (const void *)from);
	for (int i = 0; i < STACK_WORDS_AT_ONCE; i++)
		if (words[i] - low <= size)
			return true;
	return false;
}

/* A task that sleeps has all its registers on its stack, and needs one to find its lock again. */
__noinline int stack_points_to(__u64 stack_pointer, __u64 object)
{
	__u64 before = holder_search.offset;
	__u64 end = (stack_pointer | (KERNEL_STACK_SIZE - 1)) - STACK_WORDS_AT_ONCE * sizeof(__u64);

	stack_pointer += SWITCH_FRAME_SIZE;
	for (int i = 0; i < STACK_WORDS_MAX && stack_pointer < end; i += STACK_WORDS_AT_ONCE) {
		if (words_include(stack_pointer, object - before, before))
			return true;
		stack_pointer += STACK_WORDS_AT_ONCE * sizeof(__u64);
	}
	return false;
}

__noinline __u64 evidence_of(__u64 task, __u64 waiter, __u64 lock, __u64 type, __u64 mode)
{
	__u64 evidence = kind_of_task(task), object = wait_object(type, lock);
	__u32 state = task_state_bits(task);

	if (last_taker(waiter, lock, type, mode) == task)
		evidence |= EVIDENCE_NAMED;
	if (task_is_alone(task))
		evidence |= EVIDENCE_ALONE;
	if (!state || state_bits_block(state))
		evidence |= EVIDENCE_AT_WORK;
	if (type == WAIT_FILE_LOCK)
		return evidence | (task_owns_file_lock(task, file_lock_blocker(waiter, lock, mode))
					   ? EVIDENCE_OWNS
					   : 0);
	if (waits_for_commit(type, mode) && journal_awaits_handles(object))
		return evidence | (task_has_handle(task, object) ? EVIDENCE_OWNS : 0);
	if (!task_is_on_cpu(task) && stack_points_to(read_word(task + TASK_SP_OFFSET), object))
		evidence |= EVIDENCE_POINTS;
	return evidence;
}

/* Weighs the evidence against @task, which may be 0. */
static __always_inline void witness_examine(struct hold_witness *witness, __u64 task,
					    const struct wanted_lock *wanted)
{
	__u64 stack_pointer = read_word(task + TASK_SP_OFFSET);

	witness->lock = wanted->lock;
	witness->tid = task_tid(task);
	witness->call = task_call(task);
	witness->depth = (-stack_pointer & (KERNEL_STACK_SIZE - 1)) / sizeof(__u64);
	witness->evidence =
		task ? evidence_of(task, wanted->waiter, wanted->lock, wanted->type, wanted->mode)
		     : 0;
}

/* After that: has the lock's next release logged. */
static __always_inline void witness_await(struct hold_witness *witness,
					  const struct wanted_lock *wanted)
{
	struct release_log *log = array_item(&release_logs, release_log_of(wanted->lock));

	if (!log)
		return;
	witness->release = load(log->count);
	load(log->awaited) = wanted->lock;
	witness->holders = wanted->type == WAIT_RWSEM ? rwsem_readers(wanted->lock) : 0;
	if (lock_is_held(wanted->waiter, wanted->lock, wanted->type, wanted->mode))
		witness->evidence |= EVIDENCE_HELD;
}
