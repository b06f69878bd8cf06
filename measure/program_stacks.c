#include "measure/program_stacks.h"

#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include "measure/source.h"
#include "util/clock.h"

#define COPY_HEAD_SIZE offsetof(struct program_stack_copy, bytes)
/* How far up a sleeping task's stack is followed. */
#define STACK_REACH (8 << 20)
#define PENDING_MAX 128
#define STACKS_MAX 65536
/* A recording waits so long in all for maps that were asked for just before its end. */
#define LAST_PATIENCE_NS (100 * NS_PER_MS)

struct program_stack {
	uint32_t id;
	bool used;
	struct user_stack stack;
	struct program_stack_copy *pending; /* until its maps have come */
};

struct program_stacks {
	struct session *session;
	const struct program_stack_copy *copies;
	struct spaces *spaces;
	char *failure;
	struct map by_id;      /* to its struct program_stack */
	struct map by_content; /* its space and addresses, to the same */
	ARRAY(struct program_stack *) pending;
	uint32_t last_id;
	uint64_t known_ns, patient_until_ns;
	bool overflowed;
};

struct program_stacks *program_stacks_new(struct session *session)
{
	struct program_stacks *stacks = xcalloc(1, sizeof(*stacks));

	stacks->session = session;
	use_program(session->skeleton->progs.lp_copy_stack);
	use_map(session->skeleton->maps.stack_copies, STACK_COPIES);
	return stacks;
}

/* False if its place has been used again. */
static bool read_copy(const struct program_stacks *stacks, uint32_t ticket,
		      struct program_stack_copy *copy)
{
	const struct program_stack_copy *shared = &stacks->copies[ticket % STACK_COPIES];

	if (!ticket || __atomic_load_n(&shared->ticket, __ATOMIC_ACQUIRE) != ticket)
		return false;
	*copy = *shared;
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return __atomic_load_n(&shared->ticket, __ATOMIC_RELAXED) == ticket;
}

static bool take_copy(const struct program_stacks *stacks, uint64_t task, uint64_t from,
		      struct program_stack_copy *copy)
{
	const struct lprobe *skeleton = stacks->session->skeleton;

	return program_run(skeleton->progs.lp_copy_stack, task, from) &&
	       read_copy(stacks, skeleton->bss->stack_ticket, copy);
}

static struct error *check_own_memory(const struct program_stacks *stacks)
{
	_free_ uint64_t *word = xmemdup(&(uint64_t){ clock_now_ns() }, sizeof(*word));
	struct program_stack_copy copy;

	if (take_copy(stacks, 0, (uintptr_t)word, &copy) &&
	    !memcmp(copy.bytes + ((uintptr_t)word - copy.start), word, sizeof(*word)))
		return NULL;
	stacks->session->skeleton->bss->page_tables_mislead = true;
	return error_failed("page tables cannot be read here");
}

/* Nearly every stack begins in it, and to open it during a sample would spoil that sample. */
static void open_c_library(struct program_stacks *stacks)
{
	uint64_t now = spaces_update(stacks->spaces);
	struct space *own = spaces_find(stacks->spaces, getpid(), now);

	if (space_is_ready(own, LAST_PATIENCE_NS))
		space_code(own, now, (struct address){ (uintptr_t)getpid });
}

static struct error *start(struct program_stacks *stacks)
{
	struct session *session = stacks->session;

	TRY(aggregator_map_array(session->aggregator, session->skeleton->maps.stack_copies,
				 (void **)&stacks->copies));
	TRY(check_own_memory(stacks));
	TRY(spaces_open_lazily(&session->options->paths, &stacks->spaces));
	open_c_library(stacks);
	return NULL;
}

void program_stacks_start(struct program_stacks *stacks)
{
	struct error *err = start(stacks);

	if (!err)
		return;
	stacks->failure = error_into_message(err);
	spaces_free(take(stacks->spaces));
}

static void stack_free(struct program_stack *stack)
{
	array_free(&stack->stack.frames);
	free(stack->pending);
	free(stack);
}

void program_stacks_free(struct program_stacks *stacks)
{
	if (!stacks)
		return;
	map_for_each(entry, &stacks->by_id)
		stack_free(entry->value);
	map_free(&stacks->by_id);
	map_free(&stacks->by_content);
	array_free(&stacks->pending);
	spaces_free(stacks->spaces);
	free(stacks->failure);
	free(stacks);
}

struct stack_window {
	const struct program_stacks *stacks;
	const struct program_stack_copy *first, *current;
	struct program_stack_copy further;
};

/* A task that has not run since can give more of its stack. */
static bool move_window(struct stack_window *window, uint64_t address)
{
	const struct program_stack_copy *first = window->first, *further = &window->further;

	window->current = first;
	if (first->on_cpu || address - first->sp >= STACK_REACH ||
	    !take_copy(window->stacks, first->task, address & -STACK_COPY_PAGE_SIZE,
		       &window->further) ||
	    further->tid != first->tid || further->switches != first->switches || further->on_cpu)
		return false;
	window->current = further;
	return true;
}

static int64_t word_at(void *data, int64_t distance, bool in_stack)
{
	struct stack_window *window = data;
	uint64_t sp = window->first->sp, address = sp + distance, word;

	if (distance < 0 ||
	    (address - window->current->start > sizeof(window->current->bytes) - sizeof(word) &&
	     !move_window(window, address)))
		return -1;
	memcpy(&word, window->current->bytes + (address - window->current->start), sizeof(word));
	return (int64_t)(in_stack ? word - sp : arch_unsign(word));
}

static void unwind(const struct program_stacks *stacks, const struct program_stack_copy *copy,
		   struct user_stack *stack)
{
	struct stack_window window; /* too large to be zeroed for nothing */

	window.stacks = stacks;
	window.first = window.current = copy;
	user_frames_add(&stack->frames, stack->space, stack->time_ns, copy->ip + 1);
	user_frames_unwind(&stack->frames,
			   &(struct user_stack_reader){ stack->space, stack->time_ns, word_at,
							&window, copy->link },
			   (int64_t)(copy->fp - copy->sp), USER_COPY_FRAME_LIMIT);
}

static void resolve_pending(struct program_stacks *stacks, uint64_t until_ns)
{
	array_for_each(each, &stacks->pending) {
		struct program_stack *stack = *each;

		if (!space_is_ready(stack->stack.space, subtract_capped(until_ns, clock_now_ns())))
			continue;
		unwind(stacks, stack->pending, &stack->stack);
		free(take(stack->pending));
	}
	array_keep_if(each, &stacks->pending, (*each)->pending);
}

void program_stacks_tick(struct program_stacks *stacks)
{
	if (!stacks->spaces)
		return;
	stacks->known_ns = spaces_update(stacks->spaces);
	resolve_pending(stacks, 0);
}

/* Takes @stack's frames over. */
static struct program_stack *add_stack(struct program_stacks *stacks, struct user_stack stack)
{
	struct program_stack *added = xcalloc(1, sizeof(*added));

	*added = (struct program_stack){ ++stacks->last_id, true, .stack = stack };
	*map_slot(&stacks->by_id, &added->id, sizeof(added->id)) = added;
	return added;
}

static bool copies_match(const struct program_stack_copy *a, const struct program_stack_copy *b)
{
	size_t skipped = a->sp - a->start;

	return a->tid == b->tid && a->ip == b->ip && a->sp == b->sp &&
	       (a->switches == b->switches ||
		!memcmp(a->bytes + skipped, b->bytes + skipped, sizeof(a->bytes) - skipped));
}

static uint32_t put_off(struct program_stacks *stacks, const struct program_stack_copy *copy,
			struct user_stack stack)
{
	struct program_stack **same =
		array_find(each, &stacks->pending, copies_match((*each)->pending, copy));
	struct program_stack *added;

	if (same) {
		(*same)->used = true;
		return (*same)->id;
	}
	if (stacks->pending.count >= PENDING_MAX)
		return 0;
	added = *array_push(&stacks->pending, add_stack(stacks, stack));
	added->pending = xmemdup(copy, sizeof(*copy));
	return added->id;
}

static uint32_t intern(struct program_stacks *stacks, struct user_stack stack)
{
	uint64_t key[1 + USER_COPY_FRAME_LIMIT] = { (uintptr_t)stack.space }, *next = key + 1;
	struct program_stack *known;
	size_t size;

	/* One address may be in another file later on. */
	array_for_each(frame, &stack.frames)
		*next++ = frame->address ^ (uintptr_t)frame->place.object << 16;
	size = (next - key) * sizeof(*key);
	known = map_get(&stacks->by_content, key, size);
	if (known) {
		array_free(&stack.frames);
		known->used = true;
	} else {
		*map_slot(&stacks->by_content, key, size) = known = add_stack(stacks, stack);
	}
	return known->id;
}

static uint32_t identify(struct program_stacks *stacks, const struct program_stack_copy *copy)
{
	struct user_stack stack = { .time_ns = copy->time_ns };

	stacks->overflowed |= stacks->by_id.count >= STACKS_MAX;
	if (copy->pid & PID_OUTSIDE || stacks->by_id.count >= STACKS_MAX)
		return 0;
	if (copy->time_ns > stacks->known_ns)
		stacks->known_ns = spaces_update(stacks->spaces);
	stack.space = spaces_find(stacks->spaces, (pid_t)copy->pid, copy->time_ns);
	if (!space_is_ready(stack.space, 0))
		return put_off(stacks, copy, stack);
	unwind(stacks, copy, &stack);
	return intern(stacks, stack);
}

uint32_t program_stacks_claim(struct program_stacks *stacks, uint32_t ticket)
{
	struct program_stack_copy copy;

	return stacks->spaces && read_copy(stacks, ticket, &copy) ? identify(stacks, &copy) : 0;
}

uint32_t program_stacks_take(struct program_stacks *stacks, uint64_t task,
			     struct program_stack_copy *head)
{
	struct program_stack_copy copy;

	if (!stacks->spaces || !take_copy(stacks, task, 0, &copy))
		return 0;
	if (head)
		memcpy(head, &copy, COPY_HEAD_SIZE);
	return identify(stacks, &copy);
}

void program_stacks_keep(struct program_stacks *stacks, uint32_t id)
{
	struct program_stack *stack = map_get(&stacks->by_id, &id, sizeof(id));

	if (stack)
		stack->used = true;
}

const struct user_stack *program_stacks_get(struct program_stacks *stacks, uint32_t id)
{
	struct program_stack *stack = map_get(&stacks->by_id, &id, sizeof(id));
	uint64_t now;

	if (!stack)
		return NULL;
	stack->used = true;
	if (stack->pending) {
		now = clock_now_ns();
		if (now > stacks->patient_until_ns + NS_PER_S)
			stacks->patient_until_ns = now + LAST_PATIENCE_NS;
		resolve_pending(stacks, stacks->patient_until_ns);
	}
	if (stack->pending ||
	    array_any(frame, &stack->stack.frames,
		      frame->place.object && !object_is_intact(frame->place.object)))
		return NULL;
	return &stack->stack;
}

void program_stacks_describe(struct program_stacks *stacks, uint32_t id, struct frame_list *frames)
{
	const struct user_stack *stack = program_stacks_get(stacks, id);

	for (size_t i = 0; stack && i < stack->frames.count; i++)
		if (stack->frames.items[i].place.object)
			user_place_describe(stack->frames.items[i].place,
					    stacks->session->symbolizer, frames);
}

const struct rec_stack *program_stacks_join(struct program_stacks *stacks,
					    struct recording *recording,
					    const struct frame_list *kernel, uint32_t id)
{
	_array_ struct frame_list frames = {};

	array_for_each(frame, kernel)
		array_push(&frames, *frame);
	program_stacks_describe(stacks, id, &frames);
	return recording_joined_stack(recording, frames.items, frames.count, kernel->count);
}

void program_stacks_record(const struct program_stacks *stacks, struct recording *recording)
{
	_free_ char *note =
		stacks->failure ? xasprintf("Stacks end at the kernel's edge: %s.", stacks->failure)
				: NULL;

	if (note)
		recording_add_note(recording, REC_NOTE_PLAIN, note);
	if (stacks->overflowed)
		recording_add_note(recording, REC_NOTE_PLAIN,
				   "Some stacks end at the kernel's edge: programs had too many.");
}

void program_stacks_forget(struct program_stacks *stacks)
{
	_cleanup_(map_free) struct map by_id = stacks->by_id, by_content = stacks->by_content;

	if (!stacks->spaces)
		return;
	stacks->by_id = stacks->by_content = (struct map){};
	stacks->overflowed = false;
	array_keep_if(each, &stacks->pending, (*each)->used);
	map_for_each(entry, &by_content)
		if (((struct program_stack *)entry->value)->used)
			*map_slot(&stacks->by_content, entry->key, entry->key_size) = entry->value;
	spaces_release(stacks->spaces);
	map_for_each(entry, &by_id) {
		struct program_stack *stack = entry->value;

		if (!stack->used) {
			stack_free(stack);
			continue;
		}
		stack->used = false;
		space_keep(stack->stack.space);
		*map_slot(&stacks->by_id, entry->key, entry->key_size) = stack;
	}
	spaces_forget(stacks->spaces);
}
