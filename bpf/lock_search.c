#include "bpf/lock_search.h"

#include <pthread.h>

#include "bpf/memory_map.h"

/* A lock's slow path is this near to the top of a blocked task's stack. */
#define WAITER_SEARCH_WORDS 128
#define WAITER_SEARCH_STEP 8
#define STACK_SIZE_MAX 65536
#define WAITERS_MAX (1 << 22)

/* How the waiters of mutexes, rwsems and semaphores all begin. Each lies on its task's stack. */
struct waiter {
	uint64_t next, previous, task;
};

bool lock_inspect(struct aggregator *aggregator, uint64_t lock, enum wait_type type,
		  struct inspection *inspection)
{
	static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
	bool done;

	pthread_mutex_lock(&one_at_a_time);
	done = program_run(aggregator_skeleton(aggregator)->progs.lp_inspect, lock, type);
	if (done)
		*inspection = aggregator_skeleton(aggregator)->bss->inspection;
	pthread_mutex_unlock(&one_at_a_time);
	return done;
}

struct lock_search lock_search_new(struct aggregator *aggregator, const struct btf *btf)
{
	static const char *const lock_structs[WAIT_TYPE_COUNT] = {
		[WAIT_MUTEX] = "mutex",
		[WAIT_RWSEM] = "rw_semaphore",
		[WAIT_SEMAPHORE] = "semaphore",
	};
	struct lock_search search = {
		.aggregator = aggregator,
		.stack_offset = btf_member_offset(btf, "task_struct", "stack"),
		.rtmutex_offset = btf_member_offset(btf, "rwbase_rt", "rtmutex"),
	};

	for (size_t type = 0; type < WAIT_TYPE_COUNT; type++)
		search.list_offsets[type] =
			lock_structs[type] ? btf_member_offset(btf, lock_structs[type], "wait_list")
					   : -1;
	return search;
}

void lock_search_free(struct lock_search *search)
{
	map_free(&search->heads);
}

struct nodes {
	ARRAY_OF(uint64_t);
};

/* Follows a list of waiters to its head: the one node that is not on the stack of its `task`. */
static uint64_t walk_to_head(const struct lock_search *search, uint64_t node, struct nodes *passed)
{
	struct aggregator *aggregator = search->aggregator;
	struct waiter here, next;
	uint64_t first = node, stack;

	if (!aggregator_read_kernel(aggregator, node, &here, sizeof(here)))
		return 0;
	for (int i = 0; i < WAITERS_MAX; i++, here = next) {
		const struct map_entry *known = map_find(&search->heads, &node, sizeof(node));

		if (known)
			return (uintptr_t)known->value;
		array_push(passed, node);
		if (!aggregator_read_kernel(aggregator, here.next, &next, sizeof(next)) ||
		    next.previous != node || here.next == first)
			return 0;
		node = here.next;
		if (!aggregator_read_kernel(aggregator, next.task + search->stack_offset, &stack,
					    sizeof(stack)) ||
		    node - stack >= STACK_SIZE_MAX)
			return node;
	}
	return 0;
}

/* Remembers it for every waiter on the way, so that a long queue is walked only once. */
static uint64_t list_head(struct lock_search *search, uint64_t node)
{
	_array_ struct nodes passed = {};
	uint64_t head = walk_to_head(search, node, &passed);

	if (head)
		array_for_each(waiter, &passed)
			*map_slot(&search->heads, waiter, sizeof(*waiter)) =
				(void *)(uintptr_t)head;
	return head;
}

static uint64_t head_by_waiter(struct lock_search *search, uint64_t task, uint64_t stack_pointer)
{
	uint64_t words[WAITER_SEARCH_WORDS];
	size_t count = ARRAY_SIZE(words);

	/* The stack may end sooner. */
	while (count && !aggregator_read_kernel(search->aggregator, stack_pointer, words,
						count * sizeof(*words)))
		count -= WAITER_SEARCH_STEP;
	for (size_t i = offsetof(struct waiter, task) / sizeof(*words); i < count; i++) {
		uint64_t at = stack_pointer + i * sizeof(*words);
		uint64_t head = words[i] == task
					? list_head(search, at - offsetof(struct waiter, task))
					: 0;

		if (head)
			return head;
	}
	return 0;
}

uint64_t blocked_task_lock(struct lock_search *search, uint64_t task,
			   const struct task_stack *stack, enum wait_type *type)
{
	long inner = search->rtmutex_offset;
	uint64_t head;

	/* On PREEMPT_RT, what the task records is the rt_mutex within the lock. */
	if (inner >= 0 && *type == WAIT_MUTEX)
		*type = WAIT_RTMUTEX;
	if (inner >= 0 && stack->recorded_lock && (*type == WAIT_RWSEM || *type == WAIT_RWLOCK))
		return stack->recorded_lock - inner;
	if (stack->recorded_lock || search->list_offsets[*type] < 0 || search->stack_offset < 0)
		return stack->recorded_lock;
	head = head_by_waiter(search, task, stack->stack_pointer);
	return head ? head - search->list_offsets[*type] : 0;
}
