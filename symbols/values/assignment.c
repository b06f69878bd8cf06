#include "symbols/values/assignment.h"

#include "symbols/code/insn.h"
#include "symbols/values/location_list.h"

struct question {
	struct value_context *context;
	const struct variable *variable;
	struct bits part;
	const struct home *home;
};

static bool is_stack_access(const struct insn *insn)
{
	return insn->memory.present && insn_in_frame(insn, true);
}

/* These stay in the order of the source, and so do the assignments around them. */
static bool is_effect(const struct insn *insn)
{
	return insn->flow != FLOW_NEXT || (insn->memory.written && !is_stack_access(insn));
}

static bool overwrites(const struct question *question, const struct insn *insn,
		       const struct home *home)
{
	const struct arch *arch = image_arch(question->context->place->image);
	int number = home->cell.dwarf_register;

	if (!home->cell.size || number >= arch->register_count)
		return false;
	if (number < 0)
		return insn->memory.written && is_stack_access(insn);
	return (insn->flow == FLOW_CALL ? ~arch->callee_saved : insn->writes) >> number & 1;
}

bool computes_on_line(const struct place *place, const struct insn *insn)
{
	return !is_effect(insn) && insn->effect != EFFECT_COPY && !is_stack_access(insn) &&
	       place_line_of(place, insn->site) == place->line;
}

static bool is_first_location(const struct question *question)
{
	const struct place *place = question->context->place;
	Dwarf_Die die = question->variable->die;
	struct site first;

	return !location_list_next(&die, place->symbol->site, &first) ||
	       site_link(first).value >= question->home->range.start.value;
}

/* Whether something other than the line accounts for the location that starts after @before. */
static bool is_explained(const struct question *question, const struct insn *before)
{
	struct place earlier = *question->context->place;
	int line = place_line_of(&earlier, before->site);
	struct home old;

	/* LLVM gives the setting of a constant no line, so it seems to be on the one before. */
	if (overwrites(question, before, question->home) && before->effect == EFFECT_COPY &&
	    before->source == NO_REGISTER)
		return is_first_location(question);
	if (overwrites(question, before, question->home))
		return !computes_on_line(&earlier, before);
	/* The step of a loop lies between. */
	if (line > earlier.line || (line == earlier.line && is_effect(before)))
		return true;
	earlier.site = before->site;
	if (home_at(question->context, &earlier, question->variable, question->part, &old))
		return is_first_location(question);
	return location_equal(&old.location, &question->home->location) ||
	       (overwrites(question, before, &old) &&
		question->home->location.base != BASE_CONSTANT);
}

/* Where paths join, each brings the variable in a place of its own. */
static bool is_explained_at_start(const struct question *question, const struct function *function,
				  const struct basic_block *block)
{
	if (block->predecessors.count > 1 && question->home->location.base != BASE_CONSTANT)
		return true;
	array_for_each(source, &block->predecessors)
		if (!is_explained(question, block_last(function, &function->blocks.items[*source])))
			return false;
	return true;
}

bool line_may_have_assigned(struct value_context *context, const struct variable *variable,
			    struct bits part, const struct home *home)
{
	const struct question question = { context, variable, part, home };
	const struct place *place = context->place;
	const struct basic_block *block;
	const struct function *function;
	const struct insn *insn;

	if (!place->function_line || place->entry || home->whole_scope ||
	    is_compiled_by_gcc(place) ||
	    error_ignore(function_decode(place->image, place->symbol, &function)))
		return false;
	insn = function_insn_at(function, place->site);
	if (!insn)
		return false;
	for (block = function_block_of(function, insn);; insn--) {
		bool starts_here = insn_address(insn) == home->range.start.value;

		if (insn == block_first(function, block))
			return starts_here && !is_explained_at_start(&question, function, block);
		if (starts_here)
			return !is_explained(&question, insn - 1);
		if (home->cell.dwarf_register >= 0 && overwrites(&question, insn - 1, home))
			return computes_on_line(place, insn - 1);
		if (is_effect(insn - 1))
			return false;
	}
}

/* Whether, ahead of the first call or store, its list moves on to another register's entry value.
 */
static bool changes_in_prologue(struct value_context *context, const struct variable *parameter,
				struct bits part, const struct home *home)
{
	struct place entry = *context->place;
	const struct function *function;
	const struct insn *insn;
	struct content content;
	struct home first;

	entry.site = entry.symbol->site;
	if (entry.inlined || home->cell.dwarf_register < 0 ||
	    home_at(context, &entry, parameter, part, &first) || !first.cell.size ||
	    first.cell.dwarf_register < 0 || first.range.start.value == home->range.start.value ||
	    !context_flow(context) ||
	    error_ignore(function_decode(entry.image, entry.symbol, &function)))
		return false;
	insn = function_insn_at(function, entry.site);
	while (insn && site_link(insn->site).value < home->range.start.value)
		insn = is_effect(insn) ? NULL : function_insn_at(function, insn_end(insn));
	if (!insn)
		return false;
	content = dataflow_content(context->flow, insn->site, home->cell.dwarf_register);
	return content.kind == CONTENT_ENTRY && (int)content.origin != first.cell.dwarf_register;
}

bool parameter_may_be_another(struct value_context *context, const struct variable *parameter,
			      struct bits part, const struct home *home)
{
	const struct place *place = context->place;
	_array_ struct variable_list parameters = {};
	Dwarf_Die scope = place->scope;
	struct link_address entry;
	struct home other;

	if (!parameter->parameter || !home->cell.size || home->whole_scope ||
	    is_compiled_by_gcc(place))
		return false;
	if (changes_in_prologue(context, parameter, part, home))
		return true;
	if (part.offset || !die_entry(&scope, &entry) || home->range.start.value > entry.value)
		return false;
	place_parameters(place, &parameters);
	array_for_each(each, &parameters)
		if (each->position != parameter->position &&
		    !home_at(context, place, each, part, &other) &&
		    other.range.start.value == home->range.start.value &&
		    location_equal(&other.location, &home->location))
			return true;
	return false;
}
