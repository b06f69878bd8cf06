#include "symbols/values/schedule.h"

#include "symbols/code/insn.h"
#include "symbols/values/assignment.h"

/* The instructions around a place that the scheduler was free to mix. */
struct region {
	struct value_context *context;
	const struct place *place;
	const struct variable *variable; /* that is asked for */
	struct bits part;
	const struct insn *first, *at, *last;
};

static bool find_region(struct region *region)
{
	const struct place *place = region->place;
	const struct basic_block *block;
	const struct function *function;
	const struct insn *at;

	if (error_ignore(function_decode(place->image, place->symbol, &function)))
		return false;
	at = function_insn_at(function, place->site);
	if (!at)
		return false;
	block = function_block_of(function, at);
	region->first = region->at = region->last = at;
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

static const struct insn *last_write(const struct region *region, const struct home *home)
{
	for (const struct insn *insn = region->at; insn-- > region->first;)
		if (writes_home(insn, home))
			return insn;
	return NULL;
}

/* Whether the line or the inlined copy itself, ahead of the place, computed what the home holds. */
static bool is_computed_ahead(const struct region *region, const struct home *home)
{
	const struct insn *write = last_write(region, home);
	Dwarf_Die copy = region->place->scope;

	if (!write || !region->place->entry)
		return write && computes_on_line(region->place, write);
	return write->effect != EFFECT_COPY && dwarf_haspc(&copy, insn_address(write)) > 0;
}

static bool home_near(const struct region *region, struct site site, struct home *home)
{
	struct place place = *region->place;

	place.site = site;
	place.view = 0;
	return !home_at(region->context, &place, region->variable, region->part, home);
}

/* Whether the variable came to its home, ahead of the place, by what may be the line's own
 * assignment. */
static bool may_be_assigned(const struct region *region, const struct home *home)
{
	const struct insn *before = insn_ending_at(region, home->range.start), *write;
	struct home old;

	if (!before || !home_near(region, before->site, &old) ||
	    location_equal(&old.location, &home->location))
		return false;
	write = last_write(region, home);
	if (!write)
		return home->cell.dwarf_register != image_arch(region->place->image)->results[0];
	if (write->effect == EFFECT_COPY)
		return write->source == NO_REGISTER ||
		       (write->source != old.cell.dwarf_register &&
			place_line_of(region->place, write->site) >= region->place->line);
	return place_line_of(region->place, write->site) >= region->place->line;
}

/* Whether the variable moves, after the place, for what may be an earlier assignment. */
static bool may_be_late(const struct region *region, const struct home *home)
{
	const struct insn *end = insn_ending_at(region, home->range.end);
	const struct place *place = region->place;
	Dwarf_Die copy = place->scope;
	struct home next;
	int line;

	if (!end || end->flow != FLOW_NEXT || writes_home(end, home) ||
	    !home_near(region, insn_end(end), &next) ||
	    location_equal(&next.location, &home->location))
		return false;
	if (place->entry)
		return !writes_home(end, &next) ||
		       (dwarf_haspc(&copy, insn_address(end)) <= 0 &&
			(end->effect != EFFECT_COPY || end->source != home->cell.dwarf_register));
	line = place_line_of(place, end->site);
	return line < place->line || (line == place->line && !writes_home(end, &next));
}

const char *schedule_doubt(struct value_context *context, const struct variable *variable,
			   struct bits part, const struct home *home)
{
	const struct place *place = context->place;
	struct region region = { context, place, variable, .part = part };

	if (!image_arch(place->image)->schedules_after_allocation || home->whole_scope ||
	    is_compiled_by_gcc(place) || place_is_call_entry(place) || !find_region(&region))
		return NULL;
	if (may_be_early(&region, home))
		return "may not have reached its register yet, since the compiler reordered the instructions here";
	if ((place->entry ? place->inlined : place->function_line) &&
	    (is_computed_ahead(&region, home) || may_be_late(&region, home) ||
	     (!place->entry && may_be_assigned(&region, home))))
		return "changes among instructions that the compiler reordered, and the debug data does not say whether before this place or after it";
	return NULL;
}
