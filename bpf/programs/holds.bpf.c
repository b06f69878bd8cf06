/*
 * Hold times, for the sets that `add --locks` places. Two sets may probe one instruction, so
 * handling a hit twice does the same as handling it once.
 */
#include "bpf/holds.h"
#include "bpf/programs/waits.h"

#define HOLDS_MAX 16
#define HOLD_RELEASES 4096
/* A return probe sees a stack pointer this near to that of the tail call. */
#define HOLD_RETURN_SLACK 32

/* A lock call that has not returned. */
struct hold_attempt {
	__u64 lock, start_ns, stack_pointer;
	__u64 switches;
	__u32 site; /* 0: there is none */
	__u32 busy;
};

struct hold {
	__u64 lock; /* 0: this one is free */
	__u64 start_ns;
	__u64 site;
};

/* What a task, or one level of interrupts on one CPU, holds. */
struct hold_context {
	/* By whether it may sleep: a task that goes to sleep on a lock first flushes its I/O. */
	struct hold_attempt attempts[2];
	struct hold holds[HOLDS_MAX];
};

/* When a lock was last released, by anybody and by a writer. */
struct hold_release {
	__u64 lock, any_ns, writer_ns;
	__u64 unused[5];
};

SHARED_ARRAY(hold_points, struct hold_point);
SHARED_ARRAY(hold_sites, struct hold_site);

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, HOLD_RELEASES);
	__type(key, __u32);
	__type(value, struct hold_release);
} hold_releases SEC(".maps");

/* An instruction's address, to its point. It does not change while the programs run. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, __u32);
} hold_addresses SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct hold_context);
} hold_contexts SEC(".maps");

/* An address within one of the kernel's unlock functions. */
const volatile __u64 hold_unlock_frame;

static const struct hold_context empty_hold_context;

static __always_inline struct hold_context *hold_context_find(__u64 key)
{
	return bpf_map_lookup_elem(&hold_contexts, &key);
}

static __always_inline struct hold_release *hold_release_of(__u64 lock)
{
	return array_item(&hold_releases, hash_add(HASH_SEED, lock) % HOLD_RELEASES);
}

static __always_inline __u64 hold_task_switches(void)
{
	return read_member(bpf_get_current_task(), struct task_struct, nvcsw);
}

__noinline int hold_give_up(__u32 site_id)
{
	struct hold_site *site = array_item(&hold_sites, site_id);

	if (site)
		atomic_add(&site->unreleased, 1);
	return 0;
}

/* Ends the hold of @lock at @now, or with 0 at a time that is not known. */
__noinline int hold_end(__u64 key, __u64 lock, __u64 now)
{
	struct hold_context *context = hold_context_find(key);
	struct hold_site *site;
	__u64 id = 0, ns = 0;

	for (__u64 i = 0; context && lock && i < HOLDS_MAX; i++) {
		if (context->holds[i].lock != lock)
			continue;
		context->holds[i].lock = 0;
		id = context->holds[i].site;
		ns = now - context->holds[i].start_ns;
		break;
	}
	site = id ? array_item(&hold_sites, id) : NULL;
	if (!site)
		return 0;
	if (!now || site->untimed)
		return hold_give_up(id);
	if (ns > site->holds.max_ns && in_interrupt(key & 3))
		site->longest_holder = (struct task_id){};
	else if (ns > site->holds.max_ns)
		current_task_id(&site->longest_holder);
	timing_add(&site->holds, ns);
	return 0;
}

/* A free slot; else one of the same site, whose unlock is probably not probed; else the oldest. */
__noinline __u64 hold_room(__u64 key, __u64 site)
{
	const struct hold_context *context = hold_context_find(key);
	__u64 least = -1;

	for (__u64 i = 0; context && i < HOLDS_MAX; i++) {
		const struct hold *hold = &context->holds[i];
		__u64 other = -(hold->site ^ site), rank;

		if (!hold->lock)
			return i;
		/* Without branches, which the verifier would follow in every combination. */
		barrier_var(other);
		rank = (other >> 63 << 62) | (hold->start_ns >> 8) * HOLDS_MAX | i;
		if (rank < least)
			least = rank;
	}
	return least % HOLDS_MAX;
}

__noinline int hold_begin(__u64 key, __u64 lock, __u64 site, __u64 now)
{
	struct hold_context *context = hold_context_find(key);
	struct hold *hold;

	hold_end(key, lock, 0);
	hold = context ? element(context->holds, hold_room(key, site)) : NULL;
	if (!hold)
		return 0;
	if (hold->lock)
		hold_give_up(hold->site);
	*hold = (struct hold){ lock, now, site };
	return 0;
}

static __always_inline void hold_count(struct hold_site *site, __u64 lock)
{
	atomic_add(&site->acquisitions, 1);
	if (lock - 1 < site->lowest_lock - 1)
		site->lowest_lock = lock;
	if (lock > site->highest_lock)
		site->highest_lock = lock;
}

/* The lock was held when it was called, or the task slept, or somebody released it meanwhile. */
static __always_inline bool hold_waited(const struct hold_attempt *attempt,
					const struct hold_site *site, bool sleeps)
{
	const struct hold_release *last = hold_release_of(attempt->lock);

	if (site->success == SUCCESS_IF_NOT_ZERO)
		return false;
	if (attempt->busy || (sleeps && attempt->switches != hold_task_switches()))
		return true;
	return last && last->lock == attempt->lock &&
	       (site->reader ? last->writer_ns : last->any_ns) > attempt->start_ns;
}

__noinline int hold_acquired(__u64 key, __u64 sleeps, __u32 id, __u64 now)
{
	struct hold_context *context = hold_context_find(key);
	const struct hold_attempt *attempt = context ? element(context->attempts, sleeps) : NULL;
	struct hold_site *site = array_item(&hold_sites, id);
	__u64 ns, cost;

	if (!attempt || !site)
		return 0;
	ns = now - attempt->start_ns;
	cost = site->cost_ns;
	hold_count(site, attempt->lock);
	if (hold_waited(attempt, site, sleeps))
		timing_add(&site->waits, ns);
	else if (!cost || ns < cost / 2)
		site->cost_ns = ns;
	else /* Equal steps towards each sample settle at the median. */
		site->cost_ns = ns > cost ? cost + cost / 32 + 1 : cost - cost / 32;
	return hold_begin(key, attempt->lock, id, now);
}

static __always_inline bool hold_ends_at(const struct hold_attempt *attempt,
					 const struct hold_site *site, __u32 point,
					 __u64 stack_pointer)
{
	if (!point)
		return site->tail && stack_pointer - attempt->stack_pointer + HOLD_RETURN_SLACK <=
					     2ULL * HOLD_RETURN_SLACK;
	for (int i = 0; i < HOLD_SITE_ENDS; i++)
		if (site->ends[i] == point)
			return stack_pointer == attempt->stack_pointer;
	return false;
}

/* Ends the lock call that @point follows, if one was made: other ways may lead there too. */
__noinline int hold_arrive(__u64 key, __u32 point, __u64 stack_pointer, __u32 result, __u64 now)
{
	struct hold_context *context = hold_context_find(key);

	for (__u64 sleeps = 0; context && sleeps <= 1; sleeps++) {
		struct hold_attempt *attempt = &context->attempts[sleeps];
		__u32 id = attempt->site;
		const struct hold_site *site = id ? array_item(&hold_sites, id) : NULL;

		if (!site || !hold_ends_at(attempt, site, point, stack_pointer))
			continue;
		attempt->site = 0;
		if (site->success == SUCCESS_ALWAYS ||
		    (site->success == SUCCESS_IF_ZERO) == !result)
			hold_acquired(key, sleeps, id, now);
		break;
	}
	return 0;
}

__noinline int hold_call(__u64 key, __u32 point_id, __u64 lock, __u64 stack_pointer, __u64 now)
{
	const struct hold_point *point = array_item(&hold_points, point_id);
	struct hold_site *site = point ? array_item(&hold_sites, point->site) : NULL;
	struct hold_context *context = hold_context_find(key);
	struct hold_attempt *attempt;

	if (!site || site->off || !level_counts(key & 3))
		return hold_end(key, lock, 0);
	if (site->endless) {
		if (site->success == SUCCESS_ALWAYS)
			hold_count(site, lock);
		return hold_end(key, lock, 0);
	}
	/* An NMI may have interrupted the map's own locking. */
	if (!context && (key & 3) != IN_NMI) {
		bpf_map_update_elem(&hold_contexts, &key, &empty_hold_context, BPF_NOEXIST);
		context = hold_context_find(key);
	}
	attempt = context ? element(context->attempts, point->sleeps) : NULL;
	if (!attempt) {
		atomic_add(&site->lost, 1);
		return 0;
	}
	*attempt = (struct hold_attempt){
		.lock = lock,
		.start_ns = now,
		.stack_pointer = stack_pointer,
		.switches = point->sleeps ? hold_task_switches() : 0,
		.site = point->site,
		.busy = read_u32(lock) & site->busy_bits,
	};
	return 0;
}

__noinline int hold_note_release(__u64 lock, __u32 reader, __u64 now)
{
	struct hold_release *last = hold_release_of(lock);

	if (!last)
		return 0;
	if (!reader || last->lock != lock)
		last->writer_ns = reader ? 0 : now;
	last->any_ns = now;
	last->lock = lock;
	return 0;
}

/* A spinlock's waiters learn who kept them waiting. The stack is as if taken within the unlock. */
static __always_inline void hold_blame(void *ctx, __u64 lock, bool interrupt)
{
	__u64 frames[RELEASE_DEPTH];
	__u64 ids = lock_queues(lock);
	long size = 0;
	__u32 stack;

	if (!ids)
		return;
	frames[0] = hold_unlock_frame;
	if (queues_accrued(ids, bpf_ktime_get_ns()) >= RELEASE_STACK_NS)
		size = bpf_get_stack(ctx, &frames[1], sizeof(frames) - sizeof(*frames), 0);
	if (HAS_LINK_REGISTER && size > 0)
		frames[1] = as_frame(frames[1]);
	stack = size > 0 ? stack_keep(frames, 1 + size / sizeof(*frames), RELEASE_DEPTH, interrupt)
			 : 0;
	queues_release(ids, stack, interrupt, bpf_ktime_get_ns());
}

/* The result is 1, or the event's other readers would lose the hit. */
SEC("kprobe")
int lp_hold(struct pt_regs *registers)
{
	METERED(cpu);
	__u64 now = bpf_ktime_get_ns(), address = probed_address(registers), key, lock;
	const __u32 *found = bpf_map_lookup_elem(&hold_addresses, &address);
	__u32 id = found ? *found : 0;
	struct hold_point *point = id ? array_item(&hold_points, id) : NULL;

	if (!point)
		return 1;
	atomic_add(&point->hits, 1);
	if (point->off || !globals.counting)
		return 1;
	key = context_key(probed_level(address));
	hold_arrive(key, id, PT_REGS_SP(registers), PT_REGS_RC(registers), now);
	if (point->action == POINT_PASS)
		return 1;
	lock = point->offset;
	if (point->base)
		lock += read_word(stack_position(registers) + (point->base - 1) * sizeof(lock));
	if (point->action == POINT_ACQUIRE) {
		hold_call(key, id, lock, PT_REGS_SP(registers), now);
	} else if (point->action == POINT_REACQUIRE) {
		hold_end(key, lock, 0);
	} else {
		hold_end(key, lock, now);
		hold_note_release(lock, point->reader, now);
		if (settings.spin_holders && !point->sleeps)
			hold_blame(registers, lock, in_interrupt(key & 3));
	}
	return 1;
}

SEC("kprobe")
int lp_hold_return(struct pt_regs *registers)
{
	METERED(cpu);
	__u64 now = bpf_ktime_get_ns();
	struct hold_point *all = array_item(&hold_points, 0);

	if (all)
		atomic_add(&all->hits, 1);
	if (globals.counting)
		hold_arrive(context_key(current_level()), 0, PT_REGS_SP(registers),
			    PT_REGS_RC(registers), now);
	return 1;
}

SEC("raw_tp/sched_process_free")
int lp_hold_exit(const __u64 *args)
{
	__u64 task = args[0];
	const struct hold_context *context = hold_context_find(task);

	if (!context)
		return 0;
	for (__u64 i = 0; i < HOLDS_MAX; i++)
		if (context->holds[i].lock)
			hold_give_up(context->holds[i].site);
	bpf_map_delete_elem(&hold_contexts, &task);
	return 0;
}
