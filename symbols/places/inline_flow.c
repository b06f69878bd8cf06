/*
 * Without marks, as from clang, the entries are read off the control flow. An optimiser moves plain
 * computations about, but runs a call, a store or a branch only when the source would. So a call of
 * the copy starts at the first of its own such instructions after one of the caller's.
 */
#include <dwarf.h>

#include "symbols/dwarf/inlined.h"
#include "symbols/places/inline_private.h"

enum role {
	ROLE_NONE,
	ROLE_OWN,    /* a computation of the copy's */
	ROLE_INSIDE, /* it shows that a call of the copy is under way */
	ROLE_OUTSIDE /* it shows that none is */
};

/* A set of them says how control can arrive somewhere. */
enum arrival {
	ARRIVES_FIRST = 1, /* none of the copy has run yet */
	ARRIVES_INSIDE = 2,
	ARRIVES_AGAIN = 4, /* after it has left the copy */
};

struct head {
	const struct insn *insn;
	uint8_t arrivals;
};

struct copy_flow {
	const struct inline_host *host;
	const struct function *function;
	struct inline_copy *copy;
	bool only_computes;
	uint8_t *roles;	   /* of each instruction */
	uint8_t *arrivals; /* at each block */
	ARRAY(struct head) heads;
};

static void copy_flow_free(struct copy_flow *flow)
{
	free(flow->roles);
	free(flow->arrivals);
	array_free(&flow->heads);
}

static enum role role_of(const struct copy_flow *flow, const struct insn *insn)
{
	return flow->roles[insn - flow->function->insns.items];
}

static bool is_own(const struct copy_flow *flow, const struct insn *insn)
{
	return role_of(flow, insn) == ROLE_OWN || role_of(flow, insn) == ROLE_INSIDE;
}

static bool chooses(const struct insn *insn)
{
	return insn->flow == FLOW_BRANCH || insn->jump_label ||
	       (insn->flow == FLOW_JUMP && insn->indirect);
}

/* A call or store that was merged with another's has no line. What prepares it stands for it. */
static bool prepares_merged_effect(const struct inline_host *host, const struct insn *insn)
{
	for (int i = 0; insn && i < INSN_REACH; i++, insn = host_next(host, insn))
		if (host_has_effect(host, insn))
			return !host_row_of(host, insn)->line;
	return false;
}

static void assign_roles(struct copy_flow *flow)
{
	const struct inline_host *host = flow->host;
	size_t count = flow->function->insns.count;

	flow->only_computes = true;
	for (size_t i = 0; i < count; i++) {
		const struct insn *insn = &flow->function->insns.items[i];
		bool own = copy_covers(flow->copy, insn);

		if ((!own && insn->flow != FLOW_CALL && !chooses(insn)) ||
		    !host_row_of(host, insn)->line)
			continue;
		if (!own)
			flow->roles[i] = ROLE_OUTSIDE;
		else if (host_has_effect(host, insn) || chooses(insn) || insn->flow == FLOW_TRAP)
			flow->roles[i] = ROLE_INSIDE;
		else if (insn->flow == FLOW_NEXT && insn->effect != EFFECT_NONE)
			flow->roles[i] =
				prepares_merged_effect(host, insn) ? ROLE_INSIDE : ROLE_OWN;
		flow->only_computes &= flow->roles[i] != ROLE_INSIDE;
	}
	for (size_t i = 0; flow->only_computes && i < count; i++)
		if (flow->roles[i] == ROLE_OWN)
			flow->roles[i] = ROLE_INSIDE;
}

static uint8_t after_insn(const struct copy_flow *flow, const struct insn *insn, uint8_t arrivals)
{
	if (role_of(flow, insn) == ROLE_INSIDE)
		return ARRIVES_INSIDE;
	if (role_of(flow, insn) == ROLE_OUTSIDE && arrivals & ARRIVES_INSIDE)
		return (arrivals & ~ARRIVES_INSIDE) | ARRIVES_AGAIN;
	return arrivals;
}

static uint8_t after_block(const struct copy_flow *flow, uint32_t index)
{
	const struct basic_block *block = &flow->function->blocks.items[index];
	uint8_t arrivals = flow->arrivals[index];

	for (uint32_t at = block->first; arrivals && at < block->end; at++)
		arrivals = after_insn(flow, &flow->function->insns.items[at], arrivals);
	return arrivals;
}

static void spread_from(struct copy_flow *flow, uint32_t root, uint8_t arrivals)
{
	_array_ struct block_indexes pending = {};

	flow->arrivals[root] |= arrivals;
	array_push(&pending, root);
	while (pending.count) {
		uint32_t index = pending.items[--pending.count];

		arrivals = after_block(flow, index);
		array_for_each(next, &flow->function->blocks.items[index].successors) {
			if (arrivals & ~flow->arrivals[*next])
				array_push(&pending, *next);
			flow->arrivals[*next] |= arrivals;
		}
	}
}

static void find_heads(struct copy_flow *flow)
{
	const struct function *function = flow->function;
	bool reached = false;

	spread_from(flow, function->entry, ARRIVES_FIRST);
	array_for_each(insn, &function->insns)
		reached |= role_of(flow, insn) == ROLE_INSIDE &&
			   !function_block_of(function, insn)->detached;
	/* A landing pad continues a call of the copy, unless the copy is all in one. */
	for (uint32_t i = 0; i < function->blocks.count; i++)
		if (!function->blocks.items[i].predecessors.count && i != function->entry &&
		    !function->blocks.items[i].padding && !reached)
			spread_from(flow, i, ARRIVES_FIRST);
	array_for_each(block, &function->blocks) {
		uint8_t arrivals = flow->arrivals[block - function->blocks.items];

		for (const struct insn *insn = block_first(function, block);
		     arrivals && insn <= block_last(function, block); insn++) {
			if (role_of(flow, insn) == ROLE_INSIDE && arrivals & ~ARRIVES_INSIDE)
				array_push(&flow->heads, (struct head){ insn, arrivals });
			arrivals = after_insn(flow, insn, arrivals);
		}
	}
}

/* The earliest of the copy's computations that lead up to @head in its block. */
static const struct insn *start_of(const struct copy_flow *flow, const struct insn *head)
{
	const struct insn *first =
		block_first(flow->function, function_block_of(flow->function, head));
	const struct insn *start = head;

	for (const struct insn *insn = head; insn-- > first && role_of(flow, insn) <= ROLE_OWN &&
					     !host_has_effect(flow->host, insn);)
		if (role_of(flow, insn) == ROLE_OWN)
			start = insn;
	return start;
}

static void accept(struct copy_flow *flow, const struct insn *head)
{
	copy_add_entry(flow->host, flow->copy, start_of(flow, head));
}

static void doubt(struct copy_flow *flow, const struct insn *insn, const char *reason)
{
	copy_add_entry(flow->host, flow->copy, insn)->unwanted = reason;
}

static bool same_position(const struct copy_flow *flow, const struct insn *a, const struct insn *b)
{
	return rows_agree(host_row_of(flow->host, a), host_row_of(flow->host, b));
}

/* Whether the DWARF computes a variable in one way at @a and in another at @b. */
static bool changes_between(Dwarf_Die *variable, const struct insn *a, const struct insn *b)
{
	Dwarf_Op *before, *after;
	size_t before_size, after_size;
	Dwarf_Attribute location;

	if (!dwarf_attr(variable, DW_AT_location, &location) ||
	    dwarf_getlocation_addr(&location, site_link(a->site).value, &before, &before_size, 1) !=
		    1 ||
	    dwarf_getlocation_addr(&location, site_link(b->site).value, &after, &after_size, 1) !=
		    1 ||
	    !before_size || !after_size || after[after_size - 1].atom != DW_OP_stack_value ||
	    after->atom == DW_OP_entry_value || after->atom == DW_OP_GNU_entry_value)
		return false;
	for (size_t i = 0; i < before_size && i < after_size; i++)
		if (before[i].atom != after[i].atom || before[i].number != after[i].number)
			return true;
	return before_size != after_size;
}

static bool any_changes_between(Dwarf_Die *scope, const struct insn *a, const struct insn *b)
{
	die_for_each_child(child, scope)
		if ((dwarf_tag(&child) == DW_TAG_variable ||
		     dwarf_tag(&child) == DW_TAG_formal_parameter) &&
		    changes_between(&child, a, b))
			return true;
	return false;
}

/* A variable of the caller's, such as the index of an unrolled loop, changes only between calls. */
static bool caller_moves_on(const struct copy_flow *flow, const struct insn *a,
			    const struct insn *b)
{
	_array_ struct die_list scopes = {};

	debuginfo_scopes_at(image_debuginfo(flow->function->image), a->site, &scopes);
	array_for_each(scope, &scopes) {
		if (scope->addr == flow->copy->place.scope.addr)
			break;
		if (any_changes_between(scope, a, b))
			return true;
	}
	return false;
}

static bool repeats(const struct copy_flow *flow, const struct insn *head, const struct insn *insn)
{
	if (role_of(flow, insn) != ROLE_INSIDE || !same_position(flow, head, insn))
		return false;
	/* One position also has many instructions: a macro's, or those that copy a struct. */
	if (!host_has_effect(flow->host, head) || !host_has_effect(flow->host, insn))
		return insn->flow == head->flow && insn->effect == head->effect &&
		       caller_moves_on(flow, head, insn);
	if (insn->memory.written != head->memory.written || insn->memory.size != head->memory.size)
		return false;
	if (head->target.section || head->target_name)
		return site_equal(insn->target, head->target) &&
				       str_equal(insn->target_name ?: "", head->target_name ?: "")
			       ? true
			       : caller_moves_on(flow, head, insn);
	return (!insn->target.section && insn->memory.displacement == head->memory.displacement) ||
	       caller_moves_on(flow, head, insn);
}

struct repeat_step {
	const struct insn *insn, *head;
	bool caller_stored, went_on; /* since the head */
};

static bool goes_on_from(const struct copy_flow *flow, const struct insn *head,
			 const struct insn *insn)
{
	return role_of(flow, insn) == ROLE_INSIDE && !same_position(flow, head, insn);
}

/* A scheduler may mix a first statement with the caller's, whose variables then change in it. */
static bool is_another_call(const struct copy_flow *flow, const struct repeat_step *step)
{
	return step->caller_stored ||
	       (caller_moves_on(flow, step->head, step->insn) &&
		(step->went_on ||
		 !array_any(insn, &flow->function->insns, goes_on_from(flow, step->head, insn))));
}

/* Follows the calls that start at @head, for bodies that follow one another with nothing between.
 */
static void find_repeats(struct copy_flow *flow, const struct insn *head, bool *seen)
{
	const struct function *function = flow->function;
	_array_ ARRAY(struct repeat_step) pending = {};

	array_push(&pending, (struct repeat_step){ .insn = head, .head = head });
	while (pending.count) {
		struct repeat_step step = pending.items[--pending.count];
		const struct basic_block *block = function_block_of(function, step.insn);
		const struct insn *insn = step.insn;

		if (seen[insn - function->insns.items] || role_of(flow, insn) == ROLE_OUTSIDE)
			continue;
		seen[insn - function->insns.items] = true;
		if (insn != step.head && repeats(flow, step.head, insn)) {
			if (is_another_call(flow, &step))
				accept(flow, insn);
			else
				doubt(flow, insn,
				      "the start of that inlined copy is repeated here, by another call or by a loop of its own");
			step = (struct repeat_step){ .insn = insn, .head = insn };
		}
		step.caller_stored |= !is_own(flow, insn) && host_has_effect(flow->host, insn) &&
				      host_row_of(flow->host, insn)->line;
		step.went_on |= goes_on_from(flow, step.head, insn);
		step.insn++;
		if (insn < block_last(function, block)) {
			array_push(&pending, step);
			continue;
		}
		array_for_each(next, &block->successors) {
			step.insn = block_first(function, &function->blocks.items[*next]);
			array_push(&pending, step);
		}
	}
}

/* Whether it is the copy's loop, and not one around it. A for loop has a scope that shows it. */
static bool has_own_loop_at(const struct copy_flow *flow, const struct insn *head)
{
	_array_ struct die_list scopes = {};

	array_for_each(before, &function_block_of(flow->function, head)->predecessors) {
		const struct insn *last =
			block_last(flow->function, &flow->function->blocks.items[*before]);

		if (last->flow == FLOW_BRANCH && is_own(flow, last) && copy_is_void(flow->copy))
			return true;
	}
	die_scopes_at(&flow->copy->place.scope, head->site, &scopes);
	return scopes.count > 1 && dwarf_tag(&scopes.items[1]) == DW_TAG_lexical_block;
}

/* Calls that are under way pass @head too, so new ones must be met on their way there. */
static void accept_on_edges(struct copy_flow *flow, const struct insn *head)
{
	const struct function *function = flow->function;
	const struct basic_block *block = function_block_of(function, head);
	bool loops = host_reaches_within(flow->host, flow->copy, head, head);
	bool missed = block == &function->blocks.items[function->entry];

	array_for_each(index, &block->predecessors) {
		const struct basic_block *before = &function->blocks.items[*index];
		const struct insn *last = block_last(function, before),
				  *start = start_of(flow, last);
		uint8_t arrivals = after_block(flow, *index);

		if (!(arrivals & ~ARRIVES_INSIDE))
			continue;
		if (arrivals & ARRIVES_INSIDE || before->successors.count != 1 ||
		    (loops && !is_own(flow, start) && !has_own_loop_at(flow, head)) ||
		    (!loops && arrivals == ARRIVES_AGAIN))
			missed = true;
		else
			copy_add_entry(flow->host, flow->copy, start)->unreadable =
				is_own(flow, start) ? NULL : NOT_AT_ENTRY;
	}
	if (missed)
		doubt(flow, head,
		      loops ? AT_LOOP_HEAD
			    : "some calls join that inlined copy here, where others pass too");
}

static bool starts_like_a_first_call(const struct copy_flow *flow, const struct head *head)
{
	return array_any(other, &flow->heads,
			 other->arrivals & ARRIVES_FIRST &&
				 same_position(flow, other->insn, head->insn));
}

static void resolve_copy(const struct inline_host *host, struct inline_copy *copy)
{
	const struct function *function = host->function;
	_cleanup_(copy_flow_free) struct copy_flow flow = {
		.host = host,
		.function = function,
		.copy = copy,
		.roles = xcalloc(function->insns.count, sizeof(*flow.roles)),
		.arrivals = xcalloc(function->blocks.count, sizeof(*flow.arrivals)),
	};
	_free_ bool *seen = xcalloc(function->insns.count, sizeof(*seen));

	assign_roles(&flow);
	find_heads(&flow);
	array_for_each(head, &flow.heads)
		seen[head->insn - function->insns.items] = true;
	array_for_each(head, &flow.heads) {
		if (!starts_like_a_first_call(&flow, head)) {
			if (!flow.only_computes)
				doubt(&flow, head->insn,
				      "that inlined copy goes on here after code of its caller's, in the same call or another");
			continue;
		}
		if (head->arrivals & ARRIVES_INSIDE)
			accept_on_edges(&flow, head->insn);
		else
			accept(&flow, head->insn);
		seen[head->insn - function->insns.items] = false;
		find_repeats(&flow, head->insn, seen);
	}
	if (!copy->entries.count)
		array_push(&copy->entries, copy->place)->unwanted =
			"the compiler left no instruction that is surely that inlined copy's";
}

/*
 * gcc may split a function in the middle of a body that was inlined into it. The rest of that body
 * then starts the .part, or its inlined copy, and has no mark.
 */
static bool continues_in_part(const struct inline_host *host, struct inline_copy *copy)
{
	const struct symbol *symbol = host->function->parts.items[0];
	_array_ struct die_list scopes = {};
	bool in_part = symbol_role(symbol->name) == ROLE_PART;

	debuginfo_scopes_at(image_debuginfo(host->function->image), copy->place.site, &scopes);
	for (size_t i = 1; i < scopes.count && scopes.items[i].addr != copy->place.scope.addr; i++)
		in_part |= die_is_inlined_part(&scopes.items[i], scopes.items);
	return in_part;
}

static bool is_by_optimising_gcc(const struct inline_host *host, struct inline_copy *copy)
{
	Dwarf_Attribute producer;
	bool has_views = false;
	Dwarf_Die unit;

	array_for_each(row, &host->rows)
		has_views |= row->view && row->is_stmt;
	return has_views && dwarf_diecu(&copy->place.scope, &unit, NULL, NULL) &&
	       str_starts(dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &producer)) ?: "",
			  "GNU ");
}

/* gcc keeps the position of a computation or a test that it hoists. */
static bool may_have_moved(const struct inline_host *host, struct inline_copy *copy)
{
	bool has_effect = false;

	array_for_each(insn, &host->function->insns)
		has_effect |= host_has_effect(host, insn) && copy_covers(copy, insn);
	return !has_effect && is_by_optimising_gcc(host, copy);
}

void inline_entries_by_flow(const struct inline_host *host)
{
	struct inline_copy *end = host->copies + host->count;

	for (struct inline_copy *copy = host->copies; copy < end; copy++) {
		if (copy_is_marked(copy))
			continue;
		if (continues_in_part(host, copy))
			array_push(&copy->entries, copy->place)->unwanted =
				"it may continue a call that is counted where it starts";
		else if (may_have_moved(host, copy))
			array_push(&copy->entries, copy->place)->unwanted =
				"the compiler may have moved that inlined copy, and left no mark of where it is called";
		else
			resolve_copy(host, copy);
	}
}
