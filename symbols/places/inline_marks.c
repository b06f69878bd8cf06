/*
 * gcc starts each inlined body with a statement at the position of the function's name, and copies
 * that mark with the body. DW_AT_entry_pc names one of them; the line table has them all. A mark
 * has an address but no side: at a label, it may be the end of the code before that.
 */
#include <dwarf.h>

#include "symbols/places/inline_private.h"

struct entry_mark {
	const struct insn *insn;
	unsigned int view;
	struct inline_copy *copy;
	bool displaced;
	bool redundant; /* its calls go on to another mark */
	const char *doubt;
};

struct entry_marks {
	ARRAY_OF(struct entry_mark);
};

bool copy_is_marked(struct inline_copy *copy)
{
	return dwarf_hasattr(&copy->place.scope, DW_AT_entry_pc);
}

static const struct line_row *statement_from(const struct inline_host *host,
					     const struct line_row *row, int step)
{
	ptrdiff_t at = row - host->rows.items + step;

	for (; at >= 0 && (size_t)at < host->rows.count; at += step)
		if (host->rows.items[at].is_stmt)
			return &host->rows.items[at];
	return NULL;
}

static bool is_named_entry(const struct inline_copy *copy, const struct line_row *row)
{
	return row->address == site_link(copy->place.site).value && row->view == copy->place.view;
}

/* Without views, as under -gno-variable-location-views, it is the first on the function's line. */
static const struct line_row *named_entry_row(const struct inline_host *host,
					      struct inline_copy *copy)
{
	const struct line_row *found = NULL;

	array_for_each(row, &host->rows)
		if (row->address == site_link(copy->place.site).value && row->is_stmt &&
		    row->line == copy->place.line && (!found || row->view == copy->place.view))
			found = row;
	return found;
}

static bool ranges_touch(const struct inline_copy *copy, uint64_t address)
{
	return array_any(range, &copy->ranges,
			 address == range->start ||
				 (address > range->start && address < range->end));
}

/* The rest of a function that gcc split and inlined again is marked too, but is no call. */
static bool is_in_nested_copy(Dwarf_Die *parent, void *origin, uint64_t address, int levels)
{
	die_for_each_child(child, parent) {
		int tag = dwarf_tag(&child);
		struct link_address entry;

		if (tag == DW_TAG_inlined_subroutine && die_origin(&child).addr == origin &&
		    (dwarf_haspc(&child, address) > 0 ||
		     (die_entry(&child, &entry) && entry.value == address)))
			return true;
		if (levels && (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
		    is_in_nested_copy(&child, origin, address, levels - 1))
			return true;
	}
	return false;
}

/* What the marks of a copy look like. */
struct mark_pattern {
	const struct line_row *entry;
	/* In a function that a macro defines, each statement is at that position. Then a mark is
	 * known by the statement before it, which is this call's. */
	bool in_macro;
	const struct line_row *call;
};

static struct mark_pattern pattern_of(const struct inline_host *host, struct inline_copy *copy)
{
	struct mark_pattern pattern = { .entry = named_entry_row(host, copy) };
	const struct line_row *next = pattern.entry ? statement_from(host, pattern.entry, 1) : NULL;

	pattern.in_macro = next && rows_agree(next, pattern.entry);
	pattern.call = pattern.entry ? statement_from(host, pattern.entry, -1) : NULL;
	return pattern;
}

static bool follows_call(const struct inline_host *host, const struct mark_pattern *pattern,
			 const struct line_row *row)
{
	const struct line_row *before = statement_from(host, row, -1);

	return before && pattern->call && rows_agree(before, pattern->call) &&
	       !rows_agree(before, row);
}

/* How well @row fits as a mark of @copy; 0 if it is none. */
static int fit_of(const struct inline_host *host, struct inline_copy *copy,
		  const struct mark_pattern *pattern, const struct line_row *row)
{
	Dwarf_Die *scope = &copy->place.scope;

	if (!pattern->entry || !rows_agree(row, pattern->entry))
		return 0;
	if (is_named_entry(copy, row) ||
	    (row->address == pattern->entry->address && row->view == pattern->entry->view))
		return 3;
	if (!ranges_touch(copy, row->address) ||
	    is_in_nested_copy(scope, die_origin(scope).addr, row->address, DIE_DEPTH_LIMIT))
		return 0;
	return follows_call(host, pattern, row) ? 2 : !pattern->in_macro;
}

static void add_mark(const struct inline_host *host, struct entry_marks *marks,
		     struct link_address address, struct entry_mark mark)
{
	struct site site;

	if (image_site_at(host->function->image, address, &site))
		mark.insn = function_insn_at(host->function, site);
	if (mark.insn)
		array_push(marks, mark);
}

static void find_marks(const struct inline_host *host, struct entry_marks *marks)
{
	_free_ struct mark_pattern *patterns = xcalloc(host->count, sizeof(*patterns));

	for (size_t i = 0; i < host->count; i++) {
		struct inline_copy *copy = &host->copies[i];

		if (!copy_is_marked(copy))
			continue;
		patterns[i] = pattern_of(host, copy);
		if (!patterns[i].entry)
			add_mark(host, marks, site_link(copy->place.site),
				 (struct entry_mark){ .view = copy->place.view, .copy = copy });
	}
	array_for_each(row, &host->rows) {
		struct entry_mark mark = { .view = row->view };
		int best = 0;

		if (!row->is_stmt || row->line != host->copies->place.line)
			continue;
		for (size_t i = 0; i < host->count; i++) {
			int fit = fit_of(host, &host->copies[i], &patterns[i], row);

			/* Which copy it is of decides only whose variables are read. */
			mark.displaced = fit == best ? fit < 3 : mark.displaced && fit < best;
			if (fit > best) {
				best = fit;
				mark.copy = &host->copies[i];
			}
		}
		if (best)
			add_mark(host, marks, (struct link_address){ row->address }, mark);
	}
}

/* Whether a block ends in a test of the copy's own, or is no more than one arm of such tests. */
static bool is_decided_by_copy(const struct function *function, const struct inline_copy *copy,
			       const struct basic_block *block)
{
	const struct insn *last = block_last(function, block);

	if (!copy_covers(copy, last) || !insn_is_jump(last))
		return false;
	if (last->flow == FLOW_BRANCH)
		return true;
	array_for_each(before, &block->predecessors) {
		last = block_last(function, &function->blocks.items[*before]);
		if (last->flow != FLOW_BRANCH || !copy_covers(copy, last))
			return false;
	}
	return true;
}

/* Whether the copy's own code jumps back to the mark, with no statement of the caller's between. */
static bool starts_with_loop(const struct inline_host *host, const struct entry_mark *mark)
{
	const struct function *function = host->function;

	array_for_each(before, &function_block_of(function, mark->insn)->predecessors) {
		const struct insn *last = block_last(function, &function->blocks.items[*before]);

		if (last + 1 != mark->insn &&
		    is_decided_by_copy(function, mark->copy, &function->blocks.items[*before]) &&
		    (last == mark->insn || host_reaches_within(host, mark->copy, mark->insn, last)))
			return true;
	}
	return false;
}

static bool has_mark(const struct entry_marks *marks, const struct entry_mark *but,
		     const struct insn *insn)
{
	return array_any(mark, marks, mark != but && mark->insn == insn);
}

static bool body_follows(const struct inline_host *host, const struct entry_marks *marks,
			 const struct entry_mark *mark)
{
	const struct insn *insn = mark->insn;

	for (int i = 0; insn && i < INSN_REACH; i++, insn = host_next(host, insn)) {
		if (i && has_mark(marks, mark, insn))
			break;
		if (copy_covers(mark->copy, insn))
			return true;
	}
	return false;
}

static bool body_precedes(const struct inline_host *host, const struct entry_marks *marks,
			  const struct entry_mark *mark)
{
	const struct function *function = host->function;
	const struct basic_block *block;
	bool found = false;

	if (mark->insn == function->insns.items || host_next(host, mark->insn - 1) != mark->insn)
		return false;
	block = function_block_of(function, mark->insn - 1);
	for (const struct insn *insn = block_first(function, block); insn < mark->insn; insn++) {
		if (has_mark(marks, mark, insn))
			return false;
		found |= copy_covers(mark->copy, insn);
	}
	return found;
}

/* Whether all that enters the copy's loop comes from the instruction before it, and all from there.
 */
static bool is_only_way_in(const struct inline_host *host, const struct entry_mark *mark)
{
	const struct function *function = host->function;

	array_for_each(before, &function_block_of(function, mark->insn)->predecessors) {
		const struct insn *last = block_last(function, &function->blocks.items[*before]);

		if (last + 1 != mark->insn && !copy_covers(mark->copy, last))
			return false;
	}
	return mark->insn > function->insns.items && host_next(host, mark->insn - 1) == mark->insn;
}

static void settle_side(const struct inline_host *host, const struct entry_marks *marks,
			struct entry_mark *mark)
{
	bool loops = starts_with_loop(host, mark);

	if (!loops && body_follows(host, marks, mark))
		return;
	if (loops ? copy_is_void(mark->copy) && is_only_way_in(host, mark)
		  : body_precedes(host, marks, mark)) {
		mark->insn--;
		mark->displaced = true;
	} else {
		mark->doubt =
			loops ? AT_LOOP_HEAD
			      : "that inlined copy has no code at its start, which other paths reach too";
	}
}

static bool leads_to_mark(const struct inline_host *host, const struct entry_marks *marks,
			  const struct entry_mark *from, const struct insn *insn)
{
	for (int i = 0; insn && i < INSN_REACH; i++, insn = host_next(host, insn)) {
		if (array_any(mark, marks,
			      mark != from && mark->insn == insn && mark->copy == from->copy))
			return true;
		if (copy_covers(from->copy, insn))
			break;
	}
	return false;
}

/* Where both arms of the caller's test have the call, one's mark may be lifted above the test. */
static void settle_lifted(const struct inline_host *host, const struct entry_marks *marks,
			  struct entry_mark *mark)
{
	const struct function *function = host->function;
	const struct basic_block *block = function_block_of(function, mark->insn), *unmarked = NULL;
	size_t marked = 0;

	for (const struct insn *insn = mark->insn; insn <= block_last(function, block); insn++)
		if (copy_covers(mark->copy, insn))
			return;
	if (block->successors.count != 2)
		return;
	array_for_each(next, &block->successors) {
		const struct basic_block *arm = &function->blocks.items[*next];

		if (leads_to_mark(host, marks, mark, block_first(function, arm)))
			marked++;
		else
			unmarked = arm;
	}
	if (marked == 1 && unmarked->predecessors.count == 1 &&
	    copy_covers(mark->copy, block_first(function, unmarked))) {
		*mark = (struct entry_mark){ block_first(function, unmarked), .copy = mark->copy,
					     .displaced = true };
	} else if (marked) {
		mark->doubt = "the compiler moved the start of that inlined copy ahead of a test";
	}
}

/* After cross-jumping, a body may be no more than a jump to the start of another. */
static void settle_merged(const struct inline_host *host, struct entry_marks *marks,
			  struct entry_mark *mark)
{
	const struct insn *insn = mark->insn;

	for (int i = 0; i < INSN_REACH; i++) {
		const struct insn *from = insn;

		if (host_has_effect(host, insn) || !(insn = host_next(host, insn)))
			return;
		array_for_each(other, marks) {
			if (other == mark || other->insn != insn || other->redundant)
				continue;
			if (from->flow != FLOW_JUMP || !function_joins_at(host->function, insn) ||
			    other->doubt)
				return;
			mark->redundant = true;
			other->displaced = true;
			return;
		}
	}
}

/* The first call or store after a mark, if no branch comes before it; else NULL. */
static const struct insn *effect_after(const struct inline_host *host,
				       const struct entry_mark *mark)
{
	const struct insn *insn = mark->insn;

	for (int i = 0; insn && i < INSN_REACH; i++, insn = host_next(host, insn))
		if (host_has_effect(host, insn))
			return insn;
	return NULL;
}

/* Of several marks at a label, all but the last are what is left of bodies merged into this one. */
static void settle_piled(const struct inline_host *host, struct entry_mark *mark,
			 struct entry_mark *next)
{
	const struct insn *effect = effect_after(host, next);

	if (mark->insn != next->insn || !function_joins_at(host->function, mark->insn) || !effect ||
	    !copy_covers(next->copy, effect))
		return;
	mark->redundant = true;
	next->displaced |= mark->copy != next->copy;
}

static bool is_on_way_from_mark(const struct inline_host *host, const struct entry_marks *marks,
				const struct insn *wanted)
{
	array_for_each(mark, marks) {
		const struct insn *insn = mark->insn;

		for (int i = 0; insn && i < INSN_REACH && !host_has_effect(host, insn);
		     i++, insn = host_next(host, insn))
			if (insn == wanted)
				return true;
	}
	return false;
}

static bool is_joined_unmarked(const struct inline_host *host, const struct entry_marks *marks,
			       const struct entry_mark *mark, const struct insn *effect)
{
	const struct function *function = host->function;

	for (const struct insn *insn = mark->insn; insn != effect;) {
		const struct basic_block *block;

		insn = host_next(host, insn);
		block = function_block_of(function, insn);
		if (insn != block_first(function, block))
			continue;
		array_for_each(before, &block->predecessors)
			if (!is_on_way_from_mark(
				    host, marks,
				    block_last(function, &function->blocks.items[*before])))
				return true;
	}
	return false;
}

/*
 * Cross-jumping also drops a mark, and sends its path into another body just after that one's. All
 * their calls still pass the body's first effect.
 */
static void settle_joined(const struct inline_host *host, struct entry_marks *marks,
			  struct entry_mark *mark)
{
	const struct insn *effect = effect_after(host, mark);

	if (!effect || !any_copy_covers(host, effect) ||
	    !is_joined_unmarked(host, marks, mark, effect) ||
	    host_reaches_within(host, mark->copy, effect, effect))
		return;
	array_for_each(other, marks)
		if (!effect_after(host, other) &&
		    host_reaches_within(host, other->copy, other->insn, effect))
			return;
	array_for_each(other, marks)
		other->redundant |= other != mark && effect_after(host, other) == effect;
	mark->insn = effect;
	mark->view = 0;
	mark->displaced = true;
}

/* A call or store of the copy that control can reach without passing any mark. */
static void report_unmarked(const struct inline_host *host, const struct entry_marks *marks)
{
	const struct function *function = host->function;
	_free_ bool *closed = xcalloc(function->blocks.count, sizeof(*closed));
	_array_ struct block_indexes pending = {};

	array_for_each(mark, marks)
		closed[function_block_of(function, mark->insn) - function->blocks.items] = true;
	array_push(&pending, function->entry);
	while (pending.count) {
		uint32_t index = pending.items[--pending.count];
		const struct basic_block *block = &function->blocks.items[index];
		bool reported = false;

		if (closed[index])
			continue;
		closed[index] = true;
		for (uint32_t at = block->first; at < block->end && !reported; at++) {
			const struct insn *insn = &function->insns.items[at];

			for (size_t i = 0; i < host->count && !reported; i++) {
				struct inline_copy *copy = &host->copies[i];

				reported = copy_covers(copy, insn) && copy_is_marked(copy) &&
					   host_has_effect(host, insn);
				if (reported)
					copy_add_entry(host, copy, insn)->unwanted =
						"code of that inlined copy is also reached by a path "
						"on which the compiler marks no call";
			}
		}
		for (size_t i = 0; !reported && !block->guessed && i < block->successors.count; i++)
			array_push(&pending, block->successors.items[i]);
	}
}

void inline_entries_by_marks(const struct inline_host *host)
{
	_array_ struct entry_marks marks = {};

	find_marks(host, &marks);
	array_for_each(mark, &marks)
		if (function_joins_at(host->function, mark->insn))
			settle_side(host, &marks, mark);
	array_for_each(mark, &marks)
		if (!mark->doubt)
			settle_lifted(host, &marks, mark);
	for (size_t i = 1; i < marks.count; i++)
		settle_piled(host, &marks.items[i - 1], &marks.items[i]);
	array_for_each(mark, &marks)
		if (!mark->doubt && !mark->redundant)
			settle_merged(host, &marks, mark);
	array_for_each(mark, &marks)
		if (!mark->doubt && !mark->redundant)
			settle_joined(host, &marks, mark);
	array_for_each(mark, &marks) {
		struct place *place;

		if (mark->redundant)
			continue;
		place = copy_add_entry(host, mark->copy, mark->insn);
		place->view = mark->view;
		place->unreadable = mark->displaced ? NOT_AT_ENTRY : NULL;
		place->unwanted = mark->doubt;
	}
	report_unmarked(host, &marks);
}
