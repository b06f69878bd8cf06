/* Where a value is at a place: the debug data's answer, checked against the function's code. */
#include <dwarf.h>
#include <sys/param.h>

#include "symbols/code/unwind.h"
#include "symbols/values/assignment.h"
#include "symbols/values/binding.h"
#include "symbols/values/convention.h"
#include "symbols/values/location_list.h"
#include "symbols/values/schedule.h"

#define CLAIMED_BYTES_MAX 64
#define WHY_NOT_YET "has no value yet here"
#define WHY_NOT_STORED "may not have been stored yet where the debug data puts it"
#define WHY_ARRIVAL "has not reached its place yet, and where it is passed is not certain"
#define WHY_UNTRACKED \
	"may have left its register here: the compiler did not track this function's variables"

/* One part of one variable, while it is looked for. */
struct query {
	struct value_context *context;
	const struct place *place;
	const struct variable *variable;
	struct bits part;
	struct home home;
	const struct arch *arch;
};

static bool is_at_start(const struct place *place)
{
	return site_equal(place->site, place->symbol->site) &&
	       symbol_role(place->symbol->name) != ROLE_COLD;
}

/* Not of an inlined copy. */
static bool is_passed(const struct query *query)
{
	Dwarf_Die scope = query->place->scope;

	return query->variable->parameter &&
	       (!scope.addr || dwarf_tag(&scope) == DW_TAG_subprogram);
}

static bool as_passed(struct query *query, struct location *location)
{
	return is_passed(query) &&
	       parameter_as_passed(query->context, query->variable, query->part, location);
}

/* Counts from a register that holds an address with the same anchor. */
static bool rebase(struct query *query, struct content address, struct location *location)
{
	const struct dataflow *flow = context_flow(query->context);
	int holder = flow ? dataflow_holder(flow, query->place->site, address) : -1;

	if (holder < 0)
		return false;
	location->base = BASE_REGISTER;
	location->dwarf_register = holder;
	*location_first_offset(location) = address.offset;
	location_move_base(location,
			   -(uint64_t)dataflow_content(flow, query->place->site, holder).offset);
	return true;
}

static const char *resolve_frame(struct query *query, struct location *location)
{
	struct content address = { .kind = CONTENT_STACK,
				   .offset = *location_first_offset(location) };
	int64_t offset = query->arch->frame_at_entry;

	location->dwarf_register = query->arch->stack_pointer;
	if (!is_at_start(query->place)) {
		if (!frame_address_at(query->place->image, query->place->site,
				      &location->dwarf_register, &offset))
			return rebase(query, address, location)
				       ? NULL
				       : "is in a stack frame that no register points to here";
	}
	location->base = BASE_REGISTER;
	location_move_base(location, offset);
	return NULL;
}

static const char *resolve_entry_value(struct query *query, struct location *location)
{
	bool whole = location_reads_memory(location) || location->addend;
	struct content wanted = {
		.kind = CONTENT_ENTRY,
		.origin = location->dwarf_register,
		.size = whole ? sizeof(uint64_t)
			      : (location->shift + (location->width ?: query->part.size) + 7) / 8,
	};
	const struct dataflow *flow;

	location->base = BASE_REGISTER;
	if (place_is_call_entry(query->place) ||
	    !arch_register_name(query->arch, location->dwarf_register))
		return NULL;
	flow = context_flow(query->context);
	location->dwarf_register = flow ? dataflow_holder(flow, query->place->site, wanted) : -1;
	return location->dwarf_register < 0 ? WHY_OPTIMISED_OUT : NULL;
}

/* The home itself, counted from a register that is right at this very instruction. */
static const char *in_stack_home(struct query *query, struct location *location)
{
	struct content address = query->home.cell.address;

	*location = query->home.location;
	if (address.origin != ANCHOR_FRAME)
		return rebase(query, address, location) ? NULL : WHY_NOT_YET;
	location->base = BASE_FRAME;
	*location_first_offset(location) = address.offset;
	return NULL;
}

/* A parameter that, on some path to here, has not been stored in its home. */
static const char *on_its_way(struct query *query, const struct cell_history *history,
			      struct location *location)
{
	const struct place *place = query->place;
	bool is_copied = history->origin >= 0;

	if (!home_is_in_own_frame(&query->home)) {
		if (history->states & CELL_CHANGED || !history->writers)
			return in_stack_home(query, location);
		/* Some conventions have the caller leave room for what it passes in registers. */
		if (as_passed(query, location))
			return NULL;
		if (!is_copied)
			return in_stack_home(query, location);
	} else if (history->states & CELL_CHANGED ||
		   (!is_copied && !is_in_prologue(place, place->site))) {
		return WHY_NOT_STORED;
	} else if (!is_copied || !is_in_prologue(place, history->filled_at)) {
		return as_passed(query, location) ? NULL : WHY_ARRIVAL;
	}
	*location = home_before_filling(&query->home, history);
	return NULL;
}

/*
 * gcc can bind a variable to the slot that its value is going to be spilled to, and then takes the
 * spill for the end of it. The slot holds something older until then.
 */
static bool awaits_spill(struct query *query)
{
	const struct home *home = &query->home;

	return !home->whole_scope && home->range.is_new && is_compiled_by_gcc(query->place) &&
	       context_flow(query->context) &&
	       dataflow_ends_in_store(query->context->flow, &home->cell, home->range.start,
				      home->range.end);
}

/* gcc can also go on giving a slot as a word's home after it has spilled an int there. */
static bool is_torn(struct query *query)
{
	const struct home *home = &query->home;

	return !home->whole_scope && home->cell.size == sizeof(uint64_t) &&
	       is_compiled_by_gcc(query->place) &&
	       !type_is_aggregate(type_strip(query->variable->type)) &&
	       context_flow(query->context) &&
	       dataflow_history(query->context->flow, &home->cell, query->place->site).states &
		       CELL_TORN;
}

/* One location for the whole scope is stated also for the code that has yet to store there. */
static const char *check_stack_home(struct query *query, struct location *location)
{
	const struct place *place = query->place;
	struct cell_history history = { .origin = -1 };
	Dwarf_Die die = query->variable->die;

	if (location_reads_memory(&query->home.location) && awaits_spill(query))
		return WHY_NOT_STORED;
	if (location_reads_memory(&query->home.location) && is_torn(query))
		return WHY_OPTIMISED_OUT;
	if (!location_reads_memory(&query->home.location) ||
	    (!query->home.whole_scope &&
	     !(is_at_start(place) && home_is_in_own_frame(&query->home))))
		return in_stack_home(query, location);
	if (context_flow(query->context))
		history = dataflow_history(query->context->flow, &query->home.cell, place->site);
	if (!history.states && is_in_prologue(place, place->site))
		history.states = CELL_UNWRITTEN;
	if (!(history.states & CELL_UNWRITTEN))
		return in_stack_home(query, location);
	/* What a lambda has captured is reached through its hidden parameter. */
	if (is_passed(query) || (query->home.location.load_count && history.origin >= 0 &&
				 dwarf_hasattr_integrate(&die, DW_AT_artificial)))
		return on_its_way(query, &history, location);
	if (history.states == CELL_UNWRITTEN && home_is_in_own_frame(&query->home))
		return WHY_NOT_YET;
	return in_stack_home(query, location);
}

/* Without tracking, gcc names the register that it allotted, whatever else that is used for. */
static const char *check_register_home(struct query *query, struct location *location)
{
	const struct place *place = query->place;
	struct cell_history history = { .origin = -1 };

	*location = query->home.location;
	if (!arch_register_name(query->arch, location->dwarf_register) ||
	    home_is_tracked(place, &query->home))
		return NULL;
	if (location->dwarf_register == query->arch->stack_pointer)
		return !is_in_prologue(place, place->site) || as_passed(query, location)
			       ? NULL
			       : WHY_NOT_YET;
	if (context_flow(query->context))
		history = dataflow_history(query->context->flow, &query->home.cell, place->site);
	if (history.states && !history.writers)
		return NULL;
	if (history.writers == 1 && !(history.states & CELL_UNWRITTEN) && history.states &&
	    (!is_passed(query) || history.states == CELL_FILLED) &&
	    query->arch->callee_saved >> location->dwarf_register & 1)
		return NULL;
	if (!is_passed(query))
		return history.states == CELL_UNWRITTEN ? WHY_NOT_YET : WHY_UNTRACKED;
	if (!place_is_call_entry(place) && (!history.states || history.states & CELL_CHANGED))
		return WHY_UNTRACKED;
	if (!as_passed(query, location)) {
		if (history.origin < 0 ||
		    !(query->arch->callee_saved >> query->home.cell.dwarf_register & 1))
			return WHY_UNTRACKED;
		*location = home_before_filling(&query->home, &history);
	}
	/* It was filled, but with something else. */
	return history.states & CELL_FILLED && history.origin != location->dwarf_register
		       ? WHY_UNTRACKED
		       : NULL;
}

/* The register whose entry value a part of a parameter is, where its list first has it; or -1. */
static int first_seen_from(struct value_context *context, const struct variable *parameter,
			   struct bits part, struct location *location)
{
	struct place later = *context->place;
	Dwarf_Die die = parameter->die;
	struct content content;
	struct home home;

	if (home_at(context, &later, parameter, part, &home)) {
		later.entry = false;
		later.function_line = 0;
		if (!location_list_next(&die, later.site, &later.site) ||
		    home_at(context, &later, parameter, part, &home))
			return -1;
	}
	*location = home.location;
	if (location->base != BASE_REGISTER || location_reads_memory(location) ||
	    location->addend || !context_flow(context))
		return -1;
	content = dataflow_content(context->flow, later.site, location->dwarf_register);
	return content.kind == CONTENT_ENTRY && content.size >= home.cell.size ? (int)content.origin
									       : -1;
}

/* Whether another parameter, or a member of one, comes from that register too. */
static bool is_claimed(struct query *query, int origin)
{
	_array_ struct variable_list parameters = {};
	struct location unused;

	place_parameters(query->place, &parameters);
	array_for_each(other, &parameters) {
		uint64_t bits = MIN(type_size(other->type), CLAIMED_BYTES_MAX) * 8;

		for (struct bits byte = { 0, 8 }; byte.offset < bits; byte.offset += 8)
			if ((other->position != query->variable->position ||
			     byte.offset - query->part.offset >= query->part.size) &&
			    first_seen_from(query->context, other, byte, &unused) == origin)
				return true;
	}
	return false;
}

/*
 * A clone can take a struct's members one by one, and gcc describes each only once the code has
 * moved it. If two parameters lead back to one register, one was assigned the other.
 */
static bool as_first_seen(struct query *query, struct location *location)
{
	int origin =
		is_passed(query) && symbol_role(query->place->symbol->name) == ROLE_CLONE &&
				type_kind(type_strip(query->variable->type)) == TYPE_STRUCT
			? first_seen_from(query->context, query->variable, query->part, location)
			: -1;

	location->dwarf_register = origin;
	return origin >= 0 && !is_claimed(query, origin);
}

/* Any caller can pass any value, so a constant from the entry on is one that is assigned later. */
static bool is_assigned_early(const struct query *query)
{
	const struct place *place = query->place;

	return query->home.location.base == BASE_CONSTANT && is_passed(query) &&
	       place->symbol->global &&
	       (place_is_call_entry(place) ||
		(!is_compiled_by_gcc(place) &&
		 query->home.range.start.value <= site_link(place->symbol->site).value));
}

static const char *from_symbol(struct query *query, struct location *location)
{
	Dwarf_Die die = query->variable->die;
	const char *why = binding_of_external(query->place, &die, location);

	location_move_into(location, query->part);
	return why;
}

static const char *find(struct query *query, struct location *location)
{
	struct variable variable = *query->variable;
	Dwarf_Die declared = variable.die;
	struct link_address address;
	const char *why;

	if (!declared.addr)
		return as_passed(query, location) ? NULL
						  : "is passed in a way that BTF does not tell";
	if (!variable.parameter &&
	    !binding_definition(query->place, &declared, variable.global, &variable.die) &&
	    dwarf_hasattr_integrate(&declared, DW_AT_external))
		return from_symbol(query, location);
	why = home_at(query->context, query->place, &variable, query->part, &query->home);
	if (why)
		return place_is_call_entry(query->place) && (as_passed(query, location) ||
							     as_first_seen(query, location))
			       ? NULL
			       : why;
	if (line_may_have_assigned(query->context, &variable, query->part, &query->home))
		return "changes at this very address, and the debug data does not say whether before the line or in it";
	why = schedule_doubt(query->context, &variable, query->part, &query->home);
	if (why)
		return why;
	if (parameter_may_be_another(query->context, &variable, query->part, &query->home))
		return place_is_call_entry(query->place) && as_passed(query, location)
			       ? NULL
			       : "shares its place with another parameter, which may only be assigned to it later";
	if (is_assigned_early(query))
		return place_is_call_entry(query->place) && as_passed(query, location)
			       ? NULL
			       : WHY_OPTIMISED_OUT;
	if (query->home.cell.size)
		return query->home.cell.dwarf_register < 0 ? check_stack_home(query, location)
							   : check_register_home(query, location);
	*location = query->home.location;
	if (location->base != BASE_STATIC || !query->home.whole_scope ||
	    !location_reads_memory(location))
		return NULL;
	if (die_static_address(&variable.die, &address) &&
	    debuginfo_data_is_discarded(image_debuginfo(query->place->image), address))
		return WHY_DISCARDED;
	return binding_follow_loader(query->place, location);
}

static const char *resolve(struct query *query, struct location *location)
{
	const char *why = NULL;

	if (location->base == BASE_FRAME)
		why = resolve_frame(query, location);
	else if (location->base == BASE_ENTRY_VALUE)
		why = resolve_entry_value(query, location);
	if (why || location->base != BASE_REGISTER)
		return why;
	if (!arch_register_name(query->arch, location->dwarf_register))
		return WHY_VECTOR;
	/* The kernel has no red zone: a kprobe's own trap is pushed there. */
	if (image_kind(query->place->image) != IMAGE_PROGRAM && location_reads_memory(location) &&
	    location->dwarf_register == query->arch->stack_pointer &&
	    *location_first_offset(location) < 0)
		return "is outside the stack frame here";
	return NULL;
}

bool variable_is_static(const struct place *place, const struct variable *variable)
{
	Dwarf_Die die = variable->die, definition;
	struct link_address unused;

	if (variable->parameter || !die.addr)
		return false;
	return variable->global || dwarf_hasattr_integrate(&die, DW_AT_external) ||
	       (binding_definition(place, &die, false, &definition) &&
		(die_static_address(&definition, &unused) ||
		 (die = die_origin(&definition), die_static_address(&die, &unused))));
}

struct error *variable_locate(const struct place *place, const struct variable *variable,
			      struct bits part, struct location *location)
{
	_cleanup_(context_free) struct value_context context = { .place = place };
	struct query query = {
		.context = &context,
		.place = place,
		.variable = variable,
		.part = part,
		.arch = image_arch(place->image),
	};
	const char *why = find(&query, location) ?: resolve(&query, location);

	return why ? error_hint(error_failed("%s %s", variable->name, why),
				"`lprobe vars` shows what can be read at a place")
		   : NULL;
}

struct error *result_locate(const struct place *place, const struct type *type, struct bits part,
			    struct location *location)
{
	_cleanup_(context_free) struct value_context context = { .place = place };
	const char *why = result_as_returned(&context, type, part, location);

	return why ? error_hint(error_failed("the result of %s %s", place->symbol->name, why),
				"%%%s reads the register, whatever it holds",
				arch_register_name(image_arch(place->image),
						   image_arch(place->image)->results[0]))
		   : NULL;
}
