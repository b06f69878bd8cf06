#include "measure/queued_waits.h"

#include <bpf/btf.h>

#include "locks/hooks.h"
#include "symbols/dwarf/type.h"

/* A task's entry is this near to the top of its stack, and its hook among so many frames. */
#define ENTRY_SEARCH_WORDS 192
#define ENTRY_SEARCH_STEP 16
#define HOOK_FRAMES 6
#define QUEUE_LENGTH_MAX (1 << 22)
#define LINK offsetof(struct wait_entry, next)

static bool read_entry(const struct queue_search *search, uint64_t address,
		       struct wait_entry *entry)
{
	return aggregator_read_kernel(search->session->aggregator, address, entry, sizeof(*entry));
}

/* Its address, or 0. What an earlier wait left on the stack is in no queue. */
static uint64_t find_entry(const struct queue_search *search, const struct sleeper *sleeper,
			   struct wait_entry *entry)
{
	uint64_t words[ENTRY_SEARCH_WORDS];
	size_t count = ARRAY_SIZE(words);
	struct wait_entry next;

	/* The stack may end sooner. */
	while (count && !aggregator_read_kernel(search->session->aggregator, sleeper->stack_pointer,
						words, count * sizeof(*words)))
		count -= ENTRY_SEARCH_STEP;
	for (size_t i = 1; i < count; i++) {
		uint64_t at = sleeper->stack_pointer + i * sizeof(*words) -
			      offsetof(struct wait_entry, task);

		if (words[i] == sleeper->task && read_entry(search, at, entry) &&
		    entry->next != at + LINK && read_entry(search, entry->next - LINK, &next) &&
		    next.previous == at + LINK)
			return at;
	}
	return 0;
}

/* The head is the one link that is in no entry like this one. A long queue is walked only once. */
static uint64_t find_head(struct queue_search *search, const struct wait_entry *entry)
{
	_array_ ARRAY(uint64_t) passed = {};
	struct wait_entry other = *entry;
	uint64_t link, head = 0;

	while (!head && passed.count < QUEUE_LENGTH_MAX) {
		link = other.next;
		head = (uintptr_t)map_get(&search->heads, &link, sizeof(link));
		if (!read_entry(search, link - LINK, &other) || other.next == link)
			return 0;
		if (!head && other.function != entry->function)
			head = link;
		array_push(&passed, link);
	}
	array_for_each(each, &passed)
		*map_slot(&search->heads, each, sizeof(*each)) = (void *)(uintptr_t)head;
	return head;
}

/* @path is a struct's name, then those of members within each other. -1 if there is none. */
static long offset_of(const struct btf *btf, const char *path)
{
	_strings_ struct strings names = {};
	struct member member = {};
	long bits = 0;
	int id;

	strings_split(&names, path, " ");
	id = btf ? btf__find_by_name_kind(btf, names.items[0], BTF_KIND_STRUCT) : 0;
	if (id <= 0)
		return -1;
	member.type = type_from_btf(btf, id);
	for (size_t i = 1; i < names.count; i++) {
		if (!type_find_member(type_strip(member.type), names.items[i], &member))
			return -1;
		bits += (long)member.bit_offset;
	}
	return bits / 8;
}

static long known_offset(struct queue_search *search, const char *module, const char *path)
{
	struct kernel *kernel = session_kernel(search->session);
	struct module *loaded = module ? kernel_module(kernel, module) : NULL;
	void **slot = map_slot_string(&search->offsets, path);

	if (!*slot) {
		long offset = offset_of(loaded ? module_btf(loaded) : kernel_btf(kernel), path);

		*slot = xmemdup(&offset, sizeof(offset));
	}
	return *(long *)*slot;
}

/* The object that has the sleeper's wait queue at @path, or 0. @module may be NULL. */
static uint64_t object_of_queue(struct queue_search *search, const struct sleeper *sleeper,
				const char *module, const char *path)
{
	long queue = known_offset(search, module, path);
	long list = known_offset(search, NULL, "wait_queue_head head");
	struct wait_entry entry;
	uint64_t head = queue >= 0 && list >= 0 && find_entry(search, sleeper, &entry)
				? find_head(search, &entry)
				: 0;

	return head ? head - list - queue : 0;
}

uint64_t queued_percpu_rwsem(struct queue_search *search, const struct sleeper *sleeper)
{
	return object_of_queue(search, sleeper, NULL, "percpu_rw_semaphore waiters");
}

static bool ask_program(struct session *session, uint64_t entry, uint64_t request,
			struct probed_wait *wait)
{
	const struct lprobe *skeleton = session->skeleton;

	if (!program_run(skeleton->progs.lp_queued_wait, entry, request))
		return false;
	*wait = skeleton->bss->queued_wait;
	/* An interrupt's probe may have come between. */
	return wait_type_has((uint8_t)wait->kind, TRAIT_HOOKED);
}

/* A task is in an object's own queue only if it sleeps in that very function. */
static const struct hook *hook_on_stack(struct symbolizer *symbolizer,
					const struct sleeper *sleeper)
{
	struct raw_stack stack = sleeper->stack;

	for (size_t i = 0; i < stack.count && i < (sleeper->blocked ? HOOK_FRAMES : 1); i++) {
		const struct hook *hook = hook_that_sleeps_in(
			symbolizer_code(symbolizer, stack.frames[i] - 1, stack.epoch).name);

		if (hook && (!i || !(hook->queue || hook->sleeps_in)))
			return hook;
	}
	return NULL;
}

bool queued_wait_find(struct queue_search *search, const struct sleeper *sleeper,
		      struct probed_wait *wait)
{
	const struct hook *hook;
	struct wait_entry entry;
	uint64_t found;

	if (bpf_program__fd(search->session->skeleton->progs.lp_queued_wait) < 0)
		return false;
	found = sleeper->blocked ? find_entry(search, sleeper, &entry) : 0;
	if (found && ask_program(search->session, found, 0, wait))
		return true;
	hook = hook_on_stack(search->session->symbolizer, sleeper);
	if (!hook)
		return false;
	if (hook->object == OBJECT_FILE_LOCK) {
		found = object_of_queue(search, sleeper, NULL, "file_lock_core flc_wait")
				?: object_of_queue(search, sleeper, NULL, "file_lock fl_wait");
		return found && ask_program(search->session, 0, found, wait);
	}
	found = hook->queue ? object_of_queue(search, sleeper, hook->module, hook->queue) : 0;
	*wait = (struct probed_wait){ .lock = found ? found + part_tag(hook->part) : 0,
				      .kind = mode_with_part(hook->mode, hook->part) << 8 |
					      hook->type };
	return true;
}

void queue_search_free(struct queue_search *search)
{
	map_free(&search->heads);
	map_free_values(&search->offsets);
}

bool file_lock_was_granted(struct session *session, const struct snapshot_wait *open)
{
	struct probed_wait now;

	return open->wait.type == WAIT_FILE_LOCK &&
	       !(ask_program(session, 0, open->request, &now) && now.lock == open->wait.lock);
}
