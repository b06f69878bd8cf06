/*
 * Who made others wait. Each lock with waiters has a queue, in which their waiting time accrues.
 * Whenever the lock changes hands, what has accrued is charged to whoever had it. So a waiter that
 * sits through five holders gives each of them its due part, at a constant cost.
 */
#pragma once

#include "bpf/holders.h"
#include "bpf/programs/budget.h"
#include "bpf/programs/context.h"
#include "bpf/programs/cpu_counters.h"
#include "bpf/programs/tasks.h"

#define QUEUE_WAYS 2
#define RELEASE_DEPTH 20
/*
 * Taking a release's stack delays the wake-up. It is done after a pause, or for a release that
 * caused much waiting: both as multiples of what taking one costs. Half of the budget, and of
 * a CPU's credit, is kept for the stacks of waits.
 */
#define RELEASE_STACK_PAUSE (settings.budget_ppm ? 2000000 / settings.budget_ppm : 50)
#define RELEASE_STACK_WAITING 100
/* About what it costs, until that has been measured. */
#define RELEASE_STACK_NS 5000

SHARED_ARRAY(queues, struct queue);

/* Processes have locks at equal addresses. The kernel's space is 0. */
static __always_inline __u64 lock_in_space(__u64 lock, __u32 space)
{
	return lock ^ space * HASH_SEED << 2;
}

static __always_inline __u64 queue_key(__u64 lock, __u32 mode)
{
	return lock + (mode == WAIT_READ);
}

static __always_inline __s64 queue_accrued(const struct queue *queue, __u64 now)
{
	__u64 word = load(queue->word), length = queue_length(word);

	return (__s64)(word - length + (length * now << QUEUE_COUNT_BITS)) >> QUEUE_COUNT_BITS;
}

/* The ways of one key fill one cache line. */
static __always_inline __u32 queue_first_way(__u64 key)
{
	return (key * HASH_SEED >> 40 & (settings.queue_count - QUEUE_WAYS)) ?: QUEUE_WAYS;
}

static __always_inline struct queue *queue_find(__u64 key, __u32 *id)
{
	__u32 first = queue_first_way(key);

	for (__u32 way = 0; way < QUEUE_WAYS; way++) {
		struct queue *queue = array_item(&queues, first + way);

		if (queue && load(queue->key) == key) {
			*id = first + way;
			return queue;
		}
	}
	return NULL;
}

/* Returns the queue's id, with ID_IS_NEW for its only waiter; 0 if there is no room. */
__noinline __u32 queue_join(__u64 key, __u64 start_ns)
{
	__u64 step = 1 - (start_ns << QUEUE_COUNT_BITS);
	__u32 id = 0, first = queue_first_way(key);
	struct queue *queue = queue_find(key, &id);

	if (queue) {
		if (!queue_length(load(queue->word)))
			id |= ID_IS_NEW;
		atomic_add(&queue->word, step);
		return id;
	}
	for (__u32 way = 0; way < QUEUE_WAYS; way++) {
		queue = array_item(&queues, first + way);
		if (!queue || queue_length(load(queue->word)))
			continue;
		atomic_add(&queue->word, step);
		if (queue_length(load(queue->word)) == 1) {
			queue->key = key;
			return (first + way) | ID_IS_NEW;
		}
		atomic_add(&queue->word, -step);
	}
	return 0;
}

/* Takes out what has accrued, and @waits that have ended. */
static __always_inline __u64 queue_take(struct queue *queue, __u64 now, const __u32 waits)
{
	__s64 accrued = queue_accrued(queue, now);

	if (accrued < 0)
		accrued = 0;
	/* A waiter that leaves takes its 1 away, and gives back what its start took. */
	atomic_add(&queue->word, (((__u64)waits * now - accrued) << QUEUE_COUNT_BITS) - waits);
	return accrued;
}

static __always_inline void holder_charge(__u32 id, __u64 ns, const __u32 waits)
{
	struct share *holder = array_item(&shares, id);

	if (!holder || !id)
		return;
	atomic_add(&holder->caused_ns, ns);
	if (waits)
		atomic_add(&holder->caused_waits, waits);
}

/* Charges that to the queue's holder. */
static __always_inline void queue_charge(struct queue *queue, __u64 now, const __u32 waits)
{
	__u32 holder = queue->holder;

	holder_charge(holder, queue_take(queue, now, waits), waits);
}

/* A task that takes another name, or moves to another cgroup, is another holder. */
static __always_inline struct share *new_holder_share(__u32 *id, __u32 row, __u32 tid, __u32 stack,
						      __u64 comm_and_cgroup)
{
	__u64 hash = hash_add(hash_add(HASH_SEED + stack, (__u64)row << 32 | tid), comm_and_cgroup);
	struct share *share;

	*id = table_search(TABLE_HOLDERS, hash, true);
	share = new_item(&shares, *id);
	if (!*id)
		count_loss(LOST_HOLDER);
	if (share) {
		share->row = row;
		share->stack = stack;
	}
	return share;
}

/* @owner is a task_struct, or 0 if only @tid is known. An interrupt has neither. */
__noinline __u32 holder_share(__u32 row, __u64 owner, __u32 tid, __u32 stack)
{
	__u64 cgroup, comm;
	struct share *share;
	__u32 id;

	if (!owner && tid)
		owner = task_by_tid(globals.self.pid_namespace, tid);
	cgroup = task_cgroup(owner);
	comm = owner + offset_in(struct task_struct, comm);
	share = new_holder_share(&id, row, tid, stack,
				 hash_add(read_word(comm), cgroup) +
					 read_word(comm + sizeof(comm)));
	if (share) {
		share->cgroup = cgroup;
		share->id =
			read_member(read_member(cgroup, struct cgroup, kn), struct kernfs_node, id);
		read_task_id(owner, &share->task);
		share->task.tid = tid;
		fence();
		share->ready = true;
	}
	return id;
}

/* Likewise for a task that may be gone. */
static __always_inline __u32 known_holder_share(__u32 row, const struct known_task *known)
{
	__u32 id;
	struct share *share = new_holder_share(&id, row, known->task.tid, 0, known->cgroup_id);

	if (share) {
		share->cgroup = known->cgroup;
		share->id = known->cgroup_id;
		share->task = known->task;
		fence();
		share->ready = true;
	}
	return id;
}

#define OWNER_FLAGS 7
#define RWSEM_READER_OWNED 1

static __always_inline __u64 rt_owner(__u64 lock)
{
	if (bpf_core_type_exists(struct rt_mutex_base))
		return read_member(lock, struct rt_mutex_base, owner);
	return read_member(lock, struct rt_mutex___before_5_15, owner);
}

/* The task_struct that a lock says it belongs to, or 0. */
__noinline __u64 lock_owner(__u64 lock, __u32 type)
{
	__u64 owner = 0;

	if (type == WAIT_RTMUTEX) {
		owner = rt_owner(lock);
	} else if (type == WAIT_MUTEX && bpf_core_field_exists(struct mutex, owner)) {
		owner = read_member(lock, struct mutex, owner);
	} else if (type == WAIT_RWSEM && bpf_core_field_exists(struct rw_semaphore, owner)) {
		owner = read_member(lock, struct rw_semaphore, owner);
		/* A reader's mark stays after it has left. */
		if (owner & RWSEM_READER_OWNED)
			return 0;
	} else if (type == WAIT_RWSEM && bpf_core_type_exists(struct rwbase_rt)) {
		owner = rt_owner(lock + offset_in(struct rwbase_rt, rtmutex));
	}
	return owner & ~(__u64)OWNER_FLAGS;
}

/* Notes who has the lock, as a waiter sees it. @holder is the share of @tid, or 0 to find that. */
static __always_inline void queue_see_owner(__u64 id, __u32 row, __u64 owner, __u32 tid,
					    __u32 holder)
{
	struct queue *queue = array_item(&queues, id & ~ID_IS_NEW);

	if (!queue)
		return;
	queue->row = row;
	if (id & ID_IS_NEW) {
		queue->holder = 0;
		queue->holder_tid = 0;
	}
	if (!tid || tid == queue->holder_tid)
		return;
	if (queue->holder)
		queue_charge(queue, bpf_ktime_get_ns(), 0);
	queue->holder = holder ?: holder_share(row, owner, tid, 0);
	queue->holder_tid = tid;
}

/*
 * Ends a wait. A task that has the lock @alone is now the holder; until it is seen to release
 * it, its own share stands for it, and so the place where it took the lock. With @on_cpu, the
 * caller may use this CPU's counters, and the queue is then the only shared memory that it writes.
 */
__noinline int queue_leave(__u32 id, __u32 task_share, __u64 now, __u32 alone, __u32 on_cpu)
{
	struct queue *queue = array_item(&queues, id);
	struct cpu_state *cpu = this_cpu();
	const struct share *task;
	__u64 holder, ns;

	if (!queue || !cpu)
		return 0;
	holder = queue->holder;
	ns = queue_take(queue, now, 1);
	if (holder && (!on_cpu || !cpu_counter_add(cpu->holder_counters, 0, holder, ns, 0)))
		holder_charge(holder, ns, 1);
	if (!alone)
		return 0;
	task = array_item(&shares, task_share);
	queue->holder = task_share;
	queue->holder_tid = task ? task->task.tid : 0;
	return 0;
}

/* The ids of a lock's two queues, in the halves of a word; each is 0 if it has no waiters. */
__noinline __u64 lock_queues(__u64 lock)
{
	__u64 ids = 0;

	for (__u64 readers = 0; readers <= 1; readers++) {
		__u32 id;
		const struct queue *queue = queue_find(lock + readers, &id);

		if (queue && queue_length(load(queue->word)))
			ids = ids << 32 | id;
	}
	return ids;
}

/* The waiting in them that nobody has been charged for. */
__noinline __s64 queues_accrued(__u64 ids, __u64 now)
{
	const struct queue *first = array_item(&queues, ids), *second;
	__s64 accrued = first ? queue_accrued(first, now) : 0;

	second = ids >> 32 ? array_item(&queues, ids >> 32) : NULL;
	accrued += second ? queue_accrued(second, now) : 0;
	return accrued > 0 ? accrued : 0;
}

__noinline int queue_release(__u32 id, __u32 stack, __u32 interrupt, __u64 now)
{
	__u32 tid = interrupt ? 0 : current_tid();
	struct queue *queue = array_item(&queues, id);

	if (!queue || !queue_length(load(queue->word)))
		return 0;
	/* It stays the holder until a waiter has the lock: it is why they must wake up first. */
	if (interrupt)
		queue->holder = stack ? holder_share(queue->row, 0, 0, stack) : 0;
	else if (stack || queue->holder_tid != tid)
		queue->holder = holder_share(queue->row, bpf_get_current_task(), tid, stack);
	queue->holder_tid = tid;
	queue_charge(queue, now, 0);
	return 0;
}

/* The current task, or an @interrupt, releases the lock of some queues, at @stack, which may be 0.
 */
static __always_inline void queues_release(__u64 ids, __u32 stack, bool interrupt, __u64 now)
{
	queue_release(ids, stack, interrupt, now);
	if (ids >> 32)
		queue_release(ids >> 32, stack, interrupt, now);
}

static __always_inline bool release_deserves_stack(const struct cpu_state *cpu, __u64 accrued,
						   __u64 now)
{
	__u64 cost = cpu->release_stack_cost_ns;

	return accrued >= cost && debt_ns(cpu, now) <= CREDIT_NS / 2 &&
	       (accrued >= cost * RELEASE_STACK_WAITING ||
		now - cpu->release_stack_ns >= cost * RELEASE_STACK_PAUSE);
}

static __always_inline __u32 release_stack(void *ctx, struct cpu_state *cpu, __u64 start,
					   bool interrupt)
{
	__u64 cost = cpu->release_stack_cost_ns, frames[RELEASE_DEPTH];
	__u32 stack = stack_take(ctx, frames, RELEASE_DEPTH, interrupt);

	cpu->release_stack_ns = budget_spend(start);
	/* An interrupt or a hypervisor may have come between, so the estimate rises only slowly. */
	cost = cost ? cost + cost / 8 : RELEASE_STACK_NS;
	cpu->release_stack_cost_ns =
		cpu->release_stack_ns - start < cost ? cpu->release_stack_ns - start : cost;
	return stack;
}

/* Likewise for a kernel lock, at the current stack. */
static __always_inline void queues_release_here(void *ctx, struct cpu_state *cpu, __u64 ids,
						bool interrupt)
{
	__u64 now = bpf_ktime_get_ns();
	__u32 stack = 0;

	if (unlikely(release_deserves_stack(cpu, queues_accrued(ids, now), now))) {
		stack = release_stack(ctx, cpu, now, interrupt);
		now = cpu->release_stack_ns;
	}
	queues_release(ids, stack, interrupt, now);
}
