/* Every kernel wait, from the lock:contention_begin and _end tracepoints of Linux 5.19. */
#include "bpf/programs/turns.h"
#include "bpf/programs/waits.h"

enum contention_flags {
	FLAG_SPIN = 1 << 0,
	FLAG_READ = 1 << 1,
	FLAG_WRITE = 1 << 2,
	FLAG_RT = 1 << 3,
	FLAG_PERCPU = 1 << 4,
	FLAG_MUTEX = 1 << 5,
};

/* For all but a mutex. A function of its own is verified only once. */
__noinline __u64 contention_kind(__u64 flags)
{
	__u32 mode = flags & FLAG_READ	  ? WAIT_READ
		     : flags & FLAG_WRITE ? WAIT_WRITE
					  : WAIT_EXCLUSIVE;
	__u32 type = mode ? WAIT_RWSEM : WAIT_SEMAPHORE;

	if (flags & FLAG_PERCPU)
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
	METERED(cpu);
	struct wait_start start = { .lock = args[0] };
	__u64 flags = args[1];

	if (!is_counting(cpu))
		return 0;
	if (!turn_take(&cpu->beginning))
		return count_loss(LOST_BEGIN);
	/* As stack_position(), but sooner. No other program uses the scratch word. */
	load(cpu->scratch) = (__u64)args;
	start.stack_pointer = load(cpu->scratch);
	if (likely((flags & (FLAG_SPIN | FLAG_MUTEX)) == FLAG_SPIN)) {
		start.kind = likely(flags == FLAG_SPIN) ? WAIT_SPINLOCK : contention_kind(flags);
		start.holds_cpu = true;
		spin_begin(args, cpu, &start);
	} else {
		start.kind = flags & FLAG_MUTEX ? WAIT_MUTEX : contention_kind(flags);
		start.spinning = flags & FLAG_SPIN;
		sleep_begin(args, cpu, &start);
	}
	turn_end(&cpu->beginning);
	return 0;
}

SEC("raw_tp/contention_end")
int lp_wait_end(__u64 *args)
{
	METERED(cpu);

	if (!cpu || !turn_take(&cpu->ending))
		return 0;
	wait_end(args, cpu, args[0], !(int)args[1]);
	turn_end(&cpu->ending);
	return 0;
}
