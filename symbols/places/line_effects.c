/*
 * Most compilers only say which line each instruction came from, and their schedulers mix the
 * lines. But a call, a store or a branch happens just when the source has it. These effects serve
 * as the line's marks, in each copy of its function by itself.
 */
#include <dwarf.h>
#include <sys/param.h>

#include "symbols/code/insn.h"
#include "symbols/places/line_flow.h"
#include "symbols/places/line_starts.h"

#define DOUBT_REPEAT "it repeats the line's code, as a macro or an unrolled loop may, or both"
#define DOUBT_MOVED \
	"the line only computes there, and the optimiser may have moved that across a test"

#define DOUBT_LOOP_CALL "that call may do the work of a whole loop"

/* How well an instruction shows that its line runs. */
enum weight {
	WEIGHT_NONE,  /* padding */
	WEIGHT_GLUE,  /* the compiler's own moves and jumps, which take any line that is near */
	WEIGHT_VALUE, /* it computes, and may have been moved */
	WEIGHT_EFFECT,
};

struct effect {
	const struct insn *insn;
	const struct line_row *row;
	uint32_t column; /* on the line; for an inlined function's code, of the call */
	bool own;	 /* it is not in an inlined function */
	bool leads;	 /* a run of the line is known to start with it */
};

struct effect_search {
	const struct line_body *body;
	const struct function *function;
	int line;
	uint32_t copy;
	bool has_frame_pointer, may_unroll;
	struct line_flow flow;
	ARRAY(struct effect) effects; /* of each event */
};

static enum weight weight_of(const struct effect_search *search, const struct insn *insn)
{
	bool on_stack = insn->memory.present && insn_in_frame(insn, search->has_frame_pointer);

	if (insn->effect == EFFECT_NONE && !insn->jump_label)
		return WEIGHT_NONE;
	if (insn->flow == FLOW_JUMP && !insn->indirect && !insn->jump_label)
		return function_exits_at(search->function, insn) ? WEIGHT_EFFECT : WEIGHT_GLUE;
	if (insn->flow != FLOW_NEXT || insn->jump_label || (insn->memory.written && !on_stack))
		return WEIGHT_EFFECT;
	if (insn->effect == EFFECT_COPY || insn->effect == EFFECT_PUSH ||
	    insn->effect == EFFECT_POP || (on_stack && insn->effect == EFFECT_LOAD))
		return WEIGHT_GLUE;
	return WEIGHT_VALUE;
}

/* Where the instruction is in the source of the copy. False if it is outside the copy. */
static bool position_in_copy(const struct effect_search *search, const struct insn *insn,
			     struct source_position *position)
{
	const struct line_body *body = search->body;
	const struct line_row *row = line_body_row_at(body, insn_address(insn));

	*position = row ? (struct source_position){ row->file, row->line, row->column }
			: (struct source_position){};
	for (uint32_t at = line_body_copy_at(body, insn_address(insn)); at != NO_COPY;
	     at = body->copies.items[at].parent) {
		if (at == search->copy)
			return true;
		*position = body->copies.items[at].call;
	}
	position->line = row ? row->line : 0;
	return false;
}

static bool is_on_line(const struct effect_search *search, const struct insn *insn)
{
	const struct function_copy *copies = search->body->copies.items;
	uint32_t at = line_body_copy_at(search->body, insn_address(insn));
	struct source_position position;

	/* Most are ruled out without their row. Each copy comes after the one that it is in. */
	while (at != NO_COPY && at > search->copy && copies[at].parent != search->copy)
		at = copies[at].parent;
	if (at != search->copy &&
	    (at == NO_COPY || at < search->copy || copies[at].call.line != search->line))
		return false;
	return position_in_copy(search, insn, &position) && position.line == search->line &&
	       position.file == search->body->unit->file;
}

/* What it shows of an instruction that is not on the line. */
static unsigned int passage_of(const struct effect_search *search, const struct insn *insn)
{
	enum weight weight = weight_of(search, insn);
	const struct insn *target = function_jump_target(search->function, insn);
	struct source_position position;
	bool inside = position_in_copy(search, insn, &position);

	if (!position.line)
		return 0;
	if (weight == WEIGHT_EFFECT)
		return PASSED_LINE;
	/* A loop without a condition has nothing but its jump. */
	return inside && (weight == WEIGHT_VALUE ||
			  (target && target <= insn && !search->may_unroll))
		       ? PASSED_INSTRUCTION
		       : 0;
}

static enum weight best_weight(const struct effect_search *search)
{
	enum weight best = WEIGHT_GLUE;

	array_for_each(insn, &search->function->insns)
		if (is_on_line(search, insn) && weight_of(search, insn) > best)
			best = weight_of(search, insn);
	return best;
}

static void add_events(struct effect_search *search)
{
	const struct line_body *body = search->body;
	enum weight best = best_weight(search);

	array_for_each(insn, &search->function->insns) {
		struct flow_event event = { .insn = insn - search->function->insns.items };
		struct source_position position;
		bool on_line = is_on_line(search, insn);

		event.passage = on_line ? 0 : passage_of(search, insn);
		if (on_line ? weight_of(search, insn) < best : !event.passage)
			continue;
		position_in_copy(search, insn, &position);
		array_push(&search->flow.events, event);
		array_push(&search->effects,
			   (struct effect){ insn, line_body_row_at(body, insn_address(insn)),
					    position.column,
					    line_body_copy_at(body, insn_address(insn)) ==
						    search->copy,
					    false });
	}
}

enum likeness {
	UNLIKE,
	ALIKE, /* the same operation from the same source, on other data */
	SAME,
};

static enum likeness own_likeness(const struct effect *a, const struct effect *b)
{
	const struct insn *one = a->insn, *other = b->insn;
	bool calls = one->flow == FLOW_CALL || one->flow == FLOW_JUMP;

	if (a->column != b->column || a->own != b->own || !a->row || !b->row ||
	    a->row->line != b->row->line || a->row->column != b->row->column)
		return UNLIKE;
	if (calls)
		return (other->flow == FLOW_CALL || other->flow == FLOW_JUMP) &&
				       str_equal(one->target_name, other->target_name)
			       ? SAME
			       : UNLIKE;
	if (one->flow != other->flow || one->effect != other->effect || one->width != other->width)
		return UNLIKE;
	if (one->flow != FLOW_NEXT)
		return SAME;
	if (one->target.section || one->target_name || other->target.section || other->target_name)
		return str_equal(one->target_name, other->target_name) &&
				       one->target_offset == other->target_offset
			       ? SAME
			       : ALIKE;
	return one->memory.displacement == other->memory.displacement ? SAME : ALIKE;
}

static bool is_mark(const struct effect_search *search, const struct effect *effect)
{
	return !search->flow.events.items[effect - search->effects.items].passage;
}

static const struct effect *next_mark(const struct effect_search *search,
				      const struct effect *effect)
{
	while (++effect < search->effects.items + search->effects.count)
		if (is_mark(search, effect))
			return effect;
	return NULL;
}

static bool share_base(const struct insn *first, const struct insn *second)
{
	int8_t base = first->memory.base;

	for (const struct insn *insn = first; insn < second && base >= 0; insn++)
		if (insn->writes & 1U << base)
			return false;
	return base == second->memory.base;
}

static bool all_marks_are(const struct effect_search *search, const struct effect *model)
{
	array_for_each(effect, &search->effects)
		if (is_mark(search, effect) && own_likeness(model, effect) != SAME)
			return false;
	return true;
}

/* Stores at one offset from two pointers may be unrelated: more must show that they are not. */
static enum likeness likeness(const struct effect_search *search, const struct effect *a,
			      const struct effect *b)
{
	const struct effect *first = MIN(a, b), *second = MAX(a, b), *sequel;
	enum likeness like = own_likeness(a, b);

	if (like != SAME || !a->insn->memory.written || a->insn->target_name ||
	    share_base(first->insn, second->insn) || all_marks_are(search, a))
		return like;
	if (a->insn->source == NO_REGISTER && b->insn->source == NO_REGISTER &&
	    a->insn->constant == b->insn->constant)
		return SAME;
	sequel = next_mark(search, second);
	return sequel && own_likeness(next_mark(search, first), sequel) == SAME ? SAME : ALIKE;
}

enum counting {
	COUNTS_NOT,
	COUNTS_MAYBE, /* a variable takes a new value that is computed from others */
	COUNTS,	      /* from one constant to another */
};

static bool is_constant(const Dwarf_Op *ops, size_t count)
{
	return count == 2 && ops[1].atom == DW_OP_stack_value &&
	       ((ops->atom >= DW_OP_const1u && ops->atom <= DW_OP_consts) ||
		(ops->atom >= DW_OP_lit0 && ops->atom <= DW_OP_lit31));
}

static enum counting variable_counts(Dwarf_Die *variable, uint64_t from, uint64_t to)
{
	Dwarf_Attribute location;
	Dwarf_Op *before, *after;
	size_t before_count, after_count;

	if (!dwarf_attr(variable, DW_AT_location, &location) ||
	    dwarf_getlocation_addr(&location, from, &before, &before_count, 1) != 1 ||
	    dwarf_getlocation_addr(&location, to, &after, &after_count, 1) != 1 ||
	    before == after || after_count < 2 ||
	    after[after_count - 1].atom != DW_OP_stack_value || after->atom == DW_OP_entry_value ||
	    after->atom == DW_OP_GNU_entry_value)
		return COUNTS_NOT;
	if (!is_constant(before, before_count) || !is_constant(after, after_count))
		return COUNTS_MAYBE;
	return before->atom != after->atom || before->number != after->number ? COUNTS : COUNTS_NOT;
}

/* An unrolled loop may leave no instruction, but its counter still changes in the debug data. */
static enum counting scope_counts(const struct effect_search *search, Dwarf_Die *scope,
				  uint64_t from, uint64_t to, int depth)
{
	enum counting best = COUNTS_NOT;

	die_for_each_child(child, scope) {
		enum counting found = COUNTS_NOT;

		if (dwarf_tag(&child) == DW_TAG_lexical_block && depth < DIE_DEPTH_LIMIT)
			found = scope_counts(search, &child, from, to, depth + 1);
		else if (dwarf_tag(&child) == DW_TAG_variable &&
			 (int)die_number(&child, DW_AT_decl_line, 0) != search->line)
			found = variable_counts(&child, from, to);
		best = found > best ? found : best;
	}
	return best;
}

static enum counting loop_counts(const struct effect_search *search, const struct effect *from,
				 const struct effect *to)
{
	const struct function_copy *copies = search->body->copies.items;
	enum counting best = COUNTS_NOT;

	for (uint32_t at = search->copy; at != NO_COPY && best != COUNTS; at = copies[at].parent) {
		Dwarf_Die die = copies[at].die;
		enum counting found = scope_counts(search, &die, insn_address(from->insn),
						   insn_address(to->insn), 0);

		best = found > best ? found : best;
	}
	return best;
}

static enum likeness likeness_to_leader(const struct effect_search *search,
					const struct effect *effect)
{
	enum likeness best = UNLIKE;

	array_for_each(leader, &search->effects)
		if (leader->leads && likeness(search, leader, effect) > best)
			best = likeness(search, leader, effect);
	return best;
}

/* The nearest mark before @effect, by address, that is at least so like it. */
static const struct effect *earlier_like(const struct effect_search *search,
					 const struct effect *effect, enum likeness least)
{
	for (const struct effect *other = effect; other-- > search->effects.items;)
		if (is_mark(search, other) && likeness(search, other, effect) >= least)
			return other;
	return NULL;
}

static bool leader_recurs(const struct effect_search *search)
{
	return array_any(effect, &search->effects,
			 is_mark(search, effect) && likeness_to_leader(search, effect) == SAME &&
				 earlier_like(search, effect, SAME));
}

/* Whether the marks in the effect's block are all one store to the elements of one array. */
static bool fills_array(const struct effect_search *search, const struct effect *effect)
{
	const struct basic_block *block = function_block_of(search->function, effect->insn);

	array_for_each(other, &search->effects)
		if (is_mark(search, other) &&
		    function_block_of(search->function, other->insn) == block &&
		    (!own_likeness(other, effect) ||
		     other->insn->memory.base != effect->insn->memory.base ||
		     !str_equal(other->insn->target_name, effect->insn->target_name)))
			return false;
	return true;
}

/* A step that is no loop's starts a run only if the optimiser copied the line. */
static void judge_forward_step(const struct effect_search *search, struct flow_step *step,
			       bool recurs)
{
	const struct effect *effect = &search->effects.items[step->to], *earlier;
	enum likeness like = likeness_to_leader(search, effect);
	enum counting counting;

	if (like < (recurs ? SAME : ALIKE))
		return;
	if (step->passage & PASSED_LINE) {
		step->meaning = STEP_STARTS;
		return;
	}
	earlier = earlier_like(search, effect, like);
	if (!search->may_unroll || !earlier || step->passage & PASSED_BACK_EDGE)
		return;
	counting = loop_counts(search, earlier, effect);
	/* One test can take several branches. */
	if (effect->insn->flow == FLOW_BRANCH && counting != COUNTS)
		return;
	if (like == ALIKE && counting && !fills_array(search, effect))
		counting--;
	if (counting == COUNTS || (counting && like == SAME))
		step->meaning = STEP_STARTS;
	else if (counting || like == SAME)
		step->meaning = STEP_DOUBTFUL;
}

static void judge_steps(struct effect_search *search)
{
	bool recurs;

	array_for_each(step, &search->flow.steps) {
		if (step->passage & PASSED_BACK_EDGE && step->passage != PASSED_BACK_EDGE)
			step->meaning = STEP_STARTS;
		if (step->meaning == STEP_STARTS && step->to != TO_EXIT)
			search->effects.items[step->to].leads = true;
	}
	recurs = leader_recurs(search);
	array_for_each(step, &search->flow.steps)
		if (step->meaning == STEP_CONTINUES && step->to != TO_EXIT)
			judge_forward_step(search, step, recurs);
}

/*
 * Variables are best read after the lines before, and ahead of the line's own work: at its first
 * instruction in the mark's block that follows all of theirs.
 */
static const struct insn *first_of_run(const struct effect_search *search, size_t event)
{
	const struct insn *first = search->effects.items[event].insn;
	const struct insn *limit =
		block_first(search->function, function_block_of(search->function, first));

	while (event-- && search->effects.items[event].insn >= limit) {
		const struct effect *effect = &search->effects.items[event];
		struct source_position position;

		if (search->flow.events.items[event].passage != PASSED_INSTRUCTION ||
		    (position_in_copy(search, effect->insn, &position) &&
		     position.line < search->line))
			limit = effect->insn + 1;
	}
	for (const struct insn *insn = limit; insn < first; insn++)
		if (is_on_line(search, insn) && weight_of(search, insn) != WEIGHT_NONE)
			return insn;
	return first;
}

/* The line of the copy whose conditional jump ends the block, or 0. */
static int branch_line(const struct effect_search *search, const struct basic_block *block)
{
	const struct insn *last = block_last(search->function, block);
	struct source_position position;

	return last->flow == FLOW_BRANCH && position_in_copy(search, last, &position) &&
			       position.file == search->body->unit->file
		       ? position.line
		       : 0;
}

/* Whether a later line's test comes first, on a way to the block that is no loop's. */
static bool follows_later_branch(const struct effect_search *search, uint32_t start)
{
	const struct function *function = search->function;
	_free_ bool *seen = xcalloc(function->blocks.count, sizeof(*seen));
	_array_ struct block_indexes pending = {};

	array_push(&pending, start);
	while (pending.count) {
		uint32_t at = pending.items[--pending.count];

		array_for_each(source, &function->blocks.items[at].predecessors) {
			int line = branch_line(search, &function->blocks.items[*source]);

			if (seen[*source] || line_flow_is_back_edge(&search->flow, *source, at))
				continue;
			if (line > search->line)
				return true;
			seen[*source] = true;
			if (!line)
				array_push(&pending, *source);
		}
	}
	return false;
}

/* A value may be computed early, before a test that guards it, or late, where it is needed. */
static bool is_out_of_order(const struct effect_search *search, const struct insn *insn)
{
	const struct basic_block *block = function_block_of(search->function, insn);
	uint32_t index = block - search->function->blocks.items;
	int line = branch_line(search, block);
	bool hoisted = line && line < search->line;

	array_for_each(next, &block->successors)
		hoisted &= !line_flow_is_back_edge(&search->flow, index, *next);
	return hoisted || follows_later_branch(search, index);
}

/* gcc merges equal ends of lines and keeps one's position. Only that line's way in has its code. */
static bool is_merged_tail(const struct effect_search *search, const struct insn *insn)
{
	const struct function *function = search->function;
	const struct basic_block *block = function_block_of(function, insn);
	bool from_line = false, from_other = false;

	array_for_each(source, &block->predecessors) {
		const struct insn *last = block_last(function, &function->blocks.items[*source]);

		if (line_flow_is_back_edge(&search->flow, *source, block - function->blocks.items))
			continue;
		from_line |= is_on_line(search, last);
		from_other |= !is_on_line(search, last);
	}
	for (const struct insn *at = block_first(function, block); at < insn; at++)
		from_line &= is_on_line(search, at);
	return from_line && from_other;
}

/* Why a start may be false though the flow is clear; or NULL. */
static const char *doubt_about(const struct effect_search *search, const struct insn *insn)
{
	bool by_gcc = search->body->unit->by_gcc;

	if (!search->may_unroll)
		return NULL;
	if (weight_of(search, insn) != WEIGHT_EFFECT)
		return by_gcc || is_out_of_order(search, insn) ? DOUBT_MOVED : NULL;
	if (by_gcc && is_merged_tail(search, insn))
		return DOUBT_MERGED;
	/* A call that gcc did not mark may be one that it made of a whole loop. */
	return search->body->marks_statements && insn->flow != FLOW_NEXT &&
			       str_starts(insn->target_name ?: "", "mem")
		       ? DOUBT_LOOP_CALL
		       : NULL;
}

static void add_starts(struct effect_search *search, struct line_starts *starts)
{
	_free_ enum mark_role *roles = NULL;

	add_events(search);
	line_flow_trace(&search->flow);
	judge_steps(search);
	roles = line_flow_roles(&search->flow, true);
	for (size_t i = 0; i < search->effects.count; i++) {
		struct line_start start = {
			.function = &search->body->copies.items[search->copy].declaration,
			.copy = search->copy,
			.doubt = roles[i] == MARK_SHARED     ? DOUBT_SHARED
				 : roles[i] == MARK_DOUBTFUL ? DOUBT_REPEAT
							     : NULL,
		};
		const struct insn *insn;
		const struct line_row *row;

		if (roles[i] == MARK_INSIDE)
			continue;
		insn = first_of_run(search, i);
		row = line_body_row_at(search->body, insn_address(insn));
		start.doubt = start.doubt ?: doubt_about(search, search->effects.items[i].insn);
		start.site = insn->site;
		start.effect = search->effects.items[i].insn;
		start.view = row && row->address == insn_address(insn) ? row->view : 0;
		array_push(starts, start);
	}
	line_flow_free(&search->flow);
	array_free(&search->effects);
}

static bool has_frame_pointer(const struct function *function)
{
	const struct basic_block *entry = &function->blocks.items[function->entry];

	for (const struct insn *insn = block_first(function, entry);
	     insn <= block_last(function, entry); insn++)
		if (insn_sets_frame_pointer(insn))
			return true;
	return false;
}

/* clang describes a function's calls only when it optimises, and gcc only then has views. */
static bool may_unroll(const struct line_body *body)
{
	Dwarf_Die die = body->die;

	if (body->unit->by_clang)
		return dwarf_hasattr(&die, DW_AT_call_all_calls) ||
		       dwarf_hasattr(&die, DW_AT_GNU_all_call_sites);
	if (body->unit->unoptimised && !body->marks_statements)
		return false;
	return array_any(row, &body->rows, row->view) || !body->unit->by_gcc;
}

static struct effect_search search_for(const struct line_body *body,
				       const struct function *function, uint32_t copy, int line)
{
	return (struct effect_search){ .body = body,
				       .function = function,
				       .line = line,
				       .copy = copy,
				       .has_frame_pointer = has_frame_pointer(function),
				       .flow.function = function };
}

void starts_by_effects(const struct line_body *body, const struct function *function, uint32_t copy,
		       int line, struct line_starts *starts)
{
	struct effect_search search = search_for(body, function, copy, line);

	search.may_unroll = may_unroll(body);
	add_starts(&search, starts);
}

bool line_has_effect(const struct line_body *body, const struct function *function, uint32_t copy,
		     int line)
{
	const struct effect_search search = search_for(body, function, copy, line);

	array_for_each(insn, &function->insns)
		if (is_on_line(&search, insn) && weight_of(&search, insn) == WEIGHT_EFFECT)
			return insn->flow == FLOW_NEXT
				       ? !insn->jump_label
				       : insn->flow == FLOW_CALL || insn->flow == FLOW_JUMP;
	return false;
}
