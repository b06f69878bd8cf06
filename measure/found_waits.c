#include "measure/found_waits.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/param.h>

#include "bpf/lock_search.h"
#include "locks/frame_roles.h"
#include "measure/filters.h"
#include "measure/futex_sleeps.h"
#include "measure/queued_waits.h"

/* Beyond those from before the run. */
#define LATER_WAITS_MAX 4096
/* So many frames are enough to tell whether a stack is in a lock's slow path. */
#define LOCKING_FRAMES 6

struct found_key {
	uint64_t tid, switches;
};

static struct found *find(const struct found_waits *waits, uint32_t tid, uint64_t switches)
{
	struct found_key key = { tid, switches };

	return map_get(&waits->waits, &key, sizeof(key));
}

static struct found *add(struct found_waits *waits, const struct found *found)
{
	struct found_key key = { found->look.task.tid, found->look.switches };

	return *map_slot(&waits->waits, &key, sizeof(key)) = xmemdup(found, sizeof(*found));
}

static int shared_map(const struct found_waits *waits)
{
	return bpf_map__fd(waits->session->skeleton->maps.found_waits);
}

/* What the tasks with some innermost frames sleep for. */
struct sleep_kind {
	bool for_lock;
	enum wait_type type;
	enum wait_mode mode;
};

static size_t locking_size(const struct task_stack *stack)
{
	return MIN(stack->count, LOCKING_FRAMES) * sizeof(*stack->frames);
}

static const struct sleep_kind *known_kind(const struct found_waits *waits,
					   const struct task_stack *stack)
{
	return map_get(&waits->kinds, stack->frames, locking_size(stack));
}

static const struct sleep_kind *learn_kind(struct found_waits *waits,
					   const struct task_stack *stack)
{
	const struct sleep_kind *known = known_kind(waits, stack);
	struct sleep_kind kind = {};
	const char *primitive;

	if (known)
		return known;
	primitive = primitive_of_blocked_task(waits->session->symbolizer, task_stack_frames(stack));
	kind.for_lock = primitive && function_sleeps_for(primitive, &kind.type, &kind.mode);
	pthread_mutex_lock(&waits->sampling->lock);
	known = *map_slot(&waits->kinds, stack->frames, locking_size(stack)) =
		xmemdup(&kind, sizeof(kind));
	pthread_mutex_unlock(&waits->sampling->lock);
	return known;
}

static void find_listed_lock(struct lock_search *search, const struct sleep_kind *kind,
			     struct found *found)
{
	enum wait_type type = kind->type;

	found->look.lock = blocked_task_lock(search, found->look.address, &found->stack, &type);
	found->look.type = type;
	found->look.mode = kind->mode;
}

struct searches {
	struct lock_search locks;
	struct queue_search queues;
};

static struct searches searches_of(const struct found_waits *waits)
{
	struct session *session = waits->session;

	return (struct searches){ lock_search_new(session->aggregator,
						  kernel_btf(session_kernel(session))),
				  { .session = session } };
}

static void searches_free(struct searches *searches)
{
	lock_search_free(&searches->locks);
	queue_search_free(&searches->queues);
}

/* Fills in the lock, the type and the mode. False if the task waits for no lock. */
static bool find_lock(struct found_waits *waits, struct searches *searches, struct found *found)
{
	struct look *look = &found->look;
	struct sleeper sleeper = { look->address, found->stack.stack_pointer,
				   task_stack_frames(&found->stack), look_is_blocked(look) };
	struct probed_wait hooked;
	const struct sleep_kind *kind = learn_kind(waits, &found->stack);

	if (kind->for_lock) {
		find_listed_lock(&searches->locks, kind, found);
		if (kind->type == WAIT_PERCPU_RWSEM)
			look->lock = queued_percpu_rwsem(&searches->queues, &sleeper);
		return true;
	}
	if (!queued_wait_find(&searches->queues, &sleeper, &hooked))
		return false;
	look->lock = hooked.lock;
	look->type = hooked.kind;
	look->mode = hooked.kind >> 8;
	return true;
}

/* Tells the programs. If the task has run since its look, they will not use it. */
static void publish(struct found_waits *waits, struct found *found)
{
	const struct look *look = &found->look;
	struct found_wait shared = { look->lock, look->switches, look->type, look->mode };
	struct inspection inspection;

	found->key = (struct row_key){ .class = CLASS_ANY,
				       .type = look->type,
				       .epoch = found->stack.epoch };
	if (look->lock &&
	    lock_inspect(waits->session->aggregator, look->lock, look->type, &inspection)) {
		found->key = inspection.key;
		found->guard = inspection.guard;
		if (inspection.object != OBJECT_LOST)
			found->object = aggregator_memory(waits->session->aggregator)
						->objects[inspection.object];
	}
	found->key.mode = look->mode;
	bpf_map_update_elem(shared_map(waits), &look->address, &shared, BPF_ANY);
	waits->sampling->looks.shared->has_found_waits = true;
}

static struct found *add_kernel_wait(struct found_waits *waits, struct searches *searches,
				     const struct look *look, const struct task_stack *stack)
{
	struct found found = { *look, *stack, .seen_ns = waits->followed_ns };

	if (!find_lock(waits, searches, &found))
		return NULL;
	publish(waits, &found);
	return add(waits, &found);
}

static bool sleeps_unseen(const struct close_look *close)
{
	return !close->chain[0].holding && look_is_asleep(close->chain);
}

/* In the sampler's thread, since the wait may be short. A like stack must have been learnt. */
static void find_holders_wait(void *data, const struct close_look *close)
{
	struct found_waits *waits = data;
	const struct sleep_kind *kind = known_kind(waits, &close->stack);
	struct found found = { close->chain[0], close->stack, .program = 0 };
	struct lock_search search = waits->search;

	if (!sleeps_unseen(close) || !kind || !kind->for_lock)
		return;
	find_listed_lock(&search, kind, &found);
	lock_search_free(&search);
	publish(waits, &found);
	array_push(&waits->fresh, found);
}

/* The programs find these by themselves. Only a name for the lock needs the stack. */
static struct found *add_futex_wait(struct found_waits *waits, const struct look *look)
{
	struct found found = { *look, .seen_ns = waits->followed_ns };
	struct program_stack_copy *head = xcalloc(1, sizeof(*head));

	pthread_mutex_lock(&waits->sampling->lock);
	found.program = program_stacks_take(waits->sampling->looker.programs, look->address, head);
	pthread_mutex_unlock(&waits->sampling->lock);
	if (head->tid != look->task.tid || head->switches != look->switches)
		found.program = 0;
	free(head);
	return add(waits, &found);
}

static bool is_found_futex(const struct look *look)
{
	return look->flags & LOOK_FOUND_WAIT && wait_type_has(look->type, TRAIT_IN_PROCESS);
}

struct error *found_waits_start(struct found_waits *waits)
{
	_cleanup_(searches_free) struct searches searches = searches_of(waits);
	_cleanup_(pass_free) struct pass pass = {};
	const struct task_stack *stack;

	waits->search = searches.locks;
	waits->sampling->looker.seen = find_holders_wait;
	waits->sampling->looker.data = waits;
	TRY(looks_pass(&waits->sampling->looks, true, &pass));
	stack = pass.stacks.items;
	for_each_chain(look, &pass.looks)
	{
		struct found *found = NULL;

		if (look->flags & LOOK_HAS_STACK)
			found = add_kernel_wait(waits, &searches, look, stack++);
		else if (look->flags & LOOK_WANTED && is_found_futex(look))
			found = add_futex_wait(waits, look);
		if (found)
			found->early = filters_pass_lock(
				waits->session, wait_object(found->look.type, found->look.lock));
	}
	return NULL;
}

static void take_fresh(struct found_waits *waits)
{
	pthread_mutex_lock(&waits->sampling->lock);
	array_for_each(found, &waits->fresh)
		if (waits->waits.count < LATER_WAITS_MAX &&
		    !find(waits, found->look.task.tid, found->look.switches))
			add(waits, found);
	waits->fresh.count = 0;
	pthread_mutex_unlock(&waits->sampling->lock);
}

void found_waits_follow(struct found_waits *waits, struct sample *sample)
{
	size_t later = 0;

	take_fresh(waits);
	waits->followed_ns = sample->time_ns;
	array_for_each(look, &sample->pass.looks) {
		struct found *found = look_is_asleep(look) && !look->start_ns
					      ? find(waits, look->task.tid, look->switches)
					      : NULL;

		if (found) {
			found->seen_ns = sample->time_ns;
			look->flags |= LOOK_FOUND_WAIT;
		} else if (is_found_futex(look) && waits->waits.count < LATER_WAITS_MAX &&
			   later++ < CHAIN_DEPTH) {
			add_futex_wait(waits, look);
		}
	}
	array_for_each(close, &sample->holders)
		if (sleeps_unseen(close))
			learn_kind(waits, &close->stack);
	array_for_each(close, &sample->suspects)
		if (sleeps_unseen(close))
			learn_kind(waits, &close->stack);
}

bool found_is_over(const struct found_waits *waits, const struct found *found)
{
	return found->seen_ns != waits->followed_ns;
}

void found_waits_forget_names(struct found_waits *waits)
{
	map_for_each(entry, &waits->waits) {
		struct found *found = entry->value;

		array_free(&found->info.frames);
		found->info = (struct row_info){};
		found->described = false;
	}
}

static void describe_kernel_wait(struct record_job *job, struct found *found)
{
	_cleanup_(callers_free) struct callers callers = {};
	struct lock_sample lock = { found->key, found->look.lock, task_stack_frames(&found->stack),
				    snapshot_cache(job->snapshot, found->key.origin),
				    found->guard };
	__u64 frames[1 + TASK_STACK_DEPTH];

	callers_of_blocked_task(job->analysis->symbolizer, lock.stack, &callers);
	/* The namer follows the lock up from the locking function, which the kernel left out. */
	frames[0] = callers.primitive_address + 1;
	lock.stack.count -= callers.first;
	memcpy(frames + 1, lock.stack.frames + callers.first, lock.stack.count * sizeof(*frames));
	lock.stack.frames = frames;
	lock.stack.count++;
	analysis_describe_lock(job->analysis, &lock, &callers, &found->info);
	if (!found->look.lock && !found->info.final)
		found->info.lock.name = NULL;
	found->info.mode = mode_without_part(found->key.mode);
	found->info.lock_offset = found->look.lock - wait_object(found->key.type, found->look.lock);
}

const struct row_info *found_wait_describe(struct found_waits *waits, struct record_job *job,
					   uint32_t tid, uint64_t switches)
{
	struct found *found = find(waits, tid, switches);

	if (!found)
		return NULL;
	if (!found->described && is_found_futex(&found->look)) {
		pthread_mutex_lock(&waits->sampling->lock);
		futex_sleep_describe(waits->session, &found->look.task, &found->look.futex,
				     found->program, &found->info);
		pthread_mutex_unlock(&waits->sampling->lock);
		found->info.lock.type = found->info.lock.type ?: wait_type_name(found->look.type);
	} else if (!found->described) {
		describe_kernel_wait(job, found);
	}
	found->described = true;
	return found->info.idle ? NULL : &found->info;
}

/* The task may be in a later wait by now, which must stay. */
static void withdraw(const struct found_waits *waits, const struct look *look)
{
	struct found_wait shared;

	if (!bpf_map_lookup_elem(shared_map(waits), &look->address, &shared) &&
	    shared.switches == look->switches)
		bpf_map_delete_elem(shared_map(waits), &look->address);
}

void found_waits_restart(struct found_waits *waits)
{
	_cleanup_(map_free) struct map before = waits->waits;

	found_waits_forget_names(waits);
	waits->waits = (struct map){};
	map_for_each(entry, &before) {
		struct found *found = entry->value;

		if (found_is_over(waits, found)) {
			withdraw(waits, &found->look);
			free(found);
		} else {
			*map_slot(&waits->waits, entry->key, entry->key_size) = found;
			program_stacks_keep(waits->sampling->looker.programs, found->program);
		}
	}
	/* A module's addresses may have come to mean other code. */
	map_free_values(&waits->kinds);
	waits->kinds = (struct map){};
}

void found_waits_free(struct found_waits *waits)
{
	found_waits_forget_names(waits);
	map_free_values(&waits->waits);
	map_free_values(&waits->kinds);
	array_free(&waits->fresh);
}
