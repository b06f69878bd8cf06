#include "analysis/user_purposes.h"

#include <string.h>

#include "analysis/cpython.h"
#include "analysis/hotspot.h"
#include "symbols/code/extent.h"
#include "symbols/code/function.h"
#include "symbols/dwarf/source_name.h"
#include "symbols/elf/pclntab.h"

/* In glibc's rwlock, and in musl's mutex. */
#define RWLOCK_PHASE_FUTEX 8
#define RWLOCK_WRITERS_FUTEX 12
#define MUSL_MUTEX_FUTEX 4
/* The one that makes the system call, and pthread_mutex_lock() or pthread_mutex_unlock(). */
#define GLIBC_MUTEX_FRAMES 2
/* From the semaphore's up to those of the module that uses it. */
#define PYTHON_LOCK_FRAMES 4

static bool does(const struct lock_function *primitive, enum lock_action action)
{
	return primitive && primitive->action == action;
}

static const struct symbol *symbol_at(struct user_place place)
{
	return place.object ? image_symbol_at(place.object->image, place.site) : NULL;
}

static const char *file_at(const struct user_stack *stack, size_t at)
{
	const struct object *object =
		at < stack->frames.count ? stack->frames.items[at].place.object : NULL;

	return object ? image_name(object->image) : "";
}

static enum c_library library_of(const struct user_stack *stack)
{
	return object_c_library(stack->frames.items[0].place.object);
}

static void set_lock(struct user_stack *stack, const struct lock_function *primitive)
{
	bool is_musl = library_of(stack) == LIBRARY_MUSL;

	stack->purpose = PURPOSE_LOCK;
	stack->type = primitive ? primitive->type : WAIT_FUTEX;
	stack->mode = primitive ? primitive->mode : WAIT_EXCLUSIVE;
	if (stack->type == WAIT_PTHREAD_RWLOCK && !is_musl)
		stack->futex_offset = stack->shape.flags & SHAPE_ODD_WORD ? RWLOCK_WRITERS_FUTEX
									  : RWLOCK_PHASE_FUTEX;
	if (stack->type == WAIT_PTHREAD_MUTEX && is_musl)
		stack->futex_offset = MUSL_MUTEX_FUTEX;
	if (does(primitive, LOCK_ALLOCATOR))
		stack->family = "malloc";
	stack->passes_lock = does(primitive, LOCK_ACQUIRE);
}

static bool is_locking_code(struct user_place place)
{
	const struct symbol *symbol = symbol_at(place);
	_free_ char *name = symbol ? symbol_source_name(symbol->name) : NULL;

	return place.object &&
	       (object_is_runtime(place.object) || (name && function_is_wrapper(name)));
}

/* Whether the futex call is one that glibc makes for its own lock, not through syscall(). */
static bool is_low_level_lock(const struct user_stack *stack)
{
	struct user_place place = stack->frames.items[0].place;
	const struct symbol *symbol = symbol_at(place);

	if (library_of(stack) != LIBRARY_GLIBC ||
	    (stack->shape.use != FUTEX_USE_LOCK && stack->shape.use != FUTEX_USE_INHERIT))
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

/* The innermost primitive decides: a thread that a condition woke may then wait for its mutex. */
static const struct lock_function *find_primitive(struct user_stack *stack)
{
	const struct lock_function *found = NULL;

	for (size_t at = 0;
	     at < stack->frames.count && is_locking_code(stack->frames.items[at].place); at++) {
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
	return found;
}

/* Where in a pthread lock its futex lies is known only of these C libraries. */
static bool is_readable(const struct lock_function *primitive, const struct user_stack *stack)
{
	if (does(primitive, LOCK_ALLOCATOR))
		return library_of(stack) == LIBRARY_MUSL;
	return primitive && (primitive->type == WAIT_FUTEX || library_of(stack) != LIBRARY_NONE);
}

static const struct function *function_at(struct user_place place)
{
	const struct symbol *symbol =
		place.object ? function_around(place.object->image, place.site) : NULL;
	const struct function *function;

	if (!symbol || error_ignore(function_decode(place.object->image, symbol, &function)))
		return NULL;
	return function;
}

/* A lock's own code has the value as a constant. A condition's only comes to wait for it. */
static bool waits_for_constant(const struct user_stack *stack)
{
	const struct function *function = function_at(stack->frames.items[0].place);

	return function && array_any(insn, &function->insns,
				     insn->effect == EFFECT_COPY && insn->source == NO_REGISTER &&
					     insn->constant == 2);
}

static bool calls_atomic_helper(const struct arch *arch, const struct insn *insn)
{
	const char *prefix = arch->code->atomic_helper_prefix;

	return prefix && insn->target_name && str_starts(insn->target_name, prefix);
}

/* Whether its function does nothing but that call, or that system call. */
static bool only_passes_on(struct user_place place)
{
	const struct function *function = function_at(place);
	const struct insn *own = function ? function_insn_around(function, place.site) : NULL;

	return own &&
	       !array_any(insn, &function->insns,
			  insn != own &&
				  !calls_atomic_helper(image_arch(place.object->image), insn) &&
				  (insn->flow == FLOW_CALL ||
				   (insn->size == own->size && insn->reads == own->reads &&
				    insn->writes == own->writes)));
}

/* Passes the functions that a program has put around the system call. */
static void pass_own_wrappers(struct user_stack *stack)
{
	stack->has_own_wrappers = true;
	for (; stack->caller + 1 < stack->frames.count; stack->caller++) {
		const struct user_frame *frame = &stack->frames.items[stack->caller];

		if (!frame[1].place.object || object_is_runtime(frame[1].place.object) ||
		    !only_passes_on(frame->place))
			break;
	}
}

/* In a static program without names, musl's code is that which has no unwind data. */
static size_t frames_in_musl(const struct user_stack *stack)
{
	const struct user_frame *own =
		array_find(frame, &stack->frames,
			   !frame->place.object ||
				   function_around(frame->place.object->image, frame->place.site));

	return own ? own - stack->frames.items : 0;
}

static void set_nameless_mutex(struct user_stack *stack, size_t frames, uint32_t futex_offset)
{
	stack->purpose = PURPOSE_LOCK;
	stack->type = WAIT_PTHREAD_MUTEX;
	stack->futex_offset = futex_offset;
	stack->caller = frames < stack->frames.count ? frames : stack->caller;
}

/* No function has told: the program is stripped and static, or has its own futex code. */
static void classify_by_call(struct user_stack *stack)
{
	struct user_place place = stack->frames.items[0].place;
	const struct user_shape *shape = &stack->shape;
	bool is_nameless = place.object && !symbol_at(place) && !object_is_runtime(place.object);

	if (shape->use == FUTEX_USE_ZERO && place.object && program_is_go(place.object->image))
		stack->purpose = PURPOSE_IDLE;
	else if (shape->use == FUTEX_USE_MUSL_MUTEX && shape->flags & SHAPE_ODD_WORD && is_nameless)
		set_nameless_mutex(stack, frames_in_musl(stack), MUSL_MUTEX_FUTEX);
	else if (shape->use == FUTEX_USE_LOCK && shape->flags & SHAPE_OWNED && is_nameless &&
		 waits_for_constant(stack))
		set_nameless_mutex(stack, GLIBC_MUTEX_FRAMES, 0);
	else if (shape->use == FUTEX_USE_INHERIT)
		user_stack_promote(stack, NULL);
	else if (shape->use == FUTEX_USE_WAKE && is_nameless && frames_in_musl(stack))
		stack->caller = frames_in_musl(stack);
	else if (shape->use == FUTEX_USE_WAKE && is_nameless && shape->flags & SHAPE_OWNED &&
		 only_passes_on(place))
		set_nameless_mutex(stack, GLIBC_MUTEX_FRAMES, 0);
	else if (shape->use == FUTEX_USE_WAKE)
		pass_own_wrappers(stack);
	else if (shape->use == FUTEX_USE_LOCK || shape->use == FUTEX_USE_OTHER ||
		 shape->use == FUTEX_USE_MUSL_MUTEX)
		stack->proof = PROOF_HANDOVERS;
}

/* SimpleQueue waits as a lock does, from C. */
static void classify_for_python(struct user_stack *stack)
{
	stack->purpose = PURPOSE_UNKNOWN;
	stack->on_python_semaphore = !(stack->shape.flags & SHAPE_SHARED);
	for (size_t at = stack->caller;
	     at < stack->caller + PYTHON_LOCK_FRAMES && at < stack->frames.count; at++) {
		const struct symbol *symbol = symbol_at(stack->frames.items[at].place);

		if (str_starts(file_at(stack, at), "_queue.") ||
		    (symbol && strstr(symbol->name, "SimpleQueue_get"))) {
			stack->purpose = PURPOSE_IDLE;
			stack->on_python_semaphore = false;
		}
	}
}

/* For a thread that its JVM could not be asked about, the symbols tell some idleness. */
static bool may_be_java_lock(const struct user_stack *stack)
{
	if (stack->shape.flags & SHAPE_UNCLAIMED)
		return false;
	for (size_t at = stack->caller; str_starts(file_at(stack, at), HOTSPOT_FILE); at++) {
		const struct symbol *symbol = symbol_at(stack->frames.items[at].place);

		if (!symbol || glob_matches("*ObjectMonitor*[eE]nter*", symbol->name) ||
		    strstr(symbol->name, "Parker"))
			return true;
	}
	return !file_at(stack, stack->caller + 1)[0];
}

/*
 * The locks of a Java or Python program are made of conditions and semaphores, so only the runtime
 * can say that such a wait is idle. The JVM's own mutexes are not the program's.
 */
static void mind_runtime(struct user_stack *stack, const struct lock_function *primitive)
{
	const char *file = file_at(stack, stack->caller);

	if (file_is_cpython(file) && stack->purpose == PURPOSE_IDLE && primitive &&
	    !strstr(primitive->pattern, "join")) {
		classify_for_python(stack);
	} else if (str_starts(file, HOTSPOT_FILE) &&
		   (stack->purpose != PURPOSE_IDLE || may_be_java_lock(stack))) {
		stack->purpose = PURPOSE_UNKNOWN;
		stack->proof = PROOF_NONE;
	}
}

void user_stack_classify(struct user_stack *stack)
{
	const struct lock_function *found = find_primitive(stack);
	bool low_level_lock = is_low_level_lock(stack);

	stack->purpose = PURPOSE_UNKNOWN;
	stack->type = WAIT_FUTEX;
	if (stack->shape.use == FUTEX_USE_NONE)
		return;
	if (does(found, LOCK_IDLE) || (does(found, LOCK_CONDITION) && !low_level_lock))
		stack->purpose = PURPOSE_IDLE;
	else if (low_level_lock || is_readable(found, stack))
		set_lock(stack, found);
	else
		classify_by_call(stack);
	if (stack->shape.use != FUTEX_USE_WAKE)
		mind_runtime(stack, found);
}

void user_stack_promote(struct user_stack *stack, const struct user_stack *peer)
{
	stack->purpose = PURPOSE_LOCK;
	stack->proof = PROOF_NONE;
	if (stack->shape.kind != STACK_NATIVE)
		return;
	if (peer && peer->type == WAIT_PTHREAD_MUTEX && peer->frames.count &&
	    peer->frames.items[0].address == stack->frames.items[0].address)
		set_nameless_mutex(stack, peer->caller, peer->futex_offset);
	else
		pass_own_wrappers(stack);
}
