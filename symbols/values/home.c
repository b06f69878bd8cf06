#include "symbols/values/home.h"

#include <dwarf.h>
#include <string.h>

#include "symbols/values/location_list.h"

#define WORD 8

void context_free(struct value_context *context)
{
	dataflow_free(context->flow);
}

const struct dataflow *context_flow(struct value_context *context)
{
	if (!context->decoded)
		context->flow = dataflow_new(context->place->image, context->place->symbol);
	context->decoded = true;
	return context->flow;
}

/* The compiled function, also if the place is in a copy that is inlined into it. */
static bool compiled_function(const struct place *place, Dwarf_Die *function)
{
	*function = place->scope;
	if (function->addr && dwarf_tag(function) != DW_TAG_subprogram)
		image_function_die(place->image, place->site, function);
	return function->addr;
}

static bool prologue_end(const struct place *place, struct site *end)
{
	_free_ Dwarf_Addr *ends = NULL;
	Dwarf_Die function;

	return compiled_function(place, &function) &&
	       dwarf_entry_breakpoints(&function, &ends) > 0 &&
	       image_site_at(place->image, (struct link_address){ ends[0] }, end);
}

bool is_in_prologue(const struct place *place, struct site site)
{
	struct site start = place->symbol->site, end;

	if (symbol_role(place->symbol->name) == ROLE_COLD)
		return false;
	return site_equal(site, start) ||
	       (prologue_end(place, &end) && site.section == start.section &&
		end.section == start.section && site.offset > start.offset &&
		site.offset < end.offset);
}

bool is_compiled_by_gcc(const struct place *place)
{
	Dwarf_Die scope = place->scope, unit;
	Dwarf_Attribute value;
	const char *producer = scope.addr && dwarf_diecu(&scope, &unit, NULL, NULL)
				       ? dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &value))
				       : NULL;

	return producer && str_starts(producer, "GNU ");
}

/* Location lists and call sites both come from gcc's variable tracking. */
static bool shows_tracking(Dwarf_Die *scope, int depth)
{
	die_for_each_child(child, scope) {
		int tag = dwarf_tag(&child);
		Dwarf_Attribute location;

		if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site ||
		    (dwarf_attr(&child, DW_AT_location, &location) && location_is_list(&location)))
			return true;
		if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
		    depth < DIE_DEPTH_LIMIT && shows_tracking(&child, depth + 1))
			return true;
	}
	return false;
}

static bool has_tracked_variables(const struct place *place)
{
	Dwarf_Die function;

	return !is_compiled_by_gcc(place) ||
	       (compiled_function(place, &function) && shows_tracking(&function, 0));
}

/* gcc does not track a pointer that the convention made, to what is passed by reference. */
bool home_is_tracked(const struct place *place, const struct home *home)
{
	const struct arch *arch = image_arch(place->image);
	int number = home->location.dwarf_register;

	if (!home->whole_scope)
		return true;
	return has_tracked_variables(place) &&
	       !(is_compiled_by_gcc(place) && location_reads_memory(&home->location) &&
		 number != arch->stack_pointer && number != arch->frame_pointer);
}

/*
 * clang counts from the stack pointer as the prologue leaves it, also before that and while it
 * pushes a call's arguments. gcc does so only in a frame that it has aligned.
 */
static struct content settled_stack_pointer(const struct dataflow *flow, const struct place *place)
{
	const struct arch *arch = image_arch(place->image);
	struct content content = {};
	struct site end;

	if (is_compiled_by_gcc(place)) {
		content = dataflow_settled(flow, arch->stack_pointer, false);
		return content.origin == ANCHOR_FRAME ? (struct content){} : content;
	}
	if (prologue_end(place, &end))
		content = dataflow_content(flow, end, arch->stack_pointer);
	/* The frame may be made later, and only on the paths that need it. */
	if (content.kind && content.origin == ANCHOR_FRAME &&
	    content.offset == -arch->frame_at_entry)
		return dataflow_settled(flow, arch->stack_pointer, true);
	return content;
}

/* Beside a link register, the frame's record may lie anywhere in it. */
static bool is_frame_pointer(const struct arch *arch, int number, struct content first)
{
	return arch_has_link_register(arch) ? number == arch->frame_pointer
					    : first.offset == -2 * arch->frame_at_entry;
}

/* The address that a register is meant to hold, if it is one that the frame is counted from. */
static struct content frame_register(struct value_context *context, const struct place *place,
				     const struct home *home)
{
	const struct arch *arch = image_arch(place->image);
	bool is_exact = !home->whole_scope && is_compiled_by_gcc(place);
	int number = home->location.dwarf_register;
	struct content content;

	if (number >= arch->register_count || !(arch->callee_saved >> number & 1) ||
	    (!location_reads_memory(&home->location) && !home->location.addend) ||
	    (is_exact && !home->range.is_new) || !context_flow(context))
		return (struct content){};
	if (is_exact)
		return dataflow_content(context->flow, place->site, number);
	if (number == arch->stack_pointer)
		return settled_stack_pointer(context->flow, context->place);
	content = dataflow_settled(context->flow, number, false);
	if (content.origin == ANCHOR_FRAME ? is_frame_pointer(arch, number, content)
					   : home->whole_scope)
		return content;
	return (struct content){};
}

static void find_cell(struct value_context *context, const struct place *place,
		      const struct variable *variable, struct bits part, struct home *home)
{
	struct location *location = &home->location;
	uint64_t bytes = (location->shift + (location->width ?: part.size) + 7) / 8;
	struct content address = { .kind = CONTENT_STACK };
	struct cell *cell = &home->cell;

	if (location->base == BASE_REGISTER)
		address = frame_register(context, place, home);
	else if (location->base != BASE_FRAME)
		return;
	if (address.kind != CONTENT_STACK) {
		cell->dwarf_register = location->dwarf_register;
		cell->size = location_reads_memory(location) ? WORD : bytes;
		return;
	}
	address.offset = (int64_t)((uint64_t)address.offset + *location_first_offset(location));
	cell->dwarf_register = -1;
	cell->address = address;
	cell->size = location->load_count ? WORD : bytes;
	cell->variable_start =
		(int64_t)((uint64_t)address.offset - (location->load_count ? 0 : part.offset / 8));
	cell->variable_end = (int64_t)((uint64_t)cell->variable_start +
				       (location->load_count ? WORD : type_size(variable->type)));
}

const char *home_at(struct value_context *context, const struct place *place,
		    const struct variable *variable, struct bits part, struct home *home)
{
	struct expression expression;
	Dwarf_Die die = variable->die;
	Dwarf_Attribute value;
	const char *why;

	*home = (struct home){};
	if (!dwarf_hasattr_integrate(&die, DW_AT_location))
		return dwarf_attr_integrate(&die, DW_AT_const_value, &value)
			       ? constant_locate(&value, part, &home->location)
			       : WHY_OPTIMISED_OUT;
	if (!location_expression_at(place, &die, &expression))
		return WHY_OPTIMISED_OUT;
	home->whole_scope = !location_is_list(&expression.attribute);
	home->range = expression.range;
	why = expression_locate(place, &expression, part, &home->location);
	if (!why)
		find_cell(context, place, variable, part, home);
	return why;
}

bool home_is_in_own_frame(const struct home *home)
{
	return home->cell.size && home->cell.dwarf_register < 0 &&
	       (home->cell.address.origin != ANCHOR_FRAME || home->cell.address.offset < 0);
}

struct location home_before_filling(const struct home *home, const struct cell_history *history)
{
	struct location location = home->location;

	location.base = BASE_ENTRY_VALUE;
	location.dwarf_register = history->origin;
	if (home->cell.dwarf_register >= 0)
		return location;
	if (location.load_count) {
		memmove(location.loads, location.loads + 1,
			--location.load_count * sizeof(*location.loads));
	} else {
		location.in_memory = false;
		location.addend = 0;
		location.shift += history->origin_shift;
	}
	return location;
}
