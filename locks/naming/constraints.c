#include "locks/naming/constraints.h"

#include <string.h>

/* How many loads, sums and choices are followed back from a pointer, in one function. */
#define MAX_DEPTH 12
#define MAX_FACTS 256
#define MAX_OFFSET (1L << 30)

static const struct fact_list *facts_of_root(struct frame *frame, uint32_t root);

void frame_forget(struct frame *frame)
{
	map_free_arrays(&frame->known);
}

static const struct flow *flow_of(const struct frame *frame)
{
	return frame->model->flow;
}

static bool same_claim(const struct fact *a, const struct fact *b)
{
	return a->kind == b->kind && a->offset == b->offset && a->size == b->size &&
	       a->holder_offset == b->holder_offset && a->as_pointer == b->as_pointer &&
	       a->variable.name == b->variable.name &&
	       !memcmp(&a->strides, &b->strides, sizeof(a->strides)) &&
	       ((a->kind != FACT_TYPE && a->kind != FACT_CANDIDATE) ||
		types_are_alike(a->type, b->type));
}

static void add_fact(struct fact_list *facts, struct fact fact)
{
	if (fact.offset > -MAX_OFFSET && fact.offset < MAX_OFFSET &&
	    facts->count < (fact.kind == FACT_ACCESS || fact.kind == FACT_CANDIDATE ? MAX_FACTS / 2
										    : MAX_FACTS) &&
	    !array_any(known, facts, same_claim(known, &fact)))
		array_push(facts, fact);
}

static void add_type(struct frame *frame, struct fact_list *facts, int64_t offset, struct type type)
{
	enum type_kind shape = type_kind(type_strip(type));

	if (shape == TYPE_VOID)
		add_fact(facts, (struct fact){ FACT_OPAQUE, .offset = offset });
	type = catalog_complete(frame->catalog, flow_of(frame)->code.image, type);
	if (shape == TYPE_ARRAY || shape == TYPE_POINTER ||
	    (type_is_aggregate(type) && type_size(type)))
		add_fact(facts, (struct fact){ FACT_TYPE, offset, .type = type });
}

void facts_about(struct frame *frame, struct value pointer, struct fact_list *facts)
{
	if (!value_is_pointer(pointer) || pointer.offset <= -MAX_OFFSET ||
	    pointer.offset >= MAX_OFFSET)
		return;
	array_for_each(known, facts_of_root(frame, pointer.root)) {
		struct fact fact = *known;

		fact.offset -= pointer.offset;
		add_fact(facts, fact);
	}
}

static struct global variable_at(const struct fact_list *facts, int64_t offset)
{
	array_for_each(fact, facts)
		if (fact->kind == FACT_VARIABLE && fact->offset == offset)
			return fact->variable;
	return (struct global){};
}

/* Adds, at @offset, what the pointer that is kept at @address is declared to point to. */
static void add_pointees(struct frame *frame, struct value address, int64_t offset,
			 struct fact_list *facts)
{
	_array_ struct fact_list holders = {};
	struct type pointee;

	facts_about(frame, address, &holders);
	array_for_each(holder, &holders) {
		if (holder->kind != FACT_TYPE ||
		    !layout_find_pointee(holder->type, -holder->offset, holder->strides, &pointee))
			continue;
		add_type(frame, facts, offset, pointee);
		if (wait_mask_of_type(pointee) && !holder->strides.bytes[0])
			add_fact(facts,
				 (struct fact){ FACT_LOCK_POINTER, offset, .type = holder->type,
						.variable = variable_at(&holders, holder->offset),
						.size = type_size(pointee),
						.holder_offset = -holder->offset });
	}
}

static struct global own_function(const struct frame *frame)
{
	const struct code *code = &flow_of(frame)->code;

	return (struct global){ code->function->name, code->image, code->function };
}

static bool is_of_root(struct value value, uint32_t root)
{
	return value.root == root && value_is_pointer(value);
}

static bool is_dereferenced(const struct flow *flow, struct value value)
{
	return array_any(access, &flow->accesses,
			 value.root && is_of_root(access->address, value.root));
}

static void add_from_calls(struct frame *frame, uint32_t root, struct fact_list *facts)
{
	struct type function, pointee;

	array_for_each(call, &flow_of(frame)->calls)
		for (size_t i = 0; i < ARGUMENT_COUNT; i++)
			if (is_of_root(call->arguments[i], root) &&
			    catalog_function(frame->catalog, call->op->operand.global, &function) &&
			    function_argument_pointee(function, i, &pointee))
				add_type(frame, facts, call->arguments[i].offset, pointee);
	array_for_each(result, &flow_of(frame)->returned)
		if (is_of_root(*result, root) &&
		    catalog_function(frame->catalog, own_function(frame), &function) &&
		    function_result_pointee(function, 0, &pointee))
			add_type(frame, facts, result->offset, pointee);
}

static bool knows_object(const struct fact_list *facts)
{
	return array_any(fact, facts,
			 fact->kind == FACT_TYPE && !fact->offset &&
				 type_size(fact->type) >= OBJECT_MIN_SIZE &&
				 !wait_mask_of_type(fact->type));
}

static void add_from_accesses(struct frame *frame, uint32_t root, struct fact_list *facts)
{
	const struct flow *flow = flow_of(frame);

	array_for_each(access, &flow->accesses) {
		const struct op *op = access->op;

		if (is_of_root(access->address, root))
			add_fact(facts,
				 (struct fact){
					 FACT_ACCESS, access->address.offset, .size = op->size,
					 .as_pointer = op->kind == OP_LOAD &&
						       is_dereferenced(flow, access->moved) });
		/* A stack slot may serve several variables in turn. */
		if (op->kind == OP_STORE && is_of_root(access->moved, root) &&
		    !knows_object(facts) && access->address.root != root &&
		    access->address.root != ROOT_STACK)
			add_pointees(frame, access->address, access->moved.offset, facts);
	}
}

static void add_origin(struct frame *frame, struct fact_list *facts)
{
	add_fact(facts, (struct fact){ FACT_ORIGIN, .in_function = own_function(frame) });
	if (!knows_object(facts))
		array_for_each(type, &frame->model->unplaced)
			add_fact(facts, (struct fact){ FACT_CANDIDATE, .type = *type });
}

static void add_from_parameter(struct frame *frame, int word, struct fact_list *facts)
{
	struct frame *caller = NULL;

	if (!knows_object(facts) && frame->find_caller)
		caller = frame->find_caller(frame);
	if (caller)
		facts_about(caller, caller->call.arguments[word], facts);
	else
		add_origin(frame, facts);
}

static void add_from_global(struct frame *frame, struct global global, struct fact_list *facts)
{
	struct type type;

	global = catalog_resolve(frame->catalog, global);
	add_fact(facts, (struct fact){ FACT_VARIABLE, .variable = global });
	catalog_note_use(frame->catalog, global, own_function(frame));
	if (catalog_variable_at_hand(frame->catalog, global, &type))
		add_type(frame, facts, 0, type);
}

static void add_from_result(struct frame *frame, const struct root *root, struct fact_list *facts)
{
	const struct op *op = &flow_of(frame)->code.ops.items[root->at];
	struct type function, pointee;

	if (catalog_function(frame->catalog, op->operand.global, &function) &&
	    function_result_pointee(function, root->location, &pointee))
		add_type(frame, facts, 0, pointee);
}

static void add_current_task(struct frame *frame, struct fact_list *facts)
{
	struct type task;

	if (catalog_struct(frame->catalog, catalog_own_btf(flow_of(frame)->code.image),
			   "task_struct", &task))
		add_type(frame, facts, 0, task);
}

static void add_with_stride(const struct fact_list *from, uint64_t stride, struct fact_list *facts)
{
	array_for_each(known, from) {
		struct fact fact = *known;

		if ((fact.kind == FACT_TYPE || fact.kind == FACT_VARIABLE ||
		     fact.kind == FACT_LOCK_POINTER) &&
		    (!stride || strides_add(&fact.strides, stride)))
			add_fact(facts, fact);
	}
}

/* The scaled side of a sum is the index. If neither is scaled, the stride is unknown. */
static void add_from_sum(struct frame *frame, const struct root *root, struct fact_list *facts)
{
	struct value base = value_is_pointer(root->left) ? root->left : root->right;
	struct value index = value_is_pointer(root->left) ? root->right : root->left;
	_array_ struct fact_list of_base = {};

	if (index.scale <= 1)
		return;
	facts_about(frame, base, &of_base);
	add_with_stride(&of_base, index.scale, facts);
}

struct alternative {
	struct fact_list facts;
	bool typed;    /* a type starts where it points */
	bool interior; /* it points into a type */
	bool circular; /* it is reached from the choice itself, like the next entry of a list */
};

static bool depends_on(const struct flow *flow, uint32_t root, uint32_t source, int *budget)
{
	const struct root *own = &flow->roots.items[root];

	if (root == source || --*budget < 0)
		return root == source;
	if (own->kind == ROOT_LOAD)
		return depends_on(flow, own->left.root, source, budget);
	return array_any(choice, &own->choices,
			 choice->root != root && depends_on(flow, choice->root, source, budget));
}

static void analyse_alternative(struct frame *frame, uint32_t choice, struct value value,
				struct alternative *alternative)
{
	int budget = 2 * MAX_DEPTH;

	facts_about(frame, value, &alternative->facts);
	array_for_each(fact, &alternative->facts) {
		alternative->typed |= fact->kind == FACT_TYPE && !fact->offset;
		alternative->interior |= fact->kind == FACT_TYPE && fact->offset < 0 &&
					 (uint64_t)-fact->offset < type_size(fact->type);
	}
	alternative->circular =
		value.offset <= 0 && depends_on(flow_of(frame), value.root, choice, &budget);
}

/*
 * Paths join either because one variable got its value in several ways, or because the compiler
 * merged unrelated statements. So a fact of one path holds only if each of the others agrees,
 * offers a rival that the match will notice, or is the next round of a loop.
 */
static bool holds_for_all(const struct fact *fact, const struct alternative *alternatives,
			  size_t count)
{
	for (const struct alternative *other = alternatives; other < alternatives + count;
	     other++) {
		if (array_any(known, &other->facts, same_claim(known, fact)))
			continue;
		if (fact->kind != FACT_TYPE || fact->offset > 0 ||
		    (fact->offset ? !other->interior : other->typed || !other->circular))
			return false;
	}
	return true;
}

static void add_from_choice(struct frame *frame, uint32_t index, struct fact_list *facts)
{
	const struct root *root = &flow_of(frame)->roots.items[index];
	_free_ struct alternative *alternatives =
		xcalloc(root->choices.count, sizeof(*alternatives));
	_array_ struct fact_list agreed = {};
	uint64_t stride = 0;
	size_t count = 0;

	array_for_each(choice, &root->choices) {
		if (is_of_root(*choice, index) && choice->offset && choice->offset > -MAX_OFFSET)
			stride = labs(choice->offset); /* a loop steps through an array */
		if (choice->root != index && choice->root != ROOT_ZERO)
			analyse_alternative(frame, index, *choice, &alternatives[count++]);
	}
	for (size_t i = 0; i < count; i++)
		array_for_each(fact, &alternatives[i].facts)
			if (holds_for_all(fact, alternatives, count))
				add_fact(&agreed, *fact);
	for (size_t i = 0; i < count; i++)
		array_free(&alternatives[i].facts);
	add_with_stride(&agreed, stride, facts);
	if (!stride)
		add_origin(frame, facts);
}

static void add_from_source(struct frame *frame, uint32_t index, struct fact_list *facts)
{
	const struct root *root = &flow_of(frame)->roots.items[index];

	switch (root->kind) {
	case ROOT_PARAMETER:
		add_from_parameter(frame, root->location, facts);
		break;
	case ROOT_GLOBAL:
		add_from_global(frame, root->global, facts);
		break;
	case ROOT_LOAD:
		add_pointees(frame, root->left, 0, facts);
		add_origin(frame, facts);
		break;
	case ROOT_RESULT:
		add_from_result(frame, root, facts);
		add_origin(frame, facts);
		break;
	case ROOT_SUM:
		add_from_sum(frame, root, facts);
		break;
	case ROOT_CHOICE:
		add_from_choice(frame, index, facts);
		break;
	case ROOT_CURRENT:
		add_current_task(frame, facts);
		break;
	case ROOT_UNKNOWN:
		add_origin(frame, facts);
		break;
	case ROOT_ZERO:
	case ROOT_STACK:
		break;
	}
}

/* What the types of variables and prototypes say of @index. Every stack through here asks. */
static const struct fact_list *declared_facts(struct frame *frame, uint32_t index)
{
	const struct root *root = &flow_of(frame)->roots.items[index];
	struct fact_list *facts = map_get(&frame->model->declared, &index, sizeof(index));
	struct type function, pointee;

	if (facts)
		return facts;
	*map_slot(&frame->model->declared, &index, sizeof(index)) = facts =
		xcalloc(1, sizeof(*facts));
	array_for_each(binding, &frame->model->bindings)
		if (binding->value.root == index)
			add_type(frame, facts, binding->value.offset, binding->type);
	add_from_calls(frame, index, facts);
	if (root->kind == ROOT_PARAMETER &&
	    catalog_function(frame->catalog, own_function(frame), &function) &&
	    function_argument_pointee(function, root->location, &pointee))
		add_type(frame, facts, 0, pointee);
	return facts;
}

/* A root that depends on itself, as in a walk along a list, sees the facts found so far. */
static const struct fact_list *facts_of_root(struct frame *frame, uint32_t root)
{
	static const struct fact_list none;
	struct fact_list *facts = map_get(&frame->known, &root, sizeof(root));

	if (facts || frame->depth == MAX_DEPTH)
		return facts ?: &none;
	facts = xcalloc(1, sizeof(*facts));
	*map_slot(&frame->known, &root, sizeof(root)) = facts;

	frame->depth++;
	array_for_each(fact, declared_facts(frame, root))
		array_push(facts, *fact);
	add_from_source(frame, root, facts);
	add_from_accesses(frame, root, facts);
	frame->depth--;
	return facts;
}
