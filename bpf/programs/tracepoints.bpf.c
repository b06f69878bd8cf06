/* Every kernel wait, from the lock:contention_begin and _end tracepoints of Linux 5.19. */
#include "bpf/programs/waits.h"

enum contention_flags {
	FLAG_SPIN = 1 << 0,
	FLAG_READ = 1 << 1,
	FLAG_WRITE = 1 << 2,
	FLAG_RT = 1 << 3,
	FLAG_PERCPU = 1 << 4,
	FLAG_MUTEX = 1 << 5,
};

/* The type in the low byte and the mode in the next. A function of its own is verified only once.
 */
__noinline __u32 contention_kind(__u32 flags)
{
	__u32 mode = flags & FLAG_READ	  ? WAIT_READ
		     : flags & FLAG_WRITE ? WAIT_WRITE
					  : WAIT_EXCLUSIVE;
	__u32 type = mode ? WAIT_RWSEM : WAIT_SEMAPHORE;

	if (flags & FLAG_MUTEX)
		type = WAIT_MUTEX;
	else if (flags & FLAG_PERCPU)
		type = WAIT_PERCPU_RWSEM;
	else if (flags & FLAG_SPIN)
		type = mode ? WAIT_RWLOCK : WAIT_SPINLOCK;
	else if (flags & FLAG_RT && !mode)
		type = WAIT_RTMUTEX;
	return mode << 8 | type;
}

SEC("raw_tp/contention_begin")
int lp_wait_begin(__u64 *args)
{
	__u32 flags = args[1], kind = contention_kind(flags);
	struct wait_start start = {
		.lock = args[0],
		.stack_pointer = stack_position(args),
		.type = kind,
		.mode = kind >> 8,
		.holds_cpu = (flags & (FLAG_SPIN | FLAG_MUTEX)) == FLAG_SPIN,
		.spinning = flags & FLAG_SPIN,
	};

	wait_begin(args, &start);
	return 0;
}

SEC("raw_tp/contention_end")
int lp_wait_end(const __u64 *args)
{
	wait_end(args[0], !(int)args[1]);
	return 0;
}
