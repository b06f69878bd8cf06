/* Waits for the locks of programs, from the futex calls that they make only when contended. */
#include <asm/errno.h>

#include "bpf/programs/declared.h"
#include "bpf/programs/futex_threads.h"
#include "bpf/programs/managed_holders.h"
#include "bpf/programs/waits.h"

#define LOCK_ALIAS_BITS 12

/* The call that a CPU's program is looking at, and what has been found out about it. */
struct futex_request {
	struct pt_regs registers;
	__u64 futex, lock;
	__u32 operation, value;
	__u32 pid, owner_tid;
	__u32 runtime; /* its key */
	__u8 use, flags, type;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct futex_request);
} futex_requests SEC(".maps");

/* A Java thread sleeps on a futex of its own, whatever the lock. This tells its waker which. */
struct lock_alias {
	__u64 futex, lock;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << LOCK_ALIAS_BITS);
	__type(key, __u32);
	__type(value, struct lock_alias);
} lock_aliases SEC(".maps");

struct unread_waits unread_waits[UNREAD_KIND_COUNT];

__noinline int note_unread(__u64 kind)
{
	struct unread_waits *unread = element(unread_waits, kind);
	union process_name name = {};

	if (!unread || !current_counts() || task_is_lprobe(bpf_get_current_task()))
		return 0;
	read_process_name(name.comm);
	name.comm[0] = name.comm[0] ?: '?';
	for (int i = 0; i < UNREAD_NAMES; i++) {
		union process_name *known = &unread->names[i];

		if (!known->words[0])
			*known = name;
		if (known->words[0] == name.words[0] && known->words[1] == name.words[1])
			return 0;
	}
	unread->more = true;
	return 0;
}

static __always_inline struct futex_request *this_request(void)
{
	return array_item(&futex_requests, 0);
}

/* Puts any of the system calls in the terms of futex(). Of a vector, it takes the first. */
__noinline int request_read(__u64 address)
{
	struct futex_request *request = this_request();
	const struct pt_regs *registers;
	__u64 number;

	if (!request ||
	    bpf_probe_read_kernel(&request->registers, sizeof(*registers), (void *)address))
		return false;
	registers = &request->registers;
	if (is_unseen_syscall(registers))
		return note_unread(UNREAD_32_BIT_CALLS);
	number = SYSCALL_NUMBER(registers);
	request->flags = 0;
	request->futex = PT_REGS_PARM1(registers);
	request->operation = PT_REGS_PARM2(registers);
	request->value = PT_REGS_PARM3(registers);
	if (number == SYSCALL_FUTEX_WAITV) {
		request->value = user_word(request->futex);
		request->operation = user_word(request->futex + 16) & FUTEX_PRIVATE_FLAG;
		request->futex = user_word(request->futex + 8);
	} else if (number == SYSCALL_FUTEX_WAIT) {
		request->value = request->operation;
		request->operation = FUTEX_WAIT;
	} else if (number == SYSCALL_FUTEX_WAKE) {
		request->operation = FUTEX_WAKE;
	} else if (number != SYSCALL_FUTEX) {
		request->flags = SHAPE_32_BIT;
		request->futex = COMPAT_PARM1(registers);
		request->operation = COMPAT_PARM2(registers);
		request->value = COMPAT_PARM3(registers);
	}
	request->use = futex_use_of(request->operation, request->value);
	request->flags |= futex_flags_of(request->futex, request->operation);
	request->lock = request->futex;
	request->runtime = request->pid = current_pid();
	request->type = WAIT_FUTEX;
	request->owner_tid = 0;
	return request->use != FUTEX_USE_NONE;
}

static __always_inline __u32 use_and_flags(const struct futex_request *request)
{
	return request->flags << 8 | request->use;
}

static __always_inline __u32 native_stack(const struct futex_request *request)
{
	struct user_walk *walk = array_item(&user_walks, 0);

	if (!walk)
		return 0;
	walk->ip = PT_REGS_IP(&request->registers);
	walk->sp = PT_REGS_SP(&request->registers);
	walk->fp = PT_REGS_FP(&request->registers);
	walk->link = link_register(&request->registers);
	return user_stack(0, use_and_flags(request),
			  request->use == FUTEX_USE_WAKE ? 0 : request->futex);
}

/* For what futex_holder() or managed_holder() has given. */
static __always_inline __u32 holder_tid(__u64 holder)
{
	return holder > FUTEX_IS_FREE ? task_tid(holder) : 0;
}

static __always_inline struct lock_alias *alias_of(__u64 futex)
{
	return array_item(&lock_aliases, futex * HASH_SEED >> (64 - LOCK_ALIAS_BITS));
}

/* Each of these returns the id of a wait's stack, or 0. */

__noinline __u32 cpython_waits(__u64 thread)
{
	struct futex_request *request = this_request();
	const struct managed_runtime *runtime = request ? runtime_of(request->runtime) : NULL;
	__u32 stack;
	__u64 gil;

	if (!request || !runtime)
		return 0;
	gil = cpython_gil_around(&runtime->cpython, thread, request->futex);
	if (gil) {
		request->lock = gil;
		request->type = WAIT_GIL;
		request->owner_tid =
			holder_tid(gil_holder(&runtime->cpython, bpf_get_current_task(), gil));
		return cpython_stack(request->runtime, thread, FUTEX_USE_GIL, 0);
	}
	/* Its locks are semaphores. Only both stacks together tell them from its conditions. */
	stack = native_stack(request);
	if (!stack || site_purpose(stack) == PURPOSE_IDLE ||
	    (request->use != FUTEX_USE_ZERO && request->use != FUTEX_USE_FLAG))
		return stack;
	return cpython_stack(request->runtime, thread, request->use, stack);
}

__noinline __u32 hotspot_waits(__u64 thread)
{
	struct futex_request *request = this_request();
	const struct managed_runtime *runtime = request ? runtime_of(request->runtime) : NULL;
	const struct hotspot_layout *layout;
	__u64 futex, monitor = 0, blocker = 0;
	struct lock_alias *alias;
	__u32 stack;

	if (!request || !runtime)
		return 0;
	layout = &runtime->hotspot;
	if (hotspot_has_frames(layout, thread, PT_REGS_SP(&request->registers))) {
		monitor = user_word(thread + layout->thread_monitor);
		blocker = monitor ? 0 : hotspot_blocker(layout, thread);
	}
	request->lock = monitor ?: blocker ?: request->futex;
	futex = lock_in_space(request->futex, request->pid);
	alias = alias_of(futex);
	if (alias && (monitor || blocker || alias->futex == futex))
		*alias = (struct lock_alias){ futex, request->lock };
	if (monitor) {
		request->type = WAIT_MONITOR;
		walk_begin(0, STACK_HOTSPOT, FUTEX_USE_MONITOR, MANAGED_MARK);
	} else if (blocker) {
		walk_begin(0, STACK_HOTSPOT, FUTEX_USE_PARK,
			   expand(&layout->classes, user_word(blocker + layout->object_class)) |
				   MANAGED_MARK);
		/* Most are a pool's idle threads, and then the class says all. */
		stack = walk_intern(0);
		if (site_purpose(stack) == PURPOSE_IDLE)
			return stack;
	} else {
		request->flags |= layout->object_blocker ? SHAPE_UNCLAIMED : 0;
		return native_stack(request);
	}
	return hotspot_stack(request->runtime, thread);
}

__noinline __u32 any_stack(void)
{
	struct futex_request *request = this_request();
	const struct managed_runtime *runtime = request ? runtime_of(request->runtime) : NULL;
	__u32 stack = 0;
	__u64 thread;

	if (!request)
		return 0;
	if (!runtime) {
		stack = native_stack(request);
		if (site_purpose(stack) != PURPOSE_UNDECIDED)
			return stack;
		request->runtime = cpython_key();
		runtime = runtime_of(request->runtime);
	}
	thread = runtime ? managed_thread(request->runtime) : 0;
	if (!runtime || !thread)
		return stack ?: native_stack(request);
	return runtime->kind == STACK_CPYTHON ? cpython_waits(thread) : hotspot_waits(thread);
}

/* Returns the id of its stack if it is to be counted, or 0. */
__noinline __u32 futex_waits(void)
{
	struct futex_request *request = this_request();
	__u32 stack, purpose;

	if (!request || !current_counts() || task_is_lprobe(bpf_get_current_task()) ||
	    task_in_declared_wait(bpf_get_current_task()))
		return 0;
	if (request->pid & PID_OUTSIDE)
		return note_unread(UNREAD_OUTSIDE);
	if (!(request->flags & SHAPE_32_BIT) || request->use == FUTEX_USE_INHERIT)
		request->owner_tid = holder_tid(futex_holder(bpf_get_current_task(), request->futex,
							     request->operation, request->value));
	request->flags |= request->owner_tid ? SHAPE_OWNED : 0;
	stack = any_stack();
	if (!stack)
		count_loss(LOST_USER_ROW);
	purpose = site_purpose(stack);
	thread_waits(request->futex, stack, purpose);
	return purpose == PURPOSE_IDLE ? 0 : stack;
}

/* Those of the stack that has last joined a queue. */
static __always_inline __u8 waiters_flags(__u32 queue_id)
{
	const struct queue *queue = array_item(&queues, queue_id);
	const struct row *row = queue ? array_item(&rows, queue->row) : NULL;
	const struct stack *stack = row ? array_item(&stacks, row->key.stack) : NULL;

	return stack ? ((const struct user_shape *)&stack->frames[USER_WORD_SHAPE])->flags : 0;
}

/* Whoever wakes a waiter has held the lock. */
__noinline int futex_wakes(void)
{
	struct futex_request *request = this_request();
	const struct managed_runtime *runtime;
	const struct lock_alias *alias;
	__u64 thread, gil = 0, futex, ids;
	__u32 stack = 0;

	if (!request)
		return 0;
	thread_wakes(request->futex, request->value);
	if (!settings.holders)
		return 0;
	runtime = runtime_of(request->runtime);
	thread = runtime ? managed_thread(request->runtime) : 0;
	if (runtime && thread && runtime->kind == STACK_CPYTHON) {
		gil = cpython_gil_around(&runtime->cpython, thread, request->futex);
		request->lock = gil ?: request->futex;
	} else if (thread) {
		futex = lock_in_space(request->futex, request->pid);
		alias = alias_of(futex);
		request->lock = alias && alias->futex == futex ? alias->lock : request->futex;
	}
	ids = lock_queues(lock_in_space(request->lock, request->pid));
	if (!ids)
		return 0;
	if (runtime && thread && runtime->kind == STACK_CPYTHON) {
		stack = cpython_stack(request->runtime, thread, FUTEX_USE_WAKE, !gil);
	} else if (request->lock == request->futex) {
		request->flags |= waiters_flags(ids) & SHAPE_OWNED;
		stack = native_stack(request);
	} else if (runtime &&
		   hotspot_has_frames(&runtime->hotspot, thread, PT_REGS_SP(&request->registers))) {
		walk_begin(0, STACK_HOTSPOT, FUTEX_USE_WAKE, MANAGED_MARK);
		stack = hotspot_stack(request->runtime, thread);
	}
	queues_release(ids, stack, false, bpf_ktime_get_ns());
	return 0;
}

static __always_inline struct wait *futex_wait_of_task(struct context *context)
{
	return context && context->wait_count &&
			       wait_type_has(context->waits[0].type & 31, TRAIT_IN_PROCESS)
		       ? &context->waits[0]
		       : NULL;
}

/* Its low half is enough to see it change. */
static __always_inline __u32 times_slept(void)
{
	return read_member(bpf_get_current_task(), struct task_struct, nvcsw);
}

/*
 * On each system call's own function. Linux 7.3 can preempt a tracepoint's program, and skips it on
 * that CPU until it goes on, which one as long as this would often suffer. It never preempts a
 * kprobe's.
 */
SEC("kprobe/" SYSCALL_PREFIX "futex")
int lp_futex_enter(struct pt_regs *ctx)
{
	METERED(cpu);
	const struct futex_request *request = this_request();
	struct wait_start start = { .in_process = true };
	struct wait *wait;

	if (!is_counting(cpu) || !request)
		return 0;
	/* A wait that is still open has lost its end. */
	sleep_prepare(context_find(bpf_get_current_task()), 0, -1, false);
	if (!request_read(PT_REGS_PARM1(ctx)))
		return 0;
	start.stack = request->use == FUTEX_USE_WAKE ? futex_wakes() : futex_waits();
	if (!start.stack)
		return 0;
	start.kind = request->type;
	start.space = request->pid;
	start.lock = request->lock;
	start.owner_tid = request->owner_tid;
	start.stack_pointer = PT_REGS_SP(&request->registers);
	if (settings.scopes)
		forget_ended_calls(start.stack_pointer);
	sleep_begin(ctx, cpu, &start);
	wait = futex_wait_of_task(context_find(bpf_get_current_task()));
	/* A plain wait that succeeds was woken, even if that came before it had left its CPU. */
	if (wait)
		wait->switches = times_slept() << 1 | !inherits(request->operation);
	return 0;
}

static __always_inline bool call_slept(const struct wait *wait, long result)
{
	if (result == -EAGAIN || result == -EFAULT || result == -EINVAL || result == -EDEADLK)
		return false;
	return (result >= 0 && wait->switches & 1) || (wait->switches & ~1U) != times_slept() << 1;
}

/* Takes a wait back, as if it had never begun. */
static __always_inline void wait_cancel(struct wait *wait)
{
	struct queue *queue = array_item(&queues, wait->queue);

	if (queue && wait->queue && !(wait->flags & WAIT_IGNORED))
		atomic_add(&queue->word, (wait->start_ns << QUEUE_COUNT_BITS) - 1);
	wait->flags |= WAIT_IGNORED;
}

static __always_inline void futex_returns(long result)
{
	METERED(cpu);
	struct wait *wait = futex_wait_of_task(context_find(bpf_get_current_task()));
	const struct row *row = wait ? array_item(&rows, wait->row) : NULL;

	if (!is_counting(cpu) || !wait || !row)
		return;
	if (!call_slept(wait, result))
		wait_cancel(wait);
	if (site_purpose(row->key.stack) != PURPOSE_LOCK)
		wait->flags |= WAIT_UNRANKED;
	/* A woken thread must still compete for the lock, so it is not taken for the holder. */
	sleep_end(NULL, cpu, wait->lock, bpf_ktime_get_ns(), false, IN_PROCESS);
}

struct syscall_exit {
	__u64 common, number;
	long result;
};

/* Not a return probe, which has too few slots for all the threads that sleep. */
SEC("tracepoint/syscalls/sys_exit_futex")
int lp_futex_exit(const struct syscall_exit *call)
{
	futex_returns(call->result);
	return 1; /* or the event's other readers would lose it */
}

/* A 32-bit program's calls fire no such tracepoint. The loader makes fexit programs of this. */
SEC("kprobe")
int lp_futex_exit_32(const __u64 *argument_and_result)
{
	futex_returns((int)argument_and_result[1]);
	return 0;
}

/* The other ways to wait on a futex. A kernel may lack any of them, so the loader says where. */

SEC("kprobe")
int lp_futex_unread_32(void *ctx __attribute__((unused)))
{
	return note_unread(UNREAD_32_BIT_CALLS);
}

SEC("kprobe")
int lp_futex_uring(void *ctx __attribute__((unused)))
{
	return note_unread(UNREAD_IO_URING);
}
