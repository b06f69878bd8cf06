#include "analysis/user_stacks.h"

#include <inttypes.h>
#include <string.h>

#include "symbols/code/insn.h"
#include "symbols/code/user_code.h"
#include "symbols/dwarf/source_name.h"

#define RWLOCK_PHASE_FUTEX 8
#define RWLOCK_WRITERS_FUTEX 12

struct findings {
	const __u64 *first, *end;
};

/* The value of the finding at @distance from the stack pointer, if it is of that kind; or -1. */
static int64_t finding_at(void *data, int64_t distance, bool in_stack)
{
	const struct findings *findings = data;

	for (const __u64 *at = findings->first; at < findings->end; at++)
		if ((int64_t)((*at >> FINDING_INDEX_SHIFT) * sizeof(*at)) == distance &&
		    !!(*at & FINDING_IN_STACK) == in_stack)
			return (int64_t)FINDING_VALUE(*at);
	return -1;
}

static bool does(const struct lock_function *primitive, enum lock_action action)
{
	return primitive && primitive->action == action;
}

static void set_lock(struct user_stack *stack, const struct lock_function *primitive,
		     const struct user_shape *shape)
{
	stack->purpose = PURPOSE_LOCK;
	stack->type = primitive ? primitive->type : WAIT_FUTEX;
	stack->mode = primitive ? primitive->mode : WAIT_EXCLUSIVE;
	if (stack->type == WAIT_PTHREAD_RWLOCK)
		stack->futex_offset = shape->odd_word ? RWLOCK_WRITERS_FUTEX : RWLOCK_PHASE_FUTEX;
	if (does(primitive, LOCK_ALLOCATOR))
		stack->family = "malloc";
	stack->passes_lock = does(primitive, LOCK_ACQUIRE);
}

static bool symbol_is_wrapper(const struct symbol *symbol)
{
	_free_ char *name = symbol ? symbol_source_name(symbol->name) : NULL;

	return name && function_is_wrapper(name);
}

static bool is_locking_code(struct user_place place)
{
	return place.object &&
	       (object_is_runtime(place.object) ||
		symbol_is_wrapper(image_symbol_at(place.object->image, place.site)));
}

/* Whether the futex call is one that glibc makes for itself, not through syscall(). */
static bool made_by_c_library(struct user_place place)
{
	const struct symbol *symbol =
		place.object ? image_symbol_at(place.object->image, place.site) : NULL;

	if (object_c_library(place.object) != LIBRARY_GLIBC)
		return false;
	return symbol ? strstr(symbol->name, "lll_") || strstr(symbol->name, "futex_lock_pi")
		      : object_is_runtime(place.object);
}

/*
 * The program's first frame from @first on. The runtime also locks for itself, as when a thread
 * frees its caches on leaving: then one of its own frames is all the caller there is.
 */
static size_t choose_caller(const struct user_stack *stack, size_t first)
{
	for (size_t at = first; at < stack->frames.count; at++) {
		const struct object *object = stack->frames.items[at].place.object;

		if (!object || !object_is_runtime(object))
			return at;
	}
	return first;
}

/* Where in a pthread lock its futex lies, and how it is used, is known only of glibc's. */
static bool is_readable(const struct lock_function *primitive, const struct user_stack *stack)
{
	return primitive && primitive->action != LOCK_ALLOCATOR &&
	       (primitive->type == WAIT_FUTEX ||
		object_c_library(stack->frames.items[0].place.object) == LIBRARY_GLIBC);
}

/* The innermost primitive decides: a thread that a condition woke may then wait for its mutex. */
static void classify(struct user_stack *stack, const struct user_shape *shape)
{
	bool low_level_lock =
		shape->use != FUTEX_USE_OTHER && made_by_c_library(stack->frames.items[0].place);
	const struct lock_function *found = NULL;
	size_t at = 0;

	for (; at < stack->frames.count && is_locking_code(stack->frames.items[at].place); at++) {
		const struct lock_function *primitive = primitive_at(stack->frames.items[at].place);

		if (!primitive)
			continue;
		if (primitive->action == LOCK_INTERNAL) {
			stack->caller = at + 1;
		} else if (!found || (lock_function_pairs(found, primitive) &&
				      (primitive->action == found->action ||
				       primitive->action == LOCK_CONDITION))) {
			stack->caller = at + 1;
			found = primitive;
		}
	}
	stack->caller = choose_caller(stack, stack->caller);
	if (does(found, LOCK_IDLE) || (does(found, LOCK_CONDITION) && !low_level_lock))
		stack->purpose = PURPOSE_IDLE;
	else if (low_level_lock || is_readable(found, stack))
		set_lock(stack, found, shape);
}

void user_stack_unwind(struct user_stack *stack, const struct stack *words)
{
	const __u64 *at = words->frames + USER_WORD_FRAMES, *end = words->frames + words->count;
	struct user_shape shape;

	memcpy(&shape, &words->frames[USER_WORD_SHAPE], sizeof(shape));
	stack->process = words->frames[USER_WORD_PROCESS];
	do
		user_frames_add(&stack->frames, stack->space, stack->time_ns, *at++);
	while (stack->frames.count < shape.frame_count && at < end);
	user_frames_unwind(&stack->frames,
			   &(struct user_stack_reader){ stack->space, stack->time_ns, finding_at,
							&(struct findings){ at, end } },
			   (int64_t)shape.frame_pointer - 1, USER_FRAME_LIMIT);
	classify(stack, &shape);
}

const struct symbol *user_stack_vanished_function(const struct user_stack *stack)
{
	const struct user_frame *caller = &stack->frames.items[stack->caller], *callee = caller - 1;
	_array_ struct offset_list jumps = {};
	const struct symbol *called;
	struct image *image;
	struct insn call;

	if (!stack->caller || stack->caller >= stack->frames.count || !caller->place.object)
		return NULL;
	image = caller->place.object->image;
	if (!insn_call_before(image, site_add(caller->place.site, 1), &call) ||
	    strstr(call.target.section->name, "plt"))
		return NULL;
	called = image_symbol_at(image, call.target);
	if (!called || called == image_symbol_at(callee->place.object->image, callee->place.site) ||
	    primitive_at((struct user_place){ caller->place.object, call.target }))
		return NULL;
	code_tail_calls(image, called, &jumps);
	return jumps.count ? called : NULL;
}

static char *nameless(struct user_place place)
{
	struct site start = place.site;

	function_start(place.object->image, place.site, &start);
	return xasprintf("%s+0x%" PRIx64, image_name(place.object->image), site_link(start).value);
}

void user_place_describe(struct user_place place, struct symbolizer *symbolizer,
			 struct frame_list *frames)
{
	struct image *image = place.object->image;
	const struct symbol *symbol = image_symbol_at(image, place.site);
	struct debuginfo *info = object_is_runtime(place.object) ? NULL : image_debuginfo(image);
	_free_ char *compiled = symbol ? symbol_source_name(symbol->name) : nameless(place);
	struct rec_frame frame = { .object = image_name(image) };
	_array_ struct source_frames lines = {};
	_array_ struct die_list scopes = {};
	size_t level = 0;

	if (info) {
		debuginfo_frames_at(info, place.site, &lines);
		debuginfo_scopes_at(info, place.site, &scopes);
	}
	for (size_t i = scopes.count ?: 1; i--;) {
		_free_ char *inlined = NULL;

		if (i && !die_is_function(&scopes.items[i]))
			continue;
		inlined = i ? die_source_name(&scopes.items[i]) : NULL;
		if (inlined)
			inlined[name_without_signature(inlined)] = '\0';
		frame.function = symbolizer_text(symbolizer, inlined ?: compiled);
		frame.inlined = i;
		frame.file = level < lines.count ? lines.items[level].file : NULL;
		frame.line = level < lines.count ? lines.items[level].line : 0;
		level++;
		array_push(frames, frame);
	}
}

void user_stack_describe(const struct user_stack *stack, struct symbolizer *symbolizer,
			 struct frame_list *frames)
{
	const struct symbol *vanished = user_stack_vanished_function(stack);
	_array_ struct frame_list all = {};
	size_t first = 0;

	if (vanished) {
		struct object *object = stack->frames.items[stack->caller].place.object;

		user_place_describe((struct user_place){ object, vanished->site }, symbolizer,
				    &all);
		all.items[0] = (struct rec_frame){ all.items[all.count - 1].function,
						   .object = all.items[0].object };
		all.count = 1;
	}
	for (size_t i = stack->caller; i < stack->frames.count; i++) {
		const struct user_frame *frame = &stack->frames.items[i];
		_free_ char *address = xasprintf("0x%" PRIx64, frame->address);

		if (frame->place.object)
			user_place_describe(frame->place, symbolizer, &all);
		else if (!all.count)
			array_push(&all, (struct rec_frame){ .function = symbolizer_text(
								     symbolizer, address) });
	}
	while (first < all.count && function_is_wrapper(all.items[first].function))
		first++;
	/* Without debug data, the true caller may be inlined in a library's template. */
	if (first == all.count || str_starts(all.items[first].object ?: "", "libc.so") ||
	    str_starts(all.items[first].object ?: "", "libstdc++"))
		first = 0;
	for (; first < all.count; first++)
		array_push(frames, all.items[first]);
}
