#include "bpf/blocked_tasks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "bpf/memory_map.h"
#include "util/file.h"

#define LISTING_LIMIT (1UL << 30)
/* A lock's slow path is this near to the top of a blocked task's stack. */
#define WAITER_SEARCH_WORDS 128
#define WAITER_SEARCH_STEP 8
#define STACK_SIZE_MAX 65536
#define WAITERS_MAX (1 << 22)

DEFINE_CLEANUP(struct bpf_link *, bpf_link__destroy)

/* How the waiters of mutexes, rwsems and semaphores all begin. Each lies on its task's stack. */
struct waiter {
	uint64_t next, previous, task;
};

void blocked_tasks_prepare(struct aggregator *aggregator)
{
	use_program(aggregator_skeleton(aggregator)->progs.lp_blocked_tasks);
	use_program(aggregator_skeleton(aggregator)->progs.lp_inspect);
}

static int compare_tids(const void *a, const void *b)
{
	return compare_numbers(((const struct blocked_task *)a)->task.tid,
			       ((const struct blocked_task *)b)->task.tid);
}

struct error *blocked_tasks_list(struct aggregator *aggregator,
				 struct blocked_task_list *blocked_tasks)
{
	_cleanup_(bpf_link__destroyp) struct bpf_link *link = NULL;
	_text_ struct text listing = {};
	_close_ int fd = -1;
	struct blocked_task blocked_task;

	TRY(program_attach(aggregator_skeleton(aggregator)->progs.lp_blocked_tasks, &link));
	fd = bpf_iter_create(bpf_link__fd(link));
	if (fd < 0)
		return error_errno(-fd, "cannot list the tasks");
	TRY(file_read_fd(fd, "the list of tasks", LISTING_LIMIT, &listing));
	for (size_t at = 0; at + sizeof(blocked_task) <= listing.length;
	     at += sizeof(blocked_task)) {
		memcpy(&blocked_task, listing.data + at, sizeof(blocked_task));
		array_push(blocked_tasks, blocked_task);
	}
	array_sort(blocked_tasks, compare_tids);
	return NULL;
}

const struct blocked_task *blocked_tasks_find(const struct blocked_task_list *blocked_tasks,
					      uint32_t tid)
{
	struct blocked_task key = { .task.tid = tid };

	return blocked_tasks->count ? bsearch(&key, blocked_tasks->items, blocked_tasks->count,
					      sizeof(key), compare_tids)
				    : NULL;
}

void blocked_tasks_free(struct blocked_task_list *blocked_tasks)
{
	array_free(blocked_tasks);
}

bool lock_inspect(struct aggregator *aggregator, uint64_t lock, enum wait_type type,
		  struct inspection *inspection)
{
	if (!program_run(aggregator_skeleton(aggregator)->progs.lp_inspect, lock, type))
		return false;
	*inspection = aggregator_skeleton(aggregator)->bss->inspection;
	return true;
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

static uint64_t head_by_waiter(struct lock_search *search, const struct blocked_task *blocked_task)
{
	uint64_t words[WAITER_SEARCH_WORDS];
	size_t count = ARRAY_SIZE(words);

	/* The stack may end sooner. */
	while (count && !aggregator_read_kernel(search->aggregator, blocked_task->stack_pointer,
						words, count * sizeof(*words)))
		count -= WAITER_SEARCH_STEP;
	for (size_t i = offsetof(struct waiter, task) / sizeof(*words); i < count; i++) {
		uint64_t at = blocked_task->stack_pointer + i * sizeof(*words);
		uint64_t head = words[i] == blocked_task->address
					? list_head(search, at - offsetof(struct waiter, task))
					: 0;

		if (head)
			return head;
	}
	return 0;
}

uint64_t blocked_task_lock(struct lock_search *search, const struct blocked_task *blocked_task,
			   enum wait_type *type)
{
	long inner = search->rtmutex_offset;
	uint64_t head;

	/* On PREEMPT_RT, what the task records is the rt_mutex within the lock. */
	if (inner >= 0 && *type == WAIT_MUTEX)
		*type = WAIT_RTMUTEX;
	if (inner >= 0 && blocked_task->blocked_on && (*type == WAIT_RWSEM || *type == WAIT_RWLOCK))
		return blocked_task->blocked_on - inner;
	if (blocked_task->blocked_on || search->list_offsets[*type] < 0 || search->stack_offset < 0)
		return blocked_task->blocked_on;
	head = head_by_waiter(search, blocked_task);
	return head ? head - search->list_offsets[*type] : 0;
}
