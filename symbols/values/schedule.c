#include "symbols/values/schedule.h"

#include "symbols/code/insn.h"
#include "symbols/values/assignment.h"

/* The instructions around a place that the scheduler was free to mix. */
struct region {
	const struct place *place;
	const struct insn *first, *at, *last;
};

static bool find_region(const struct place *place, struct region *region)
{
	const struct basic_block *block;
	const struct function *function;
	const struct insn *at;

	if (error_ignore(function_decode(place->image, place->symbol, &function)))
		return false;
	at = function_insn_at(function, place->site);
	if (!at)
		return false;
	block = function_block_of(function, at);
	*region = (struct region){ place, at, at, at };
	while (region->first > block_first(function, block) && region->first[-1].flow == FLOW_NEXT)
		region->first--;
	while (region->last < block_last(function, block) && region->last->flow == FLOW_NEXT)
		region->last++;
	return true;
}

static bool writes_home(const struct insn *insn, const struct home *home)
{
	int number = home->cell.dwarf_register;

	return insn->flow == FLOW_NEXT && home->cell.size && number >= 0 &&
	       number < GENERAL_REGISTERS && insn->writes >> number & 1;
}

static const struct insn *insn_ending_at(const struct region *region, struct link_address address)
{
	for (const struct insn *insn = region->first; insn <= region->last; insn++)
		if (insn_address(insn) + insn->size == address.value)
			return insn;
	return NULL;
}

/* The write that seems to end the variable's stay in a register may be the one that begins it. */
static bool may_be_early(const struct region *region, const struct home *home)
{
	const struct insn *before = insn_ending_at(region, home->range.start);
	const struct insn *end = insn_ending_at(region, home->range.end);

	return before && end && !writes_home(before, home) && writes_home(end, home);
}

/* Whether the line or the inlined copy itself, ahead of the place, computed what the register
 * holds. */
static bool is_computed_ahead(const struct region *region, const struct home *home)
{
	const struct place *place = region->place;
	Dwarf_Die copy = place->scope;

	for (const struct insn *insn = region->at; insn-- > region->first;) {
		if (!writes_home(insn, home))
			continue;
		if (!place->entry)
			return place->function_line && computes_on_line(place, insn);
		return place->inlined && insn->effect != EFFECT_COPY &&
		       dwarf_haspc(&copy, insn_address(insn)) > 0;
	}
	return false;
}

/* Whether the variable moves, after the place, for what may be an earlier line's assignment. */
static bool may_be_late(const struct region *region, struct value_context *context,
			const struct variable *variable, struct bits part, const struct home *home)
{
	const struct insn *end = insn_ending_at(region, home->range.end);
	struct place later = *region->place;
	struct home next;
	int line;

	if (!end || end->flow != FLOW_NEXT || writes_home(end, home))
		return false;
	later.site = insn_end(end);
	if (home_at(context, &later, variable, part, &next) ||
	    location_equal(&next.location, &home->location))
		return false;
	line = place_line_of(region->place, end->site);
	return line < later.line || (line == later.line && !writes_home(end, &next));
}

const char *schedule_doubt(struct value_context *context, const struct variable *variable,
			   struct bits part, const struct home *home)
{
	const struct place *place = context->place;
	struct region region;

	if (!image_arch(place->image)->schedules_after_allocation || home->whole_scope ||
	    is_compiled_by_gcc(place) || place_is_call_entry(place) || !find_region(place, &region))
		return NULL;
	if (may_be_early(&region, home))
		return "may not have reached its register yet, since the compiler reordered the instructions here";
	if (is_computed_ahead(&region, home) ||
	    (place->function_line && !place->entry &&
	     may_be_late(&region, context, variable, part, home)))
		return "changes among instructions that the compiler reordered, and the debug data does not say whether before this place or after it";
	return NULL;
}
