/* The sampler's programs. They run outside the workload, and write to nothing that it uses. */
#include "bpf/programs/chains.h"
#include "bpf/programs/program_stacks.h"

#define BLOCKER_TYPE_BITS 3
#define BEHIND (ROOM_COUNT * CHAIN_DEPTH)

struct task_struct___hooked {
	struct llist_head___hooked {
		void *first;
	} rethooks;
} __attribute__((preserve_access_index));

const volatile bool warns_of_return_probes;

SHARED_ARRAY(glance_ring, struct look);

static __always_inline __u64 recorded_lock(__u64 task)
{
	__u64 lock = 0;

	if (bpf_core_field_exists(struct task_struct, pi_blocked_on))
		lock = read_member(read_member(task, struct task_struct, pi_blocked_on),
				   struct rt_mutex_waiter, lock);
	if (!lock && bpf_core_field_exists(struct task_struct, blocker))
		lock = read_member(task, struct task_struct, blocker) & ~(__u64)BLOCKER_TYPE_BITS;
	return lock;
}

/* Most tasks are, so this comes before all else. */
static __always_inline bool task_is_idle(__u64 task)
{
	__u32 bits = task_state_bits(task);

	return bits && !state_bits_block(bits) && !context_find(task) && !task_calls_futex(task) &&
	       !(sampling.has_found_waits && bpf_map_lookup_elem(&found_waits, &task));
}

/* Whether its task passes the filters. */
__noinline int look_is_wanted(__u64 index)
{
	const struct look *look = element(sampling.looks, index);
	const struct cpu_state *cpu = look ? array_item(&cpus, look->cpu) : NULL;

	if (!look || !cpu)
		return false;
	/* The filters have passed a wait that the programs saw begin. */
	if (look->start_ns)
		return true;
	return cpu->selected && task_passes(look->address) && !task_is_lprobe(look->address);
}

/* For a look at a task that may hold the lock of sampling.behind. */
__noinline int witness_complete(__u64 task)
{
	const struct look *waiter = &sampling.behind;
	struct wanted_lock wanted = { waiter->address, waiter->lock, waiter->type, waiter->mode };

	witness_examine(&sampling.stack.witness, task, &wanted);
	witness_await(&sampling.stack.witness, &wanted);
	return 0;
}

/* Completes sampling.stack, which has @size bytes of frames. False if it is of no use. */
__noinline int stack_complete(__s64 size)
{
	const struct look *look = &sampling.looks[0];

	sampling.stack.count = size > 0 ? size / sizeof(__u64) : 0;
	sampling.stack.epoch = globals.epoch;
	sampling.stack.stack_pointer = read_word(look->address + TASK_SP_OFFSET);
	sampling.stack.recorded_lock = recorded_lock(look->address);
	sampling.stack.ticket = sampling.target ? program_stack_copy(look->address) : 0;
	sampling.stack.witness.lock = 0;
	if (sampling.target && sampling.behind.holding == HELD_UNMARKED)
		witness_complete(look->address);
	if (look->address != bpf_get_current_task() &&
	    (task_is_on_cpu(look->address) || task_switches(look->address) != look->switches))
		return false;
	return !sampling.target || sampling.behind.holding != HELD_BY_NEXT ||
	       holder_now(BEHIND) == look->address;
}

/*
 * Before Linux 6.10, the kernel warns if it unwinds through a return probe of another task that is
 * runnable. Any task can wake at any moment, and a warning may be set to panic.
 */
static __always_inline bool unwinding_may_warn(__u64 task)
{
	return warns_of_return_probes &&
	       bpf_core_field_exists(struct task_struct___hooked, rethooks) &&
	       read_member(task, struct task_struct___hooked, rethooks);
}

static __always_inline bool needs_stack(const struct look *look)
{
	if (unwinding_may_warn(look->address))
		return false;
	if (sampling.target)
		return !task_is_on_cpu(look->address);
	if (!(look->flags & LOOK_WANTED) || look->holding != WAITS_FOR_NONE)
		return false;
	return look_is_blocked(look) || (sampling.stacks_of_all && look->state == STATE_IDLE);
}

/* A pass over all tasks, or a closer look at sampling.target. */
SEC("iter/task")
int lp_look(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	__u64 address = read_word((__u64)&task), length;
	struct look *look = &sampling.looks[0];
	struct seq_file *output = ctx->meta->seq;

	if (!task)
		return 0;
	sampling.task_count++;
	if (sampling.target ? task_tid(address) != sampling.target
			    : !sampling.stacks_of_all && task_is_idle(address))
		return 0;
	length = chain_follow(ROOM_OF_THREAD, address);
	if (look_is_wanted(0))
		look->flags |= LOOK_WANTED;
	if (needs_stack(look) &&
	    stack_complete(bpf_get_task_stack(task, sampling.stack.frames,
					      sizeof(sampling.stack.frames), 0)))
		look->flags |= LOOK_HAS_STACK;
	bpf_seq_write(output, look, sizeof(*look));
	if (look->flags & LOOK_HAS_STACK)
		bpf_seq_write(output, &sampling.stack, sizeof(sampling.stack));
	length = (length - 1) % CHAIN_DEPTH * sizeof(*look);
	if (length)
		bpf_seq_write(output, look + 1, length);
	return 0;
}

/* Run by hand on the CPU of sampling.target, as an interrupt. Fails if that is not running. */
SEC("raw_tp")
int lp_look_running(void *ctx)
{
	if (current_tid() != sampling.target)
		return 1;
	look_at_task(0, bpf_get_current_task());
	return !stack_complete(
		bpf_get_stack(ctx, sampling.stack.frames, sizeof(sampling.stack.frames), 0));
}

__noinline int glance_keep(__u64 index)
{
	const struct look *look = element(sampling.looks, index);
	struct look *kept = array_item(&glance_ring, sampling.ring_head % GLANCE_RING_SIZE);

	if (!look || !kept)
		return 0;
	*kept = *look;
	kept->gap_ns = sampling.gap_ns;
	kept->glance = sampling.glances | GLANCE_MARK;
	fence();
	sampling.ring_head++;
	return 0;
}

/* Returns whether the look at @index, which ends a chain, is at the task that was interrupted. */
__noinline int glance_catch(__u64 index)
{
	const struct look *behind = element(sampling.looks, index - 1);
	const struct look *holder = element(sampling.looks, index);

	if (!behind || !holder || !holder->depth || holder->holding ||
	    holder->address != bpf_get_current_task() || load(sampling.has_caught))
		return false;
	sampling.caught_behind = *behind;
	sampling.caught = *holder;
	return true;
}

/* Returns what glance_catch() does. */
__noinline int glance_at(__u64 index)
{
	const struct watched_task *watched = element(sampling.watched, index);
	struct look *look = &sampling.looks[ROOM_OF_GLANCE * CHAIN_DEPTH];
	__u64 task, length;

	if (!watched)
		return 0;
	task = watched->address;
	if (!top_sleep(context_find(task)) && !state_bits_block(task_state_bits(task)))
		return 0;
	length = chain_follow(ROOM_OF_GLANCE, task);
	/* It may have gone, and its memory be another's. */
	if (look->task.tid != watched->tid || !look_is_wanted(ROOM_OF_GLANCE * CHAIN_DEPTH))
		return 0;
	look->flags |= LOOK_WANTED;
	for (__u64 depth = 0; depth < CHAIN_DEPTH && depth < length; depth++)
		glance_keep(ROOM_OF_GLANCE * CHAIN_DEPTH + depth);
	return glance_catch(ROOM_OF_GLANCE * CHAIN_DEPTH + length - 1);
}

/* The sampler's thread cannot catch a holder that runs on the CPU that it needs itself. */
static __always_inline void take_caught_stack(void *ctx)
{
	struct task_stack *stack = &sampling.caught_stack;
	long size = bpf_get_stack(ctx, stack->frames, sizeof(stack->frames), 0);

	stack->count = size > 0 ? size / sizeof(__u64) : 0;
	stack->epoch = globals.epoch;
	stack->ticket = program_stack_copy(bpf_get_current_task());
	fence();
	sampling.has_caught = true;
}

/* On one CPU's clock. An interrupt comes whatever the scheduler is doing, and changes none of it.
 */
SEC("perf_event")
int lp_glance(void *ctx)
{
	__u64 start_ns = bpf_ktime_get_ns();
	int caught = false;

	if (!globals.counting || sampling.ring_head - load(sampling.ring_tail) >
					 GLANCE_RING_SIZE - WATCHED_TASKS * CHAIN_DEPTH)
		return 0;
	/* An interrupt that was held up, as by a hypervisor, stands for those that were lost. */
	sampling.gap_ns = start_ns - sampling.glanced_ns;
	if (sampling.gap_ns > GLANCE_GAP_MAX_NS)
		sampling.gap_ns = GLANCE_GAP_MAX_NS;
	sampling.glanced_ns = start_ns;
	for (__u64 i = 0; i < WATCHED_TASKS && i < sampling.watched_count; i++)
		caught |= glance_at(i);
	if (caught)
		take_caught_stack(ctx);
	sampling.gaps_ns += sampling.gap_ns;
	fence();
	sampling.glances++;
	sampling.glances_ns += bpf_ktime_get_ns() - start_ns;
	return 0;
}

struct inspection inspection;

/* Run by hand: what a wait's begin would find out about a lock. */
SEC("raw_tp")
int lp_inspect(const __u64 *args)
{
	__u64 found = lock_evidence(args[0]), owner = lock_owner(args[0], args[1]);
	int guard;

	inspection = (struct inspection){
		.key.class = evidence_class(found),
		.key.origin = evidence_origin(found),
		.key.where = found ? evidence_offset(found) : args[0],
		.key.type = args[1],
		.key.epoch = globals.epoch,
	};
	read_task_id(owner, &inspection.owner);
	guard = guard_find(args[0], args[1], found);
	inspection.guard = guard;
	if (guard)
		inspection.object =
			object_find(guard, args[0], guard_stamp(guard, args[0]), args[1]);
	return 0;
}
