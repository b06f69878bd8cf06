#include "locks/naming/stack_dataflow.h"

#include <string.h>

#define MAX_FRAMES 12
#define MAX_TAIL_CALLS 3
/* The tracepoint's own frames come before the lock's. */
#define MAX_TRACING_FRAMES 8
#define MAX_MODELS 512

struct tracker {
	struct kernel *kernel;
	struct catalog *catalog;
	struct map readers; /* by image */
	struct map models;  /* by symbol; NULL for a function that cannot be read */
};

struct trail;

struct trail_frame {
	struct frame frame;
	struct trail *trail;
};

/* Frames are made when a parameter is asked about. A tail call leaves none on the stack. */
struct trail {
	struct tracker *tracker;
	const uint64_t *addresses; /* return addresses in the kernel, or else @returns */
	const struct lock_call *returns;
	size_t depth, used;
	enum lock_kind kinds;
	struct trail_frame frames[MAX_FRAMES];
	size_t count;
};

struct tracker *tracker_new(struct kernel *kernel, struct catalog *catalog)
{
	struct tracker *tracker = xcalloc(1, sizeof(*tracker));

	tracker->kernel = kernel;
	tracker->catalog = catalog;
	return tracker;
}

static void forget_models(struct tracker *tracker)
{
	map_for_each(entry, &tracker->models) {
		struct function_model *model = entry->value;

		if (model) {
			flow_free(model->flow);
			array_free(&model->bindings);
			array_free(&model->unplaced);
		}
	}
	map_free_values(&tracker->models);
	tracker->models = (struct map){};
}

void tracker_free(struct tracker *tracker)
{
	forget_models(tracker);
	map_for_each(entry, &tracker->readers)
		if (entry->value)
			code_reader_free(entry->value);
	map_free(&tracker->readers);
	free(tracker);
}

static struct code_reader *reader_of(struct tracker *tracker, struct image *image)
{
	void **reader = map_slot(&tracker->readers, &image, sizeof(image));

	if (!*reader)
		*reader = code_reader_new(image);
	return *reader;
}

static const struct function_model *model_at(struct tracker *tracker, struct image *image,
					     struct site site)
{
	struct code_reader *reader = reader_of(tracker, image);
	const struct symbol *function = reader ? code_function_at(reader, site) : NULL;
	const struct map_entry *known = map_find(&tracker->models, &function, sizeof(function));
	struct function_model *model = NULL;
	struct flow *flow;

	if (known || !function)
		return known ? known->value : NULL;
	flow = flow_new(reader, function);
	if (flow) {
		model = xcalloc(1, sizeof(*model));
		model->flow = flow;
		bindings_find(flow, &model->bindings, &model->unplaced);
	}
	*map_slot(&tracker->models, &function, sizeof(function)) = model;
	return model;
}

static struct frame *find_caller(struct frame *frame);

static bool push_frame(struct trail *trail, const struct function_model *model, struct call call)
{
	if (trail->count == MAX_FRAMES)
		return false;
	trail->frames[trail->count++] = (struct trail_frame){
		{ trail->tracker->catalog, model, call, .find_caller = find_caller }, trail
	};
	return true;
}

/* A program reaches its C library through stubs that have no symbol. */
static bool is_program_lock(struct global callee)
{
	return !callee.name || !symbol_is_code(callee.symbol) || strstr(callee.name, "pthread_") ||
	       strstr(callee.name, "_contended") || str_starts(callee.name, "mtx_");
}

/* Whether @callee is the function of the last frame, or for the first frame a locking function. */
static bool is_goal(struct trail *trail, struct image *image, struct global callee)
{
	enum lock_kind kind = lock_kind_of_function(callee.name);

	if (trail->count)
		return callee.symbol ==
		       trail->frames[trail->count - 1].frame.model->flow->code.function;
	if (image_kind(image) == IMAGE_PROGRAM)
		return !callee.symbol || is_program_lock(callee);
	return kind & trail->kinds;
}

static struct global callee_of(struct trail *trail, const struct call *call)
{
	return catalog_resolve(trail->tracker->catalog, call->op->operand.global);
}

static const struct function_model *model_of_callee(struct trail *trail, struct global callee)
{
	return callee.symbol ? model_at(trail->tracker, callee.image, callee.symbol->site) : NULL;
}

static bool leads_to_goal(struct trail *trail, struct image *image, struct global callee, int hops)
{
	const struct function_model *model;

	if (is_goal(trail, image, callee))
		return true;
	model = hops ? model_of_callee(trail, callee) : NULL;
	if (!model)
		return false;
	array_for_each(call, &model->flow->calls)
		if (call->op->kind == OP_TAIL_CALL &&
		    leads_to_goal(trail, callee.image, callee_of(trail, call), hops - 1))
			return true;
	return false;
}

/* Of several tail calls that may have been the one, only the arguments that they share are known.
 */
static bool merge_tail_calls(struct trail *trail, const struct function_model *model, int hops,
			     struct call *merged)
{
	merged->op = NULL;
	array_for_each(call, &model->flow->calls) {
		if (call->op->kind != OP_TAIL_CALL ||
		    !leads_to_goal(trail, model->flow->code.image, callee_of(trail, call), hops))
			continue;
		if (!merged->op)
			*merged = *call;
		if (!str_equal(merged->op->operand.global.name, call->op->operand.global.name) &&
		    hops && !is_goal(trail, model->flow->code.image, callee_of(trail, call)))
			return false;
		for (size_t i = 0; i < ARGUMENT_COUNT; i++)
			if (memcmp(&merged->arguments[i], &call->arguments[i],
				   sizeof(struct value)) != 0)
				merged->arguments[i] = (struct value){};
	}
	return merged->op;
}

/* Pushes the frames of the tail calls between @call and the goal, and then its own. */
static bool push_call(struct trail *trail, const struct function_model *model, struct call call,
		      int hops)
{
	struct global callee = callee_of(trail, &call);
	const struct function_model *between;
	struct call tail;

	if (is_goal(trail, model->flow->code.image, callee))
		return push_frame(trail, model, call);
	between = hops ? model_of_callee(trail, callee) : NULL;
	return between && merge_tail_calls(trail, between, hops - 1, &tail) &&
	       push_call(trail, between, tail, hops - 1) && push_frame(trail, model, call);
}

static bool next_return(struct trail *trail, struct lock_call *place)
{
	struct module *module;

	if (trail->used == trail->depth)
		return false;
	if (trail->returns) {
		*place = trail->returns[trail->used++];
		return place->image && place->site.section && place->site.offset--;
	}
	if (!kernel_site_of(trail->tracker->kernel,
			    (struct address){ trail->addresses[trail->used++] - 1 }, &module,
			    &place->site))
		return false;
	place->image = module_image(module);
	return true;
}

/* An interrupted frame's address follows no call, and ends the trail. */
static bool extend(struct trail *trail)
{
	const struct function_model *model = NULL;
	const struct call *call = NULL;
	struct lock_call last_byte;

	if (next_return(trail, &last_byte))
		model = model_at(trail->tracker, last_byte.image, last_byte.site);
	if (model)
		call = flow_call_at(model->flow, last_byte.site);
	if (call && call->op->kind == OP_CALL &&
	    call->op->site.offset + call->op->length == last_byte.site.offset + 1 &&
	    push_call(trail, model, *call, MAX_TAIL_CALLS))
		return true;
	trail->used = trail->depth;
	return false;
}

static struct frame *find_caller(struct frame *frame)
{
	struct trail_frame *own = (struct trail_frame *)frame;
	struct trail *trail = own->trail;

	if (own + 1 == trail->frames + trail->count)
		extend(trail);
	return own + 1 < trail->frames + trail->count ? &own[1].frame : NULL;
}

static void collect(struct trail *trail, struct clues *clues)
{
	struct frame *first = &trail->frames[0].frame;

	clues->kinds = trail->kinds;
	if (trail->count) {
		if (image_kind(first->model->flow->code.image) != IMAGE_PROGRAM)
			clues->kinds = lock_kind_of_function(first->call.op->operand.global.name)
					       ?: LOCK_ANY;
		facts_about(first, first->call.arguments[0], &clues->facts);
	}
	for (size_t i = 0; i < trail->count; i++)
		frame_forget(&trail->frames[i].frame);
	if (trail->tracker->models.count > MAX_MODELS)
		forget_models(trail->tracker);
}

static const char *function_at(struct tracker *tracker, uint64_t return_address)
{
	const struct ksym *ksym = kallsyms_at(kernel_kallsyms(tracker->kernel),
					      (struct address){ return_address - 1 }, NULL);

	return ksym ? ksym->name : "";
}

/*
 * Steps over the frames that only pass the lock on. A spinlock beneath a mutex's frames is another
 * lock, its wait_lock. On PREEMPT_RT, every kind of lock ends in an rt_mutex's frames.
 */
static bool skip_locking_frames(struct trail *trail)
{
	enum lock_kind kind = LOCK_NONE;

	for (; trail->used < trail->depth; trail->used++) {
		const char *name = function_at(trail->tracker, trail->addresses[trail->used]);
		enum lock_kind own = lock_kind_of_function(name);

		if (kind && own != kind && !(own && kind == LOCK_RTMUTEX))
			break;
		if (!kind && !own &&
		    (trail->used == MAX_TRACING_FRAMES || str_starts(name, "asm_")))
			return false;
		if (!kind && own && own != LOCK_RTMUTEX && !(trail->kinds & (own | LOCK_RTMUTEX)))
			return false;
		kind = own ?: kind;
	}
	/* A locking function that ends in a jump is not on the stack. */
	if (kind)
		trail->kinds = kind == LOCK_RTMUTEX ? LOCK_ANY : kind;
	return kind;
}

void tracker_follow_stack(struct tracker *tracker, const uint64_t *stack, size_t depth,
			  enum lock_kind kinds, struct clues *clues)
{
	struct trail trail = { tracker, .addresses = stack, .depth = depth, .kinds = kinds };

	if (skip_locking_frames(&trail))
		extend(&trail);
	collect(&trail, clues);
}

void tracker_follow_returns(struct tracker *tracker, const struct lock_call *returns, size_t count,
			    struct clues *clues)
{
	struct trail trail = { tracker, .returns = returns, .depth = count, .kinds = LOCK_ANY };

	extend(&trail);
	collect(&trail, clues);
}

void tracker_follow_call(struct tracker *tracker, struct lock_call place, struct clues *clues)
{
	const struct function_model *model = model_at(tracker, place.image, place.site);
	const struct call *call = model ? flow_call_at(model->flow, place.site) : NULL;
	struct trail trail = { tracker, .kinds = LOCK_ANY };

	if (call)
		push_frame(&trail, model, *call);
	collect(&trail, clues);
}
