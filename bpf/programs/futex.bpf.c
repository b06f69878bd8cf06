/*
 * Waits for the locks of programs, from the futex calls that they make only when contended.
 *
 * Programs have no frame pointers, so a stack is walked by rules that user space derives from
 * .eh_frame. Where a rule is still missing, the words on the stack that could matter are kept in
 * its place. User space unwinds through those, and supplies the rules for the next time.
 */
#include <asm/errno.h>

#include "bpf/futex.h"
#include "bpf/programs/user_calls.h"
#include "bpf/programs/waits.h"

#define USER_ADDRESS_START 0x10000
#define STACK_REACH (1 << 20)
#define SCAN_CHUNK_WORDS 32

/* The room of the one program that can be running on a CPU. */
struct user_walk {
	struct pt_regs registers;
	__u64 sp, fp, count;
	__u64 words[STACK_DEPTH];
	__u64 window[USER_SCAN_WORDS];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct user_walk);
} user_walks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct unwind_key);
	__type(value, struct unwind_rule);
} unwind_rules SEC(".maps");

SHARED_ARRAY(user_sites, struct user_site);

struct unread_waits unread_waits[UNREAD_KIND_COUNT];

static __always_inline void read_process_name(char *comm)
{
	__u64 leader = read_member(bpf_get_current_task(), struct task_struct, group_leader);

	bpf_probe_read_kernel_str(comm, COMM_SIZE,
				  (const void *)(leader + offset_in(struct task_struct, comm)));
}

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

static __always_inline bool walk_push(struct user_walk *walk, __u64 word)
{
	__u64 *room = element(walk->words, walk->count);

	if (!room)
		return false;
	*room = word;
	walk->count++;
	return true;
}

__noinline int follows_call(__u64 address)
{
	return ends_with_call(user_word(address - sizeof(__u64)));
}

__noinline int user_scan_word(__u64 index)
{
	struct user_walk *walk = array_item(&user_walks, 0);
	const __u64 *word = walk ? element(walk->window, index) : NULL;
	__u64 place = index << FINDING_INDEX_SHIFT;

	if (!walk || !word || *word < USER_ADDRESS_START || *word >= USER_ADDRESS_END)
		return 0;
	/* It may be either: a thread's stack can lie just below a library. */
	if (*word - walk->sp < STACK_REACH)
		walk_push(walk, place | FINDING_IN_STACK | (*word - walk->sp));
	return follows_call(*word) && walk_push(walk, place | *word);
}

__noinline int user_scan(void)
{
	struct user_walk *walk = array_item(&user_walks, 0);

	if (!walk)
		return 0;
	/* In pieces, since a page of the stack may be absent. */
	for (__u64 i = 0; i < USER_SCAN_WORDS; i += SCAN_CHUNK_WORDS)
		bpf_probe_read_user(&walk->window[i], SCAN_CHUNK_WORDS * sizeof(__u64),
				    (const void *)(walk->sp + i * sizeof(__u64)));
	for (__u64 i = 0; i < USER_SCAN_WORDS; i++)
		user_scan_word(i);
	return 0;
}

enum walk_result {
	WALK_GOES_ON,
	WALK_ENDED,
	WALK_LACKS_RULE,
};

__noinline int user_step(void)
{
	struct user_walk *walk = array_item(&user_walks, 0);
	const __u64 *last = walk ? element(walk->words, walk->count - 1) : NULL;
	const struct unwind_rule *rule;
	struct unwind_key key;
	__u64 caller;

	if (!walk || !last)
		return WALK_ENDED;
	key = (struct unwind_key){ walk->words[USER_WORD_PROCESS], *last };
	rule = bpf_map_lookup_elem(&unwind_rules, &key);
	if (!rule)
		return WALK_LACKS_RULE;
	if (rule->base == UNWIND_STOP)
		return WALK_ENDED;
	walk->sp = (rule->base == UNWIND_FROM_FP ? walk->fp : walk->sp) + rule->frame_size;
	if (rule->saved_fp)
		walk->fp = user_word(walk->sp + rule->saved_fp);
	caller = user_word(walk->sp - RETURN_ADDRESS_SIZE);
	return caller && walk_push(walk, caller) ? WALK_GOES_ON : WALK_ENDED;
}

/* The id of the current user stack; 0 if the table is full. */
__noinline __u32 user_stack(__u32 use)
{
	struct user_walk *walk = array_item(&user_walks, 0);
	struct user_shape *shape;
	struct user_site *site;
	int result = WALK_GOES_ON;
	__u32 id;

	if (!walk)
		return 0;
	__builtin_memset(walk->words, 0, sizeof(walk->words));
	walk->words[USER_WORD_PROCESS] = process_identity();
	walk->words[USER_WORD_FRAMES] = PT_REGS_IP(&walk->registers);
	walk->count = USER_WORD_FRAMES + 1;
	walk->sp = PT_REGS_SP(&walk->registers);
	walk->fp = PT_REGS_FP(&walk->registers);
	for (int i = 1; i < USER_FRAME_LIMIT && result == WALK_GOES_ON; i++)
		result = user_step();
	shape = (struct user_shape *)&walk->words[USER_WORD_SHAPE];
	shape->frame_count = walk->count - USER_WORD_FRAMES;
	shape->use = use;
	shape->odd_word = PT_REGS_PARM1(&walk->registers) >> 2 & 1;
	shape->present = true;
	if (result == WALK_LACKS_RULE) {
		shape->frame_pointer =
			walk->fp - walk->sp < STACK_REACH ? 1 + walk->fp - walk->sp : 0;
		user_scan();
	}
	id = stack_intern(walk->words, walk->count, STACK_DEPTH);
	site = array_item(&user_sites, id);
	if (id && site && !site->first_ns) {
		site->pid = current_pid();
		read_process_name(site->comm);
		barrier();
		site->first_ns = bpf_ktime_get_ns();
	}
	return id;
}

/* The thread that a glibc lock records, if the memory around the futex looks like such a lock. */
__noinline __u32 futex_owner(__u64 futex, __u32 command, __u32 value)
{
	__u64 word;

	/* In a container, it is a number of that container's own. */
	if (!task_shares_pid_namespace(bpf_get_current_task()))
		return 0;
	if (inherits(command) || value > FUTEX_OWNER_BITS)
		return user_word(futex) & FUTEX_OWNER_BITS;
	/* An rwlock has futexes at +8 and +12, two words of padding, and its writer at +24. */
	if (command == FUTEX_WAIT_BITSET && value == 3) {
		futex &= ~7ULL;
		return user_word(futex + 8) ? 0 : user_word(futex + 16);
	}
	/* A mutex has its owner at +8, then its count of users, then its kind. */
	word = user_word(futex + 8);
	if (command != FUTEX_WAIT || value != 2 || !(word >> 32) || word >> 48 ||
	    (__u32)user_word(futex + 16) > 0x3ff)
		return 0;
	return word;
}

/* Notes a release. Returns 0, or for a wait that is to be counted its stack's id. */
__noinline __u32 futex_called(__u64 registers)
{
	struct user_walk *walk = array_item(&user_walks, 0);
	const struct user_site *site;
	__u32 command, stack, use;
	__u64 ids;

	if (!walk ||
	    bpf_probe_read_kernel(&walk->registers, sizeof(walk->registers), (void *)registers))
		return 0;
	/* A wait that is still open has lost its end. */
	sleep_prepare(context_find(bpf_get_current_task()), 0, -1, false);
	command = PT_REGS_PARM2(&walk->registers) & FUTEX_COMMAND_BITS;
	if (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET || command == FUTEX_UNLOCK_PI) {
		ids = settings.holders ? lock_queues(lock_in_space(PT_REGS_PARM1(&walk->registers),
								   current_pid()))
				       : 0;
		if (ids) {
			stack = user_stack(FUTEX_USE_WAKE);
			queues_release(ids, stack, false, bpf_ktime_get_ns());
		}
		return 0;
	}
	if (inherits(command))
		use = FUTEX_USE_INHERIT;
	else if (command == FUTEX_WAIT && (__u32)PT_REGS_PARM3(&walk->registers) == 2)
		use = FUTEX_USE_LOCK;
	else if (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET ||
		 command == FUTEX_WAIT_REQUEUE_PI)
		use = FUTEX_USE_OTHER;
	else
		return 0;
	if (!current_counts())
		return 0;
	if (current_pid() & PID_OUTSIDE)
		return note_unread(UNREAD_OUTSIDE);
	stack = user_stack(use);
	site = array_item(&user_sites, stack);
	if (!stack)
		count_loss(LOST_USER_ROW);
	return site && !site->idle ? stack : 0;
}

static __always_inline struct wait *futex_wait_of_task(struct context *context)
{
	return context && context->wait_count && context->waits[0].type == WAIT_FUTEX
		       ? &context->waits[0]
		       : NULL;
}

/* Its low half is enough to see it change. */
static __always_inline __u32 times_slept(void)
{
	return read_member(bpf_get_current_task(), struct task_struct, nvcsw);
}

/*
 * On the system call's own function. Linux 7.3 can preempt a tracepoint's program, and skips it on
 * that CPU until it goes on, which one as long as this would often suffer. It never preempts a
 * kprobe's.
 */
SEC("kprobe/" SYSCALL_PREFIX "futex")
int lp_futex_enter(struct pt_regs *ctx)
{
	METERED(cpu);
	struct wait_start start = { .kind = WAIT_FUTEX,
				    .in_process = true,
				    .space = current_pid() };
	const struct user_walk *walk = array_item(&user_walks, 0);
	struct wait *wait;

	start.stack = globals.counting ? futex_called(PT_REGS_PARM1(ctx)) : 0;
	if (!start.stack || !walk || !cpu)
		return 0;
	start.lock = PT_REGS_PARM1(&walk->registers);
	start.stack_pointer = PT_REGS_SP(&walk->registers);
	start.owner_tid =
		futex_owner(start.lock, PT_REGS_PARM2(&walk->registers) & FUTEX_COMMAND_BITS,
			    PT_REGS_PARM3(&walk->registers));
	if (settings.scopes)
		forget_ended_calls(start.stack_pointer);
	sleep_begin(ctx, cpu, &start);
	wait = futex_wait_of_task(context_find(bpf_get_current_task()));
	/* A plain wait that succeeds was woken, even if that came before it had left its CPU. */
	if (wait)
		wait->switches = times_slept() << 1 | !inherits(PT_REGS_PARM2(&walk->registers));
	return 0;
}

static __always_inline bool call_slept(const struct wait *wait, long result)
{
	if (result == -EAGAIN || result == -EFAULT || result == -EINVAL || result == -EDEADLK)
		return false;
	return (!result && wait->switches & 1) || (wait->switches & ~1U) != times_slept() << 1;
}

/* Takes a wait back, as if it had never begun. */
static __always_inline void wait_cancel(struct wait *wait)
{
	struct queue *queue = array_item(&queues, wait->queue);

	if (queue && wait->queue && !(wait->flags & WAIT_IGNORED))
		atomic_add(&queue->word, (wait->start_ns << QUEUE_COUNT_BITS) - 1);
	wait->flags |= WAIT_IGNORED;
}

struct syscall_exit {
	__u64 common, number;
	long result;
};

/* Not a return probe, which has too few slots for all the threads that sleep. */
SEC("tracepoint/syscalls/sys_exit_futex")
int lp_futex_exit(const struct syscall_exit *call)
{
	METERED(cpu);
	struct wait *wait = futex_wait_of_task(context_find(bpf_get_current_task()));

	if (!globals.counting || !wait)
		return 1; /* or the event's other readers would lose it */
	if (!call_slept(wait, call->result))
		wait_cancel(wait);
	/* A woken thread must still compete for the lock, so it is not taken for the holder. */
	sleep_end(NULL, cpu, wait->lock, bpf_ktime_get_ns(), false, IN_PROCESS);
	return 1;
}

/* The other ways to wait on a futex. A kernel may lack any of them, so the loader says where. */

SEC("kprobe")
int lp_futex_32_bit(struct pt_regs *ctx)
{
	__u32 operation = read_u32(PT_REGS_PARM1(ctx) + COMPAT_PARM2_OFFSET);
	__u32 command = operation & FUTEX_COMMAND_BITS;

	if (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || inherits(operation))
		note_unread(UNREAD_32_BIT);
	return 0;
}

SEC("kprobe")
int lp_futex_waitv(void *ctx __attribute__((unused)))
{
	return note_unread(UNREAD_WAITV);
}

SEC("kprobe")
int lp_futex_wait(void *ctx __attribute__((unused)))
{
	return note_unread(UNREAD_WAIT_CALL);
}

SEC("kprobe")
int lp_futex_uring(void *ctx __attribute__((unused)))
{
	return note_unread(UNREAD_IO_URING);
}
