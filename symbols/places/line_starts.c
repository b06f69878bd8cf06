/* Chooses how a line's starts are found, by what the compiler left of it in each copy. */
#include "symbols/places/line_starts.h"

#include "symbols/places/line_flow.h"

#define DOUBT_NO_CODE                                                                        \
	"only the code can show which of the line's marks start it, and the file has none: " \
	"give the file that is loaded, not its debug file"
#define DOUBT_UNDECODED \
	"its function has code that cannot be decoded, so the line cannot be followed"
#define DOUBT_UNMARKED "the line has code there, but no mark on any path through it"
#define DOUBT_VECTOR \
	"it is in a loop that may be vectorised, and so run the line several times a turn"
#define DOUBT_TWICE "the line runs more than once at that address, which gives only one hit"

static bool is_of_line(const struct line_body *body, const struct line_row *row, int line)
{
	return row && row->line == line && row->file == body->unit->file;
}

/* clang gives a line that only calls an inlined function no row of its own. */
bool line_body_has(struct line_body *body, int line)
{
	bool found = false;

	array_for_each(row, &body->rows)
		found |= is_of_line(body, row, line);
	if (found || !body->marks_statements)
		line_body_read_copies(body);
	array_for_each(copy, &body->copies)
		found |= copy->call.line == line && copy->call.file == body->unit->file;
	return found;
}

/* Without code to follow, a line is sure only if it has one mark, right at its own instruction. */
static void starts_by_rows(const struct line_body *body, int line, const char *doubt,
			   struct line_starts *starts)
{
	bool has_code = false, sure;

	array_for_each(row, &body->rows) {
		struct line_start start = { .view = row->view, .doubt = doubt, .has_effect = true };

		if (!is_of_line(body, row, line) || !row->is_stmt ||
		    !image_site_at(body->unit->image, (struct link_address){ row->address },
				   &start.site))
			continue;
		start.function = line_body_owner(body, line, &sure);
		start.copy = line_body_copy_at(body, row->address);
		if (!start.function || start.copy == NO_COPY ||
		    !copy_is_of(body, &body->copies.items[start.copy], start.function->line))
			start.copy = NO_COPY;
		has_code = is_of_line(body, line_body_row_at(body, row->address), line);
		array_push(starts, start);
	}
	if (starts->count == 1 && has_code)
		starts->items->doubt = NULL;
}

/* For each copy, whether it has code of the line or inlines a call there. The caller frees it. */
static bool *copies_with_code(const struct line_body *body, int line)
{
	bool *has_code = xcalloc(body->copies.count, sizeof(*has_code));

	array_for_each(row, &body->rows)
		for (uint64_t at = row->address; at < row->end && is_of_line(body, row, line);
		     at++) {
			uint32_t copy = line_body_copy_at(body, at);

			if (copy == NO_COPY)
				break;
			has_code[copy] = true;
		}
	array_for_each(copy, &body->copies)
		if (copy->call.line == line && copy->call.file == body->unit->file)
			has_code[copy->parent] = true;
	return has_code;
}

static int compare_starts(const void *left, const void *right)
{
	const struct line_start *a = left, *b = right;

	return compare_numbers(site_link(a->site).value, site_link(b->site).value)
		       ?: compare_numbers(a->view, b->view);
}

/* The starts that marks gave and those that effects gave, in one order. */
struct pairing {
	struct line_flow flow;
	ARRAY(const struct line_start *) effects; /* of each event; NULL for a mark */
};

static void pair_up(struct pairing *pairing, const struct line_starts *marks,
		    const struct line_starts *effects)
{
	const struct function *function = pairing->flow.function;

	for (size_t m = 0, e = 0; m < marks->count || e < effects->count;) {
		bool is_mark =
			e == effects->count ||
			(m < marks->count && site_link(marks->items[m].site).value <=
						     site_link(effects->items[e].site).value);
		const struct line_start *start =
			is_mark ? &marks->items[m++] : &effects->items[e++];

		array_push(&pairing->effects, is_mark ? NULL : start);
		array_push(&pairing->flow.events,
			   (struct flow_event){ .insn = function_insn_at(function, start->site) -
							function->insns.items });
	}
	line_flow_trace(&pairing->flow);
}

/* How many more marks than effects the event's block has. */
static int spare_marks(const struct pairing *pairing, size_t event)
{
	const struct line_flow *flow = &pairing->flow;
	const struct basic_block *block = function_block_of(
		flow->function, &flow->function->insns.items[flow->events.items[event].insn]);
	int spare = 0;

	for (size_t i = 0; i < flow->events.count; i++)
		if (flow->events.items[i].insn >= block->first &&
		    flow->events.items[i].insn < block->end)
			spare += pairing->effects.items[i] ? -1 : 1;
	return spare;
}

/* A mark is in its code's block, on either side of it, or else in an earlier block. */
static bool has_mark(const struct pairing *pairing, size_t event)
{
	array_for_each(step, &pairing->flow.steps)
		if (step->to == event && step->from != FROM_ENTRY &&
		    !pairing->effects.items[step->from] && spare_marks(pairing, step->from) > 0)
			return true;
	return spare_marks(pairing, event) >= 0;
}

/* Sets each event that a set one leads to, or with @backward is led to by, without a loop. */
static void spread(const struct line_flow *flow, bool *set, bool backward)
{
	for (bool grew = true; grew;) {
		grew = false;
		array_for_each(step, &flow->steps) {
			size_t from = backward ? step->to : step->from,
			       to = backward ? step->from : step->to;

			if (step->from != FROM_ENTRY && step->to != TO_EXIT && set[from] &&
			    !set[to] && !(step->passage & PASSED_BACK_EDGE))
				set[to] = grew = true;
		}
	}
}

/* gcc can lose the marks of a whole copy, and a single one when it duplicates or joins blocks. */
static void add_unmarked(const struct line_body *body, const struct function *function,
			 struct line_starts *effects, struct line_starts *starts)
{
	struct pairing pairing = { .flow.function = function };
	_free_ bool *after = xcalloc(starts->count + effects->count, sizeof(*after));
	_free_ bool *before = xcalloc(starts->count + effects->count, sizeof(*before));
	bool any_mark = starts->count;

	array_sort(effects, compare_starts);
	pair_up(&pairing, starts, effects);
	for (size_t i = 0; i < pairing.effects.count; i++)
		after[i] = before[i] = !pairing.effects.items[i];
	spread(&pairing.flow, after, false);
	spread(&pairing.flow, before, true);
	for (size_t i = 0; i < pairing.effects.count; i++) {
		const struct line_start *start = pairing.effects.items[i];

		if (!start || has_mark(&pairing, i))
			continue;
		if (!copy_marks_statements(body, &body->copies.items[start->copy]))
			array_push(starts, *start);
		else if (any_mark && !after[i] && !before[i] &&
			 function_insn_at(function, start->site)->flow != FLOW_RETURN)
			array_push(starts, *start)->doubt = DOUBT_UNMARKED;
	}
	line_flow_free(&pairing.flow);
	array_free(&pairing.effects);
}

/* A vectoriser makes a loop of one block, without calls, that works on whole vectors. */
static bool is_in_vector_loop(const struct function *function, struct site site)
{
	const struct basic_block *block =
		function_block_of(function, function_insn_at(function, site));
	bool loops = false, wide = false;

	array_for_each(next, &block->successors)
		loops |= &function->blocks.items[*next] == block;
	for (const struct insn *insn = block_first(function, block);
	     loops && insn <= block_last(function, block); insn++) {
		loops = insn->flow != FLOW_CALL;
		wide = wide || insn->idiom == IDIOM_VECTOR;
	}
	return loops && wide;
}

static bool has_start_in(const struct function *function, const struct basic_block *block,
			 const struct line_starts *starts)
{
	return array_any(start, starts,
			 function_block_of(function, function_insn_at(function, start->site)) ==
				 block);
}

/* The usual case, which needs no search by effects: each block with the line's rows has a start. */
static bool marks_cover(const struct line_body *body, const struct function *function,
			uint32_t copy, int line, const struct line_starts *starts)
{
	array_for_each(row, &body->rows) {
		const struct insn *insn = NULL;
		struct site site;

		if (is_of_line(body, row, line) && row->end > row->address &&
		    image_site_at(body->unit->image, (struct link_address){ row->address }, &site))
			insn = function_insn_at(function, site);
		if (insn && !has_start_in(function, function_block_of(function, insn), starts))
			return false;
	}
	return copy_marks_statements(body, &body->copies.items[copy]);
}

static void starts_by_code(const struct line_body *body, const struct function *function, int line,
			   struct line_starts *starts)
{
	_free_ bool *has_code = copies_with_code(body, line);
	_array_ struct line_starts effects = {};
	bool has_effect = false, by_effects;

	array_for_each(copy, &body->copies) {
		uint32_t index = copy - body->copies.items;

		/* gcc's instructions without a position take the line of the one before. */
		if (body->unit->by_gcc &&
		    (copy->declaration.file != body->unit->file || copy->declaration.line > line))
			has_code[index] = false;
		has_effect = has_effect ||
			     (has_code[index] && line_has_effect(body, function, index, line));
	}
	if (body->marks_statements)
		starts_by_statements(body, function, line, starts);
	/* g++ also loses the marks of single blocks. */
	by_effects = !body->marks_statements || (has_effect && !starts->count);
	for (uint32_t copy = 0; copy < body->copies.count; copy++)
		if (has_code[copy] &&
		    (by_effects || !marks_cover(body, function, copy, line, starts)))
			starts_by_effects(body, function, copy, line,
					  by_effects ? starts : &effects);
	if (effects.count)
		add_unmarked(body, function, &effects, starts);
	array_for_each(start, starts) {
		start->has_effect = has_effect;
		if (!start->doubt && is_in_vector_loop(function, start->site))
			start->doubt = DOUBT_VECTOR;
	}
}

static bool has_same_effect(const struct insn *a, const struct insn *b)
{
	if (!str_equal(a->target_name, b->target_name) ||
	    (a->flow == FLOW_NEXT) != (b->flow == FLOW_NEXT))
		return false;
	if (a->flow != FLOW_NEXT)
		return a->target_name ? !b->target_offset : a->indirect && b->indirect;
	return a->memory.written && b->memory.written && a->effect == b->effect &&
	       a->width == b->width &&
	       (a->target_name ? a->target_offset == b->target_offset
			       : a->memory.displacement == b->memory.displacement) &&
	       (a->source != NO_REGISTER || b->source != NO_REGISTER || a->constant == b->constant);
}

const struct insn *line_body_merged_effect(const struct line_body *body, const struct insn *effect)
{
	const struct symbol *symbol = line_body_symbol(body);
	const struct function *function;

	if (!symbol || error_ignore(function_decode(body->unit->image, symbol, &function)))
		return NULL;
	array_for_each(insn, &function->insns) {
		const struct line_row *row = line_body_row_at(body, insn_address(insn));

		if (row && !row->line && has_same_effect(effect, insn))
			return insn;
	}
	return NULL;
}

void line_starts_in(const struct line_body *body, int line, struct line_starts *starts)
{
	const struct symbol *symbol = line_body_symbol(body);
	const struct function *function;

	if (!symbol)
		return;
	if (error_ignore(function_decode(body->unit->image, symbol, &function)))
		starts_by_rows(body, line, DOUBT_NO_CODE, starts);
	else if (!function->complete)
		starts_by_rows(body, line, DOUBT_UNDECODED, starts);
	else
		starts_by_code(body, function, line, starts);
	array_sort(starts, compare_starts);
	for (size_t i = 1; i < starts->count; i++)
		if (site_equal(starts->items[i - 1].site, starts->items[i].site))
			starts->items[i].doubt = starts->items[i].doubt ?: DOUBT_TWICE;
}
