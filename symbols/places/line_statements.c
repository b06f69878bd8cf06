/*
 * gcc's statement marks are copied along with the code, so a run of a line starts at each mark that
 * follows another line's. But a mark takes no room: one that ends a block has the address of the
 * label after it, where other paths arrive too.
 */
#include <dwarf.h>

#include "symbols/code/insn.h"
#include "symbols/places/line_flow.h"
#include "symbols/places/line_starts.h"

#define DOUBT_LABEL "the line has no code there, and paths that may not run it join at that address"

#define DOUBT_STRAY "the line is marked there, but its calls and stores are on another path"

struct statement_search {
	const struct line_body *body;
	const struct function *function;
	int line;
	const struct declaration *owner;
	struct line_flow flow;
	ARRAY(const struct line_row *) rows; /* of each event */
};

static bool is_called_from(const struct line_body *body, uint64_t address,
			   const struct line_row *mark)
{
	for (uint32_t at = line_body_copy_at(body, address); at != NO_COPY;
	     at = body->copies.items[at].parent)
		if (body->copies.items[at].call.line == mark->line &&
		    body->copies.items[at].call.file == mark->file)
			return true;
	return false;
}

static bool is_code_of(const struct line_body *body, const struct insn *insn,
		       const struct line_row *mark, bool calls)
{
	const struct line_row *row = line_body_row_at(body, insn_address(insn));

	return (row && row->line == mark->line && row->file == mark->file) ||
	       (calls && is_called_from(body, insn_address(insn), mark));
}

/* Whether the block, from @insn on, has code of the mark's line, or with @calls its calls'.
 */
static bool block_has_code(const struct statement_search *search, const struct insn *insn,
			   const struct line_row *mark, bool calls)
{
	const struct line_body *body = search->body;
	const struct insn *last =
		block_last(search->function, function_block_of(search->function, insn));

	for (; insn <= last; insn++)
		if (is_code_of(body, insn, mark, calls))
			return true;
	return false;
}

/* At a join: a mark follows the label if its code does, or the code of an earlier mark there. */
static bool follows_label(const struct statement_search *search, const struct insn *insn,
			  const struct line_row *mark)
{
	const struct line_rows *rows = &search->body->rows;

	for (const struct line_row *row = mark; row >= rows->items && row->address == mark->address;
	     row--)
		if (row->is_stmt && block_has_code(search, insn, row, row == mark))
			return true;
	return false;
}

static bool is_entry_of(const struct function_copy *copy, const struct line_row *row)
{
	Dwarf_Die die = copy->die;
	struct link_address entry;

	return die_entry(&die, &entry) && entry.value == row->address &&
	       die_number(&die, DW_AT_GNU_entry_view, 0) == row->view;
}

/* The column of the mark that each copy starts with, if that is on the line; or else 0. */
static uint32_t entry_column(const struct statement_search *search)
{
	const struct line_body *body = search->body;

	if (!search->owner || search->owner->line != search->line)
		return 0;
	array_for_each(row, &body->rows)
		array_for_each(copy, &body->copies)
			if (row->line == search->line && copy_is_of(body, copy, search->line) &&
			    is_entry_of(copy, row))
				return row->column;
	return 0;
}

static void add_event(struct statement_search *search, const struct line_row *row,
		      const struct insn *insn, unsigned int passage)
{
	array_push(&search->rows, row);
	array_push(&search->flow.events,
		   (struct flow_event){ insn - search->function->insns.items, passage, false });
}

/* Flags the other lines' marks that have no code after the label at @insn. */
static void keep_before_label(struct statement_search *search, uint32_t insn)
{
	for (size_t i = search->flow.events.count;
	     i-- && search->flow.events.items[i].insn == insn;) {
		const struct insn *at = &search->function->insns.items[insn];

		search->flow.events.items[i].before_label =
			!follows_label(search, at, search->rows.items[i]);
	}
}

static void add_events(struct statement_search *search)
{
	const struct line_body *body = search->body;
	uint32_t first_column = entry_column(search);

	array_for_each(row, &body->rows) {
		const struct declaration *owner;
		const struct insn *insn = NULL;
		struct site site;
		bool sure;

		if (row->is_stmt && row->file == body->unit->file &&
		    image_site_at(body->unit->image, (struct link_address){ row->address }, &site))
			insn = function_insn_at(search->function, site);
		if (!insn)
			continue;
		if (row->line != search->line) {
			owner = line_body_owner(body, row->line, &sure);
			if (!search->owner || (owner && owner->line == search->owner->line))
				add_event(search, row, insn, PASSED_LINE);
			continue;
		}
		if (function_joins_at(search->function, insn))
			keep_before_label(search, insn - search->function->insns.items);
		if (first_column && row->column == first_column)
			add_event(search, row, insn, PASSED_LINE);
		add_event(search, row, insn, 0);
	}
}

/* The copy of the line's function that the rows before the mark, in its block, last entered. */
static uint32_t copy_entered(const struct statement_search *search, const struct insn *insn,
			     const struct line_row *mark)
{
	const struct line_body *body = search->body;
	uint64_t start = insn_address(
		block_first(search->function, function_block_of(search->function, insn)));

	for (const struct line_row *row = mark; row >= body->rows.items && row->address >= start;
	     row--) {
		if (!row->is_stmt || row->line != search->owner->line || row->file != mark->file)
			continue;
		array_for_each(copy, &body->copies)
			if (copy_is_of(body, copy, row->line) && is_entry_of(copy, row))
				return copy - body->copies.items;
		break;
	}
	return NO_COPY;
}

static uint32_t copy_around(const struct statement_search *search, uint64_t address)
{
	const struct line_body *body = search->body;
	uint32_t at = line_body_copy_at(body, address);

	while (at != NO_COPY && !copy_is_of(body, &body->copies.items[at], search->owner->line))
		at = body->copies.items[at].parent;
	return at;
}

/* The mark itself may lie among another copy's instructions, so the line's own code comes first. */
static uint32_t copy_of_mark(const struct statement_search *search, const struct insn *insn,
			     const struct line_row *mark)
{
	const struct line_body *body = search->body;
	const struct insn *last =
		block_last(search->function, function_block_of(search->function, insn));
	uint32_t found = NO_COPY, count = 0;

	array_for_each(copy, &body->copies)
		if (copy_is_of(body, copy, search->owner->line) && !count++)
			found = copy - body->copies.items;
	if (count <= 1)
		return found;
	found = copy_entered(search, insn, mark);
	for (; found == NO_COPY && insn <= last; insn++) {
		const struct line_row *row = line_body_row_at(body, insn_address(insn));

		if (row && row->line == mark->line && row->file == mark->file)
			found = copy_around(search, insn_address(insn));
	}
	if (found == NO_COPY)
		found = copy_around(search, mark->address - 1);
	return found == NO_COPY ? copy_around(search, mark->address) : found;
}

/*
 * A macro's last statement can be empty, and have its mark where the line is over. Paths that join
 * there only seem to start the line, unless the one that runs in has just run code of it.
 */
static bool is_past_line(const struct statement_search *search, size_t event)
{
	const struct function *function = search->function;
	const struct insn *insn = &function->insns.items[search->flow.events.items[event].insn];
	const struct line_row *mark = search->rows.items[event];
	const struct basic_block *before =
		function_joins_at(function, insn) && insn > function->insns.items
			? function_block_of(function, insn - 1)
			: NULL;
	bool code_before =
		before && block_has_code(search, block_first(function, before), mark, true);

	if (block_has_code(search, insn, mark, true))
		return false;
	array_for_each(step, &search->flow.steps) {
		const struct basic_block *from;

		if (step->to != event || step->meaning != STEP_CONTINUES)
			continue;
		from = function_block_of(
			function,
			&function->insns.items[search->flow.events.items[step->from].insn]);
		if (from == before ||
		    (!code_before &&
		     block_has_code(search, block_first(function, from), mark, true)))
			return true;
	}
	return false;
}

/* Whether a jump of the mark's own line, or of a function that it inlines, leads back to @insn. */
static bool loops_in_line(const struct statement_search *search, const struct insn *insn,
			  const struct line_row *mark)
{
	const struct function *function = search->function;
	const struct basic_block *block = function_block_of(function, insn);

	array_for_each(source, &block->predecessors)
		if (line_flow_is_back_edge(&search->flow, *source,
					   block - function->blocks.items) &&
		    is_code_of(search->body, block_last(function, &function->blocks.items[*source]),
			       mark, true))
			return true;
	return false;
}

/* Whether the mark comes after its function's entry, at the same address. */
static bool follows_entry(const struct statement_search *search, size_t event)
{
	uint32_t insn = search->flow.events.items[event].insn;

	while (search->owner && event-- && search->flow.events.items[event].insn == insn)
		if (search->rows.items[event]->line == search->owner->line)
			return true;
	return false;
}

/*
 * A jump is not taken to pass the marks that may lie before its label, but for the entry of another
 * copy. Not even that is passed by a loop inside the line, or before the line's code has run.
 */
static bool starts_run(const struct statement_search *search, const struct flow_step *step)
{
	const struct flow_event *events = search->flow.events.items;
	const struct insn *insns = search->function->insns.items;

	if (step->passage & PASSED_LINE)
		return true;
	if (!(step->passage & PASSED_PERHAPS) || step->from == FROM_ENTRY || step->to == TO_EXIT)
		return false;
	if (step->passage & PASSED_BACK_EDGE &&
	    loops_in_line(search, &insns[events[step->to].insn], search->rows.items[step->to]))
		return false;
	return follows_entry(search, step->to) &&
	       block_has_code(search,
			      block_first(search->function,
					  function_block_of(search->function,
							    &insns[events[step->from].insn])),
			      search->rows.items[step->from], true);
}

/* When gcc threads a jump, the marks of a block that has no instruction left can change paths. */
static bool is_stray(const struct statement_search *search, const struct insn *insn,
		     const struct line_row *mark, uint32_t copy)
{
	const struct function *function = search->function;
	const struct basic_block *block = function_block_of(function, insn);
	const struct line_rows *rows = &search->body->rows;

	if (copy == NO_COPY || block_has_code(search, block_first(function, block), mark, true))
		return false;
	/* The last mark of a block leads on to the next. */
	for (const struct line_row *row = mark;
	     row < rows->items + rows->count &&
	     row->address <= insn_address(block_last(function, block));
	     row++)
		if (row->is_stmt && row->file == mark->file && row->line != mark->line)
			return line_has_effect(search->body, function, copy, mark->line);
	return false;
}

/*
 * gcc can schedule the first instructions of a line, and its mark with them, ahead of the test that
 * guards it. Gives the start of the arm that has the rest; NULL if the mark is not of that kind.
 */
static const struct insn *guarded_rest(const struct statement_search *search,
				       const struct insn *insn, const struct line_row *mark)
{
	const struct function *function = search->function;
	const struct basic_block *block = function_block_of(function, insn);
	const struct insn *test = block_last(function, block), *rest = NULL;
	const struct line_row *row = line_body_row_at(search->body, insn_address(test));

	if (test->flow != FLOW_BRANCH || !row || row->file != mark->file ||
	    row->line >= mark->line || row->line < search->owner->line ||
	    is_code_of(search->body, test, mark, true))
		return NULL;
	for (; insn < test; insn++)
		if (insn->flow == FLOW_CALL || (insn->memory.written && !insn_in_frame(insn, true)))
			return NULL;
	array_for_each(next, &block->successors) {
		const struct basic_block *arm = &function->blocks.items[*next];

		if (arm->predecessors.count != 1 ||
		    !block_has_code(search, block_first(function, arm), mark, true))
			continue;
		if (rest || array_any(event, &search->flow.events,
				      !event->passage && event->insn >= arm->first &&
					      event->insn < arm->end))
			return NULL;
		rest = block_first(function, arm);
	}
	return rest;
}

void starts_by_statements(const struct line_body *body, const struct function *function, int line,
			  struct line_starts *starts)
{
	struct statement_search search = {
		body, function, line, NULL, { .function = function }, {}
	};
	_free_ enum mark_role *roles = NULL;
	bool sure;

	search.owner = line_body_owner(body, line, &sure);
	add_events(&search);
	line_flow_trace(&search.flow);
	array_for_each(step, &search.flow.steps)
		if (starts_run(&search, step))
			step->meaning = STEP_STARTS;
	roles = line_flow_roles(&search.flow, false);
	for (size_t i = 0; i < search.rows.count; i++) {
		const struct insn *insn = &function->insns.items[search.flow.events.items[i].insn];
		const struct line_row *row = search.rows.items[i];
		struct line_start start = { insn->site, row->view, search.owner, NO_COPY,
					    NULL,	false,	   NULL };

		if (roles[i] == MARK_INSIDE ||
		    (roles[i] == MARK_SHARED && is_past_line(&search, i)))
			continue;
		if (search.owner && sure)
			start.copy = copy_of_mark(&search, insn, row);
		if (roles[i] == MARK_SHARED)
			start.doubt = DOUBT_SHARED;
		else if (function_joins_at(function, insn) && !follows_label(&search, insn, row))
			start.doubt = DOUBT_LABEL;
		else if (is_stray(&search, insn, row, start.copy))
			start.doubt = DOUBT_STRAY;
		else if (search.owner && (insn = guarded_rest(&search, insn, row))) {
			start.site = insn->site;
			start.view = 0;
		}
		array_push(starts, start);
	}
	line_flow_free(&search.flow);
	array_free(&search.rows);
}
