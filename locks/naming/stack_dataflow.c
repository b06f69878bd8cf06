#include "locks/naming/stack_dataflow.h"

#include <string.h>

#define MAX_FRAMES 12
#define MAX_TAIL_CALLS 3
/* The tracepoint's own frames come before the lock's. */
#define MAX_TRACING_FRAMES 8
#define MAX_MODELS 512

struct stack_dataflow {
	struct kernel *kernel;
	struct catalog *catalog;
	struct map models; /* by symbol; NULL for a function that cannot be read */
};

struct stack_walk;

struct walk_frame {
	struct frame frame;
	struct stack_walk *walk;
};

/* Frames are made when a parameter is asked about. A tail call leaves none on the stack. */
struct stack_walk {
	struct stack_dataflow *dataflow;
	const uint64_t *addresses; /* return addresses in the kernel, or else @returns */
	const struct lock_call *returns;
	size_t depth, used;
	wait_mask kinds;
	struct walk_frame frames[MAX_FRAMES];
	size_t count;
};

struct stack_dataflow *stack_dataflow_new(struct kernel *kernel, struct catalog *catalog)
{
	struct stack_dataflow *dataflow = xcalloc(1, sizeof(*dataflow));

	dataflow->kernel = kernel;
	dataflow->catalog = catalog;
	return dataflow;
}

static void forget_models(struct stack_dataflow *dataflow)
{
	map_for_each(entry, &dataflow->models) {
		struct function_model *model = entry->value;

		if (model) {
			flow_free(model->flow);
			array_free(&model->bindings);
			array_free(&model->unplaced);
			map_free_arrays(&model->declared);
		}
	}
	map_free_values(&dataflow->models);
}

void stack_dataflow_free(struct stack_dataflow *dataflow)
{
	forget_models(dataflow);
	free(dataflow);
}

static struct function_model *model_at(struct stack_dataflow *dataflow, struct image *image,
				       struct site site)
{
	const struct symbol *function = code_function_at(image, site);
	const struct map_entry *known = map_find(&dataflow->models, &function, sizeof(function));
	struct function_model *model = NULL;
	struct flow *flow;

	if (known || !function)
		return known ? known->value : NULL;
	flow = flow_new(image, function);
	if (flow) {
		model = xcalloc(1, sizeof(*model));
		model->flow = flow;
		bindings_find(flow, &model->bindings, &model->unplaced);
	}
	*map_slot(&dataflow->models, &function, sizeof(function)) = model;
	return model;
}

static struct frame *find_caller(struct frame *frame);

static bool push_frame(struct stack_walk *walk, struct function_model *model, struct call call)
{
	if (walk->count == MAX_FRAMES)
		return false;
	walk->frames[walk->count++] = (struct walk_frame){
		{ walk->dataflow->catalog, model, call, .find_caller = find_caller }, walk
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
static bool is_goal(struct stack_walk *walk, struct image *image, struct global callee)
{
	wait_mask kind = wait_mask_of_function(callee.name);

	if (walk->count)
		return callee.symbol ==
		       walk->frames[walk->count - 1].frame.model->flow->code.function;
	if (image_kind(image) == IMAGE_PROGRAM)
		return !callee.symbol || is_program_lock(callee);
	return kind & walk->kinds;
}

static struct global callee_of(struct stack_walk *walk, const struct call *call)
{
	return catalog_resolve(walk->dataflow->catalog, call->op->operand.global);
}

static struct function_model *model_of_callee(struct stack_walk *walk, struct global callee)
{
	return callee.symbol ? model_at(walk->dataflow, callee.image, callee.symbol->site) : NULL;
}

static bool leads_to_goal(struct stack_walk *walk, struct image *image, struct global callee,
			  int hops)
{
	struct function_model *model;

	if (is_goal(walk, image, callee))
		return true;
	model = hops ? model_of_callee(walk, callee) : NULL;
	if (!model)
		return false;
	return array_any(
		call, &model->flow->calls,
		call->op->kind == OP_TAIL_CALL &&
			leads_to_goal(walk, callee.image, callee_of(walk, call), hops - 1));
}

/* Of several tail calls that may have been the one, only the arguments that they share are known.
 */
static bool merge_tail_calls(struct stack_walk *walk, struct function_model *model, int hops,
			     struct call *merged)
{
	merged->op = NULL;
	array_for_each(call, &model->flow->calls) {
		if (call->op->kind != OP_TAIL_CALL ||
		    !leads_to_goal(walk, model->flow->code.image, callee_of(walk, call), hops))
			continue;
		if (!merged->op)
			*merged = *call;
		if (!str_equal(merged->op->operand.global.name, call->op->operand.global.name) &&
		    hops && !is_goal(walk, model->flow->code.image, callee_of(walk, call)))
			return false;
		for (size_t i = 0; i < ARGUMENT_COUNT; i++)
			if (memcmp(&merged->arguments[i], &call->arguments[i],
				   sizeof(struct value)) != 0)
				merged->arguments[i] = (struct value){};
	}
	return merged->op;
}

/* Pushes the frames of the tail calls between @call and the goal, and then its own. */
static bool push_call(struct stack_walk *walk, struct function_model *model, struct call call,
		      int hops)
{
	struct global callee = callee_of(walk, &call);
	struct function_model *between;
	struct call tail;

	if (is_goal(walk, model->flow->code.image, callee))
		return push_frame(walk, model, call);
	between = hops ? model_of_callee(walk, callee) : NULL;
	return between && merge_tail_calls(walk, between, hops - 1, &tail) &&
	       push_call(walk, between, tail, hops - 1) && push_frame(walk, model, call);
}

static bool next_return(struct stack_walk *walk, struct lock_call *place)
{
	struct module *module;

	if (walk->used == walk->depth)
		return false;
	if (walk->returns) {
		*place = walk->returns[walk->used++];
		return place->image && place->site.section && place->site.offset--;
	}
	if (!kernel_site_of(walk->dataflow->kernel,
			    (struct address){ walk->addresses[walk->used++] - 1 }, &module,
			    &place->site))
		return false;
	place->image = module_image(module);
	return true;
}

/* An interrupted frame's address follows no call, and ends the walk. */
static bool extend(struct stack_walk *walk)
{
	struct function_model *model = NULL;
	const struct call *call = NULL;
	struct lock_call last_byte;

	if (next_return(walk, &last_byte))
		model = model_at(walk->dataflow, last_byte.image, last_byte.site);
	if (model)
		call = flow_call_at(model->flow, last_byte.site);
	if (call && call->op->kind == OP_CALL &&
	    call->op->site.offset + call->op->length == last_byte.site.offset + 1 &&
	    push_call(walk, model, *call, MAX_TAIL_CALLS))
		return true;
	walk->used = walk->depth;
	return false;
}

static struct frame *find_caller(struct frame *frame)
{
	struct walk_frame *own = (struct walk_frame *)frame;
	struct stack_walk *walk = own->walk;

	if (own + 1 == walk->frames + walk->count)
		extend(walk);
	return own + 1 < walk->frames + walk->count ? &own[1].frame : NULL;
}

static void collect(struct stack_walk *walk, struct constraints *constraints)
{
	struct frame *first = &walk->frames[0].frame;

	constraints->kinds = walk->kinds;
	if (walk->count) {
		if (image_kind(first->model->flow->code.image) != IMAGE_PROGRAM)
			constraints->kinds =
				wait_mask_of_function(first->call.op->operand.global.name)
					?: WAIT_ALL_TYPES;
		facts_about(first, first->call.arguments[0], &constraints->facts);
	}
	for (size_t i = 0; i < walk->count; i++)
		frame_forget(&walk->frames[i].frame);
	if (walk->dataflow->models.count > MAX_MODELS)
		forget_models(walk->dataflow);
}

static const char *function_at(struct stack_dataflow *dataflow, uint64_t return_address)
{
	const struct ksym *ksym = kallsyms_at(kernel_kallsyms(dataflow->kernel),
					      (struct address){ return_address - 1 }, NULL);

	return ksym ? ksym->name : "";
}

/*
 * Steps over the frames that only pass the lock on. A spinlock beneath a mutex's frames is another
 * lock, its wait_lock. On PREEMPT_RT, every kind of lock ends in an rt_mutex's frames.
 */
static bool skip_locking_frames(struct stack_walk *walk)
{
	wait_mask kind = 0;

	for (; walk->used < walk->depth; walk->used++) {
		const char *name = function_at(walk->dataflow, walk->addresses[walk->used]);
		wait_mask own = wait_mask_of_function(name);

		if (kind && own != kind && !(own && kind == WAIT_BIT(WAIT_RTMUTEX)))
			break;
		if (!kind && !own && (walk->used == MAX_TRACING_FRAMES || str_starts(name, "asm_")))
			return false;
		if (!kind && own && own != WAIT_BIT(WAIT_RTMUTEX) &&
		    !(walk->kinds & (own | WAIT_BIT(WAIT_RTMUTEX))))
			return false;
		kind = own ?: kind;
	}
	/* A locking function that ends in a jump is not on the stack. */
	if (kind)
		walk->kinds = kind == WAIT_BIT(WAIT_RTMUTEX) ? WAIT_ALL_TYPES : kind;
	return kind;
}

void stack_dataflow_follow_stack(struct stack_dataflow *dataflow, const uint64_t *stack,
				 size_t depth, wait_mask kinds, struct constraints *constraints)
{
	struct stack_walk walk = { dataflow, .addresses = stack, .depth = depth, .kinds = kinds };

	if (skip_locking_frames(&walk))
		extend(&walk);
	collect(&walk, constraints);
}

void stack_dataflow_follow_returns(struct stack_dataflow *dataflow, const struct lock_call *returns,
				   size_t count, struct constraints *constraints)
{
	struct stack_walk walk = { dataflow, .returns = returns, .depth = count,
				   .kinds = WAIT_ALL_TYPES };

	extend(&walk);
	collect(&walk, constraints);
}

void stack_dataflow_follow_call(struct stack_dataflow *dataflow, struct lock_call place,
				struct constraints *constraints)
{
	struct function_model *model = model_at(dataflow, place.image, place.site);
	const struct call *call = model ? flow_call_at(model->flow, place.site) : NULL;
	struct stack_walk walk = { dataflow, .kinds = WAIT_ALL_TYPES };

	if (call)
		push_frame(&walk, model, *call);
	collect(&walk, constraints);
}
