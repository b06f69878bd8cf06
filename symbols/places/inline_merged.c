/*
 * Cross-jumping can replace all of a duplicate by a jump to the same instruction of another
 * statement. The debug data then has no trace of it, and the only sign is that instruction.
 */
#include <dwarf.h>

#include "symbols/code/insn.h"
#include "symbols/places/inline_private.h"

static const struct insn *first_effect(const struct inline_host *host, struct inline_copy *copy,
				       const struct place *entry)
{
	const struct insn *insn = function_insn_at(host->function, entry->site);

	for (int i = 0; insn && i < INSN_REACH; i++, insn = host_next(host, insn))
		if (copy_covers(copy, insn) && host_has_effect(host, insn))
			return insn;
	return NULL;
}

static bool same_operation(const struct insn *a, const struct insn *b)
{
	if (a->flow != b->flow || !site_equal(a->target, b->target) ||
	    !str_equal(a->target_name ?: "", b->target_name ?: "") ||
	    a->target_offset != b->target_offset)
		return false;
	if (a->flow != FLOW_NEXT)
		return !a->indirect && !b->indirect;
	return a->effect == b->effect && a->memory.size == b->memory.size &&
	       a->constant == b->constant &&
	       (a->source == NO_REGISTER) == (b->source == NO_REGISTER) &&
	       (a->target.section || a->target_name ||
		(a->memory.displacement == b->memory.displacement && a->source == b->source));
}

/* Whether @insn is the first effect after a join, and works on what each path brings. */
static bool is_shared(const struct inline_host *host, const struct basic_block *block,
		      const struct insn *insn)
{
	int input = insn->flow == FLOW_NEXT ? insn->source
					    : image_arch(host->function->image)->arguments[0];

	if (block->predecessors.count < 2 || input == NO_REGISTER)
		return false;
	while (insn-- > block_first(host->function, block))
		if (insn->writes & 1U << input || host_has_effect(host, insn))
			return false;
	return true;
}

static bool entry_leads_to(const struct inline_host *host, const struct insn *effect)
{
	for (size_t i = 0; i < host->count; i++) {
		array_for_each(entry, &host->copies[i].entries) {
			const struct insn *insn = function_insn_at(host->function, entry->site);

			for (int steps = 0;
			     insn && steps < INSN_REACH && !host_has_effect(host, insn); steps++)
				insn = host_next(host, insn);
			if (insn == effect)
				return true;
		}
	}
	return false;
}

/* Whether the copy does nothing else that would have left a trace. */
static bool is_only_effect(const struct inline_host *host, const struct inline_copy *copy,
			   const struct insn *effect)
{
	array_for_each(insn, &host->function->insns)
		if ((insn->flow == FLOW_BRANCH ||
		     (host_has_effect(host, insn) && !same_operation(insn, effect))) &&
		    copy_covers(copy, insn))
			return false;
	return true;
}

static void report_like(const struct inline_host *host, struct inline_copy *copy,
			const struct insn *effect)
{
	const struct function *function = host->function;

	array_for_each(block, &function->blocks)
		for (const struct insn *insn = block_first(function, block);
		     insn <= block_last(function, block); insn++)
			if (same_operation(insn, effect) &&
			    (is_shared(host, block, insn) || !host_row_of(host, insn)->line) &&
			    !any_copy_covers(host, insn) && !entry_leads_to(host, insn))
				copy_add_entry(host, copy, insn)->unwanted =
					"the compiler may have merged an inlined copy into this "
					"instruction of another statement";
}

static bool can_follow(const struct inline_host *host, const struct place *from,
		       const struct place *to)
{
	const struct insn *first = function_insn_at(host->function, from->site),
			  *last = function_insn_at(host->function, to->site);

	return first && last && host_reaches_within(host, NULL, first, last);
}

static bool starts_alike(const struct inline_host *host, const struct inline_copy *copy,
			 const struct place *entry)
{
	const struct line_row *row =
		host_row_of(host, function_insn_at(host->function, entry->site));

	return array_any(insn, &host->function->insns,
			 copy_covers(copy, insn) && rows_agree(host_row_of(host, insn), row));
}

/*
 * clang gives the code that two calls had in common a copy of its own, called from no line. What is
 * left of them then comes before or after that, and is no second call.
 */
static void doubt_remainders(const struct inline_host *host, struct inline_copy *first,
			     struct inline_copy *second)
{
	Dwarf_Die *a = &first->place.scope, *b = &second->place.scope;

	/* Some builds have no columns at all. */
	if (die_number(a, DW_AT_call_line, 0) && die_number(b, DW_AT_call_line, 0) &&
	    !die_number(a, DW_AT_call_column, 0) == !die_number(b, DW_AT_call_column, 0))
		return;
	array_for_each(later, &second->entries)
		array_for_each(earlier, &first->entries)
			if (!later->unwanted && !earlier->unwanted &&
			    !starts_alike(host, second, earlier) &&
			    can_follow(host, earlier, later))
				later->unwanted =
					"that inlined copy shares code with another, in which its calls may start";
}

void inline_report_merged(const struct inline_host *host)
{
	struct inline_copy *end = host->copies + host->count;

	for (struct inline_copy *first = host->copies; first < end; first++)
		for (struct inline_copy *second = host->copies; second < end; second++)
			if (first != second && !copy_is_marked(first) && !copy_is_marked(second))
				doubt_remainders(host, first, second);
	for (size_t i = 0; i < host->count; i++) {
		struct inline_copy *copy = &host->copies[i];
		const struct insn *effect =
			copy->entries.count ? first_effect(host, copy, copy->entries.items) : NULL;

		if (effect && is_only_effect(host, copy, effect))
			report_like(host, copy, effect);
	}
}
