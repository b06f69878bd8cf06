#include "bpf/sleepers.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "bpf/layout.h"
#include "util/file.h"

#define LISTING_LIMIT (1UL << 30)
/* A lock's slow path is this near to the top of a sleeper's stack. */
#define WAITER_SEARCH_WORDS 128
#define STACK_SIZE_MAX 65536
#define WAITERS_MAX 65536

DEFINE_CLEANUP(struct bpf_link *, bpf_link__destroy)

/* How the waiters of mutexes, rwsems and semaphores all begin. Each lies on its task's stack. */
struct waiter {
	uint64_t next, previous, task;
};

void sleepers_prepare(struct aggregator *aggregator)
{
	aggregator_use_program(aggregator, "lp_sleepers");
	aggregator_use_program(aggregator, "lp_inspect");
}

static int compare_tids(const void *a, const void *b)
{
	return compare_numbers(((const struct sleeper *)a)->task.tid,
			       ((const struct sleeper *)b)->task.tid);
}

struct error *sleepers_list(struct aggregator *aggregator, struct sleepers *sleepers)
{
	_cleanup_(bpf_link__destroyp) struct bpf_link *link = NULL;
	_text_ struct text listing = {};
	_close_ int fd = -1;
	struct sleeper sleeper;

	TRY(aggregator_attach(aggregator, "lp_sleepers", &link));
	fd = bpf_iter_create(bpf_link__fd(link));
	if (fd < 0)
		return error_errno(-fd, "cannot list the tasks");
	TRY(file_read_fd(fd, "the list of tasks", LISTING_LIMIT, &listing));
	for (size_t at = 0; at + sizeof(sleeper) <= listing.length; at += sizeof(sleeper)) {
		memcpy(&sleeper, listing.data + at, sizeof(sleeper));
		array_push(sleepers, sleeper);
	}
	array_sort(sleepers, compare_tids);
	return NULL;
}

const struct sleeper *sleepers_find(const struct sleepers *sleepers, uint32_t tid)
{
	struct sleeper key = { .task.tid = tid };

	return sleepers->count
		       ? bsearch(&key, sleepers->items, sleepers->count, sizeof(key), compare_tids)
		       : NULL;
}

void sleepers_free(struct sleepers *sleepers)
{
	array_free(sleepers);
}

bool lock_inspect(struct aggregator *aggregator, uint64_t lock, enum wait_type type,
		  struct inspection *inspection)
{
	if (!aggregator_run(aggregator, "lp_inspect", lock, type))
		return false;
	memcpy(inspection, aggregator_variable(aggregator, "inspection"), sizeof(*inspection));
	return true;
}

/* Follows a list of waiters to its head: the one node that is not on the stack of its `task`. */
static uint64_t list_head(struct aggregator *aggregator, uint64_t node, long stack_offset)
{
	struct waiter here, next;
	uint64_t first = node, stack;

	if (!aggregator_peek(aggregator, node, &here, sizeof(here)))
		return 0;
	for (int i = 0; i < WAITERS_MAX; i++, here = next) {
		if (!aggregator_peek(aggregator, here.next, &next, sizeof(next)) ||
		    next.previous != node || here.next == first)
			return 0;
		node = here.next;
		if (!aggregator_peek(aggregator, next.task + stack_offset, &stack, sizeof(stack)) ||
		    node - stack >= STACK_SIZE_MAX)
			return node;
	}
	return 0;
}

static uint64_t lock_by_waiter(struct aggregator *aggregator, const struct btf *btf,
			       const struct sleeper *sleeper, const char *lock_struct)
{
	long list_offset = btf_member_offset(btf, lock_struct, "wait_list");
	long stack_offset = btf_member_offset(btf, "task_struct", "stack");
	size_t task_word = offsetof(struct waiter, task) / sizeof(uint64_t);

	if (list_offset < 0 || stack_offset < 0)
		return 0;
	for (size_t i = task_word; i < WAITER_SEARCH_WORDS; i++) {
		uint64_t at = sleeper->stack_pointer + i * sizeof(uint64_t), word, head;

		if (!aggregator_peek(aggregator, at, &word, sizeof(word)))
			return 0;
		head = word == sleeper->address
			       ? list_head(aggregator, at - offsetof(struct waiter, task),
					   stack_offset)
			       : 0;
		if (head)
			return head - list_offset;
	}
	return 0;
}

uint64_t sleeper_lock(struct aggregator *aggregator, const struct btf *btf,
		      const struct sleeper *sleeper, enum wait_type *type)
{
	static const char *const lock_structs[WAIT_TYPE_COUNT] = {
		[WAIT_MUTEX] = "mutex",
		[WAIT_RWSEM] = "rw_semaphore",
		[WAIT_SEMAPHORE] = "semaphore",
	};
	long inner = btf_member_offset(btf, "rwbase_rt", "rtmutex");

	/* On PREEMPT_RT, what the task records is the rt_mutex within the lock. */
	if (inner >= 0 && *type == WAIT_MUTEX)
		*type = WAIT_RTMUTEX;
	if (inner >= 0 && sleeper->blocked_on && (*type == WAIT_RWSEM || *type == WAIT_RWLOCK))
		return sleeper->blocked_on - inner;
	if (sleeper->blocked_on || !lock_structs[*type])
		return sleeper->blocked_on;
	return lock_by_waiter(aggregator, btf, sleeper, lock_structs[*type]);
}
