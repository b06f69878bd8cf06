/* The kernel's waits, from kprobes on the first and the last instructions of the slow paths. */
#include "bpf/programs/file_locks.h"
#include "bpf/programs/percpu_writers.h"
#include "bpf/programs/turns.h"
#include "bpf/programs/waits.h"

#define HIGHEST_ERRNO 4095
#define XFS_LOG_SYNC 1
#define FILE_LOCK_DEFERRED 1
/* A wait for a file lock begins in frames that it outlasts, and that are smaller than this. */
#define FILE_LOCK_FRAMES_SIZE 512
#define FILE_WAITER_BITS 12

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, SLOW_PATH_PROBES);
	__type(key, __u64);
	__type(value, struct slow_path);
} slow_paths SEC(".maps");

/* How many requests with each hash have waited. It spares all others the search for their task. */
static __u32 file_waiters[1 << FILE_WAITER_BITS];

static __always_inline __u32 *file_waiters_like(__u64 request)
{
	return &file_waiters[request * HASH_SEED >> (64 - FILE_WAITER_BITS)];
}

static __always_inline __u32 voluntary_switches(void)
{
	return read_member(bpf_get_current_task(), struct task_struct, nvcsw);
}

/* The context of the current task, if its innermost wait is for a file lock. */
static __always_inline struct context *file_waiter(void)
{
	struct context *context = context_find(bpf_get_current_task());
	const struct wait *wait = top_sleep(context);

	return wait && wait->type == WAIT_FILE_LOCK ? context : NULL;
}

static __always_inline bool find_wait(const struct slow_path *path, __u64 first, __u64 second,
				      __u64 third, __u64 stack_pointer)
{
	__u64 mode = path->mode, flags = path->type == WAIT_JOURNAL ? WAIT_ONLY_WAKES : 0;
	const struct context *context;

	if (path->object == OBJECT_ENTRY_ON_STACK)
		return find_io_wait(stack_pointer);
	if (path->object == OBJECT_BIT_ENTRY)
		return find_bit_lock_wait(first, second);
	if (path->object == OBJECT_FILE_LOCK) {
		/* A waiter that was woken and is refused again goes on with the same wait. */
		context = file_waiter();
		return !(context && context->request == second) && find_file_lock_wait(second);
	}
	if ((path->object == OBJECT_SYNC_IN_SECOND && !(second & XFS_LOG_SYNC)) ||
	    (path->object == OBJECT_SYNC_IN_THIRD && !(third & XFS_LOG_SYNC)))
		return false;
	if (path->object == OBJECT_READER_IN_SECOND)
		mode = (__u8)second ? WAIT_READ : WAIT_WRITE;
	if (path->flags & HOOK_MAY_NOT_WAIT)
		flags |= WAIT_IF_IT_SLEEPS;
	return wait_found(first, path->type, mode, flags);
}

/* Whether a wait begins at the probe at @address, in a function with these three arguments. */
__noinline int slow_path_begins(__u64 address, __u64 first, __u64 second, __u64 third,
				__u64 stack_pointer)
{
	const struct slow_path *path = bpf_map_lookup_elem(&slow_paths, &address);
	struct slow_path_cpu *own = this_slow_path_cpu();

	if (!own)
		return false;
	own->hits++;
	if (!path || !globals.counting || !find_wait(path, first, second, third, stack_pointer))
		return false;
	own->found.spinning = path->flags & HOOK_SPINS_FIRST;
	return true;
}

/* Adds to the wait that was found, if it has been opened, what its end will need. */
__noinline int prepare_end(__u64 request)
{
	const struct slow_path_cpu *own = this_slow_path_cpu();
	struct context *context;
	struct wait *wait;

	if (!own ||
	    !(own->found.flags & WAIT_IF_IT_SLEEPS || (__u8)own->found.kind == WAIT_FILE_LOCK))
		return 0;
	context = context_find(bpf_get_current_task());
	wait = top_sleep(context);
	if (!context || !wait || wait->lock != own->found.lock)
		return 0;
	wait->switches = voluntary_switches();
	if (wait->type == WAIT_FILE_LOCK) {
		wait->stack_pointer += FILE_LOCK_FRAMES_SIZE;
		context->request = request;
		atomic_add(file_waiters_like(request), 1);
	}
	return 0;
}

static __always_inline void note_link(struct cpu_state *cpu, const enum frames_room room,
				      __u64 link)
{
	if (HAS_LINK_REGISTER)
		cpu->links[room] = link;
}

/* On Linux 5.10 this and all that it calls have little stack to spare. */
SEC("kprobe")
int lp_slow_begin(struct pt_regs *registers)
{
	METERED(cpu);
	const struct slow_path_cpu *own;
	struct wait_start start;

	if (!slow_path_begins(probed_address(registers), PT_REGS_PARM1(registers),
			      PT_REGS_PARM2(registers), PT_REGS_PARM3(registers),
			      PT_REGS_SP(registers)))
		return 1;
	own = this_slow_path_cpu();
	if (!cpu || !own)
		return 1;
	if ((__u16)own->found.kind == (WAIT_WRITE << 8 | WAIT_PERCPU_RWSEM))
		percpu_writer_comes(own->found.lock);
	if (!turn_take(&cpu->beginning)) {
		count_loss(LOST_BEGIN);
		return 1;
	}
	note_link(cpu, AT_BEGIN, link_register(registers));
	start = (struct wait_start){ .lock = own->found.lock,
				     .stack_pointer = PT_REGS_SP(registers),
				     .probed_address = probed_address(registers),
				     .kind = (__u16)own->found.kind };
	if (wait_type_has((__u8)start.kind, TRAIT_SPINS)) {
		start.holds_cpu = true;
		spin_begin(registers, cpu, &start);
	} else {
		start.spinning = own->found.spinning;
		start.flags = own->found.flags | WAIT_PROBED;
		sleep_begin(registers, cpu, &start);
		prepare_end(PT_REGS_PARM2(registers));
	}
	note_link(cpu, AT_BEGIN, 0);
	turn_end(&cpu->beginning);
	return 1;
}

/* Takes back a call that did not wait after all. */
static __always_inline void withdraw_if_awake(struct wait *wait)
{
	struct queue *queue = array_item(&queues, wait->queue);

	if (!(wait->flags & WAIT_IF_IT_SLEEPS) || wait->switches != voluntary_switches())
		return;
	wait->flags |= WAIT_IGNORED;
	if (queue && wait->queue)
		atomic_add(&queue->word, (wait->start_ns << QUEUE_COUNT_BITS) - 1);
	wait->queue = 0;
}

/* The lock of the current task's wait for a file lock, which is about to be ended; or 0. */
__noinline __u64 file_wait_ends(void)
{
	struct context *context = file_waiter();
	const struct wait *wait = top_sleep(context);

	if (!context || !wait)
		return 0;
	atomic_add(file_waiters_like(context->request), -1);
	return wait->lock;
}

/* Clears the top bit of an address in the kernel, to say that the task does not get the lock. */
#define NOT_ACQUIRED (1ULL << 63)

/*
 * A function leaves with the stack pointer that it came with, unless somebody has an fexit program
 * on it. Then a trampoline called its body, and has its frame just below that pointer: past the
 * saved frame pointer and, unless a recent kernel jumped there, one more return address.
 */
static __always_inline bool is_exit_of(const struct wait *wait, __u64 stack_pointer, __u64 frame)
{
	__u64 gap = wait->stack_pointer - frame;

	return wait->stack_pointer == stack_pointer || gap == TRAMPOLINE_FRAME_GAP ||
	       (gap == TRAMPOLINE_FRAME_GAP - RETURN_ADDRESS_SIZE && settings.takes_turns);
}

/* The lock of the wait that is ending at the probe at @address, or 0. */
__noinline __u64 slow_path_lock(__u64 stack_pointer, __u64 frame, __u64 address, __u32 result)
{
	const struct cpu_state *cpu = this_cpu();
	const struct slow_path *path;
	struct context *context;

	for (__u64 depth = 1; cpu && depth <= 2; depth++) {
		const struct wait *wait = element(cpu->spins, cpu->spin_count - depth);

		if (wait && wait->stack_pointer == stack_pointer)
			return wait->lock;
	}
	context = context_find(bpf_get_current_task());
	if (!context || !context->wait_count)
		return 0;
	path = bpf_map_lookup_elem(&slow_paths, &address);
	if (path && path->flags & HOOK_GIVES_UP)
		return file_wait_ends() & ~NOT_ACQUIRED;
	for (__u64 depth = 1; depth <= 2; depth++) {
		struct wait *wait = element(context->waits, context->wait_count - depth);

		if (!wait || !is_exit_of(wait, stack_pointer, frame) ||
		    !(wait->flags & WAIT_PROBED) || wait->type == WAIT_FILE_LOCK)
			continue;
		if (wait->type == WAIT_PERCPU_RWSEM && wait->mode == WAIT_WRITE)
			percpu_writer_note(wait->lock, bpf_get_current_task());
		withdraw_if_awake(wait);
		/* The functions of these two types return nothing. */
		if (wait->type == WAIT_SOCKET || wait->type == WAIT_PERCPU_RWSEM)
			result = 0;
		return wait->flags & WAIT_ONLY_WAKES || result >= (__u32)-HIGHEST_ERRNO
			       ? wait->lock & ~NOT_ACQUIRED
			       : wait->lock;
	}
	return 0;
}

/* Ends the task's wait for @lock with no help from its CPU, so at any time. */
__noinline int sleep_end_anywhere(__u64 lock, __u32 acquired)
{
	struct cpu_state *cpu = this_cpu();

	if (is_counting(cpu))
		sleep_end(NULL, cpu, lock, bpf_ktime_get_ns(), acquired, IN_PROCESS);
	return 0;
}

SEC("kprobe")
int lp_slow_end(struct pt_regs *registers)
{
	METERED(cpu);
	__u64 found = slow_path_lock(PT_REGS_SP(registers), PT_REGS_FP(registers),
				     probed_address(registers), PT_REGS_RC(registers));

	if (!found || !cpu)
		return 1;
	if (turn_take(&cpu->ending)) {
		note_link(cpu, AT_END, link_register(registers));
		wait_end(registers, cpu, found | NOT_ACQUIRED, found & NOT_ACQUIRED);
		note_link(cpu, AT_END, 0);
		turn_end(&cpu->ending);
	} else if (!cpu->spin_count) {
		sleep_end_anywhere(found | NOT_ACQUIRED, found >> 63);
	}
	return 1;
}

/*
 * The flock_lock_inode and posix_lock_inode tracepoints, which fire for every request. One that
 * waited has no slow path of its own to leave by.
 */
SEC("raw_tp")
int lp_file_locked(const __u64 *args)
{
	__u64 request = args[1], lock;
	const struct context *context;
	const struct wait *wait;
	int result = (int)args[2];

	if (likely(!*file_waiters_like(request)) || result == FILE_LOCK_DEFERRED)
		return 0;
	context = file_waiter();
	wait = top_sleep((struct context *)context);
	if (!context || !wait || context->request != request)
		return 0;
	lock = file_wait_ends();
	return sleep_end_anywhere(lock, !result && !(wait->flags & WAIT_ONLY_WAKES));
}

/* Where no probe can see a task give up its wait for a file lock: it does that only for a signal.
 */
SEC("raw_tp/signal_deliver")
int lp_file_signalled(void *ctx __attribute__((unused)))
{
	__u64 lock = file_wait_ends();

	return lock ? sleep_end_anywhere(lock, false) : 0;
}
