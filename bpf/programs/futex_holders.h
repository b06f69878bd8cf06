/* Who holds the lock of a futex that a task waits on, read from the lock itself. */
#pragma once

#include "bpf/futex.h"
#include "bpf/programs/task_memory.h"
#include "bpf/programs/tasks.h"
#include "bpf/programs/user_calls.h"

/* In place of a task: the memory is such a lock, but names no holder just now. */
#define FUTEX_IS_FREE 1

#define MUSL_MUTEX_TYPE_BITS 0xff
#define MUSL_MUTEX_HAS_OWNER 0xf

/* The current task's own memory is read at a fraction of the cost. */
static __always_inline __u64 word_of_task(__u64 task, __u64 address)
{
	return task == bpf_get_current_task() ? user_word(address) : task_user_word(task, address);
}

/* The tid that a pthread lock records, in the low half, and 1 in the high; 0 for other memory. */
static __always_inline __u64 futex_holder_tid(__u64 task, __u64 futex, __u32 operation, __u32 value)
{
	__u32 command = operation & FUTEX_COMMAND_BITS;
	__u64 word, is_lock = 1ULL << 32;

	if (inherits(operation))
		return is_lock |
		       (word_of_task(task, futex & ~7ULL) >> (futex & 4) * 8 & FUTEX_OWNER_BITS);
	/* An rwlock has futexes at +8 and +12, two words of padding, and its writer at +24. */
	if (command == FUTEX_WAIT_BITSET && value == 3) {
		futex &= ~7ULL;
		word = word_of_task(task, futex + 8) ? 0 : (__u32)word_of_task(task, futex + 16);
		return word ? is_lock | word : 0;
	}
	/* musl's mutex has its type and then its futex, which has the owner unless it is plain. */
	if (command == FUTEX_WAIT && futex & 4 && value >> 31) {
		word = word_of_task(task, futex - 4);
		return (__u32)word <= MUSL_MUTEX_TYPE_BITS && word & MUSL_MUTEX_HAS_OWNER
			       ? is_lock | (word >> 32 & FUTEX_OWNER_BITS)
			       : 0;
	}
	/* glibc's has its owner at +8, then its count of users, then its kind. */
	if ((command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET) || futex & 7 ||
	    (value != 2 && value <= FUTEX_OWNER_BITS))
		return 0;
	word = word_of_task(task, futex + 8);
	if (word >> 48 || (__u32)word_of_task(task, futex + 16) > 0x3ff)
		return 0;
	/* A robust one has its owner in the futex. */
	if (value != 2)
		return (__u32)word && (__u32)word == (word_of_task(task, futex) & FUTEX_OWNER_BITS)
			       ? is_lock | (__u32)word
			       : 0;
	if (word >> 32)
		return is_lock | (__u32)word;
	return (__u32)word_of_task(task, futex) == 2 ? 0 : is_lock;
}

/* The holder's task_struct; FUTEX_IS_FREE; or 0 if that cannot be told. */
__noinline __u64 futex_holder(__u64 task, __u64 futex, __u32 operation, __u32 value)
{
	__u64 found = futex_holder_tid(task, futex, operation, value), holder;

	if (!(__u32)found)
		return found ? FUTEX_IS_FREE : 0;
	holder = task_by_tid(task_pid_namespace(task), found);
	if (operation & FUTEX_PRIVATE_FLAG && read_member(holder, struct task_struct, mm) !=
						      read_member(task, struct task_struct, mm))
		return 0;
	return holder;
}
