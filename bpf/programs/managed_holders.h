/* Who holds the GIL, a Java monitor or a lock of java.util.concurrent, read from the lock itself.
 */
#pragma once

#include "bpf/programs/futex_holders.h"
#include "bpf/programs/managed.h"

#define CPYTHON_GIL_LOCKED 16
#define JAVA_THREADS_SEARCHED 512
#define JAVA_STACK_LIMIT (1 << 30)
#define STACK_OWNER_BITS 8

/* The JavaThread whose stack was last found to hold an address; 0 if none was. */
struct stack_owner {
	__u64 address, thread, time_ns;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << STACK_OWNER_BITS);
	__type(key, __u32);
	__type(value, struct stack_owner);
} stack_owners SEC(".maps");

/* A search of all threads is dear, so its result stands for so long. */
#define STACK_OWNER_NS 1000000000

static __always_inline bool stack_holds(const struct hotspot_layout *layout, __u64 task,
					__u64 thread, __u64 address)
{
	__u64 depth = task_user_word(task, thread + layout->thread_stack_base) - address;

	return depth < JAVA_STACK_LIMIT &&
	       depth < task_user_word(task, thread + layout->thread_stack_size);
}

__noinline __u64 thread_if_owner(__u64 task, __u32 key, __u64 place, __u64 address)
{
	const struct managed_runtime *runtime = runtime_of(key);
	__u64 thread = task_user_word(task, place);

	return runtime && (thread == address ||
			   stack_holds(&runtime->hotspot, task, thread, address))
		       ? thread
		       : 0;
}

/* A monitor that was taken before it had waiters has a place on its owner's stack for an owner. */
static __always_inline __u64 monitor_thread(const struct hotspot_layout *layout, __u64 task,
					    __u32 key, __u64 owner)
{
	struct stack_owner *known =
		array_item(&stack_owners, (owner ^ key) * HASH_SEED >> (64 - STACK_OWNER_BITS));
	__u64 list, threads, thread = 0, now = bpf_ktime_get_ns();
	__u32 count;

	if (!known)
		return 0;
	if (known->address == (owner ^ key) && now - known->time_ns < STACK_OWNER_NS)
		return known->thread;
	list = task_user_word(task, layout->thread_list);
	count = task_user_word(task, list + layout->list_length);
	threads = task_user_word(task, list + layout->list_threads);
	for (__u64 i = 0; i < JAVA_THREADS_SEARCHED && i < count && !thread; i++)
		thread = thread_if_owner(task, key, threads + i * sizeof(thread), owner);
	*known = (struct stack_owner){ owner ^ key, thread, now };
	return thread;
}

/* The collector may have moved the lock, and left a stale copy. */
static __always_inline bool is_blocker_of(const struct managed_runtime *runtime, __u64 task,
					  __u64 lock)
{
	const struct hotspot_layout *layout = &runtime->hotspot;
	__u64 place = runtime->key_place - 1, self = thread_self(task, place);
	__u64 keys = place % 2 ? task_user_word(task, self + MUSL_THREAD_KEYS) : self;
	__u64 thread = task_user_word(task, keys + key_offset(place));
	__u64 object = task_user_word(task, thread + layout->thread_object);

	if (layout->has_handles)
		object = task_user_word(task, object);
	return expand(&layout->objects, task_user_word(task, object + layout->object_blocker)) ==
	       lock;
}

/* These are as futex_holder(). */

static __always_inline __u64 gil_holder(const struct cpython_layout *layout, __u64 task, __u64 gil)
{
	__u64 thread;

	if (!layout->thread_native_id)
		return 0;
	if (!(__u32)word_of_task(task, gil + CPYTHON_GIL_LOCKED))
		return FUTEX_IS_FREE;
	thread = word_of_task(task, gil + CPYTHON_GIL_LAST_HOLDER);
	return task_by_tid(task_pid_namespace(task),
			   word_of_task(task, thread + layout->thread_native_id));
}

__noinline __u64 managed_holder(__u64 task, __u64 lock, __u32 type)
{
	__u32 key = task_pid(task), tid;
	const struct managed_runtime *runtime = runtime_of(key);
	const struct hotspot_layout *layout;
	__u64 thread, owner, holder;

	if (!runtime)
		return 0;
	layout = &runtime->hotspot;
	if (runtime->kind == STACK_CPYTHON)
		return type == WAIT_GIL ? gil_holder(&runtime->cpython, task, lock) : 0;
	if (type == WAIT_MONITOR) {
		owner = task_user_word(task, lock + layout->monitor_owner);
		if (!owner)
			return FUTEX_IS_FREE;
		thread = monitor_thread(layout, task, key, owner);
	} else if (layout->object_owner && is_blocker_of(runtime, task, lock)) {
		owner = expand(&layout->objects, task_user_word(task, lock + layout->object_owner));
		thread = task_user_word(task, owner + layout->object_thread);
	} else {
		return 0;
	}
	thread = task_user_word(task, thread + runtime->thread_os_thread);
	tid = task_user_word(task, thread + layout->os_thread_id);
	holder = task_by_tid(task_pid_namespace(task), tid);
	/* Nothing but the thread's own state has both of its ids. */
	return holder && task_user_word(task, thread + runtime->pthread_id) ==
				       thread_self(holder, runtime->key_place - 1)
		       ? holder
		       : 0;
}
