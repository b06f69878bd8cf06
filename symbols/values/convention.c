#include "symbols/values/convention.h"

#include <dwarf.h>
#include <string.h>

#include "util/file.h"

#define WORD_BITS 64
/* How far after a call its result is looked for. */
#define RESULT_REACH 64
/* DWARF 6's C++17, C++20 and C17. */
#define LANGUAGE_LATER_FIRST 0x2a
#define LANGUAGE_LATER_LAST 0x2c

struct call {
	struct passing result;
	ARRAY(struct passing) parameters;
	uint32_t spare_registers;
};

static void call_free(struct call *call)
{
	array_free(&call->parameters);
}

static int language_of(const struct place *place)
{
	Dwarf_Die scope = place->scope, origin, unit;

	if (!scope.addr)
		return DW_LANG_C;
	origin = die_origin(&scope);
	if (dwarf_srclang(dwarf_diecu(&origin, &unit, NULL, NULL)) < 0)
		dwarf_diecu(&scope, &unit, NULL, NULL);
	return dwarf_srclang(&unit);
}

static bool is_c_or_cxx(int language)
{
	return language_is_c(language) || language == DW_LANG_C_plus_plus ||
	       language == DW_LANG_C_plus_plus_03 || language == DW_LANG_C_plus_plus_11 ||
	       language == DW_LANG_C_plus_plus_14 ||
	       (language >= LANGUAGE_LATER_FIRST && language <= LANGUAGE_LATER_LAST);
}

static uint64_t stated_convention(const struct place *place)
{
	Dwarf_Die scope = place->scope;

	return scope.addr ? die_number(&scope, DW_AT_calling_convention, DW_CC_normal)
			  : DW_CC_normal;
}

static bool is_built_by_clang(struct image *image)
{
	struct elf_file *file = image_file(image);
	const Elf_Data *comment = file ? elf_file_data(file, ".comment") : NULL;
	_text_ struct text version = {};

	if (comment)
		return memmem(comment->d_buf, comment->d_size, "clang", strlen("clang"));
	return image_is_live(image) && !error_ignore(file_read("/proc/version", &version)) &&
	       strstr(text_string(&version), "clang");
}

/* clang changes a static function's prototype without renaming it, and only DWARF tells. */
static bool may_differ_from_btf(const struct place *place)
{
	return !place->scope.addr && image_kind(place->image) != IMAGE_PROGRAM &&
	       !place->symbol->global && is_built_by_clang(place->image);
}

static void lay_out(const struct place *place, const struct variable_list *parameters,
		    enum convention convention, struct call *call)
{
	struct call_layout layout = { .image = place->image, .state.convention = convention };
	bool may_be_changed =
		place->scope.addr && !is_compiled_by_gcc(place) && !place->symbol->global;
	struct type result;

	layout.lost = !place_result_type(place, &result);
	if (!layout.lost)
		call->result = call_layout_result(&layout, result);
	array_for_each(parameter, parameters) {
		/* LLVM may pass what a pointer points to in its place, in any number of registers.
		 */
		if (may_be_changed && type_kind(type_strip(parameter->type)) == TYPE_POINTER &&
		    !dwarf_hasattr(&parameter->die, DW_AT_location))
			layout.lost = true;
		array_push(&call->parameters, call_layout_parameter(&layout, parameter->type));
	}
	call->spare_registers =
		layout.lost ? 0 : image_arch(place->image)->calls->spare_registers(&layout.state);
}

static bool locate_passed(const struct passing *passing, struct bits part,
			  struct location *location)
{
	uint64_t word = passing->by_reference ? 0 : part.offset / WORD_BITS;

	if (passing->how == PASSED_ON_STACK) {
		*location = (struct location){ .base = BASE_FRAME,
					       .load_count = passing->by_reference,
					       .in_memory = true };
		location_move_base(location, passing->frame_offset);
		return location_move_into(location, part);
	}
	if (passing->how != PASSED_IN_REGISTERS || word > 1 || passing->registers[word] < 0)
		return false;
	*location = (struct location){ .base = BASE_ENTRY_VALUE,
				       .dwarf_register = passing->registers[word],
				       .in_memory = passing->by_reference };
	part.offset -= word * WORD_BITS;
	return location_move_into(location, part);
}

/* Where the debug data and the prologue show that the parameter's first byte arrives. */
static bool seen_arrival(struct value_context *context, const struct place *entry,
			 const struct variable *parameter, struct location *location)
{
	struct cell_history history;
	struct home home;

	if (!parameter->die.addr ||
	    home_at(context, entry, parameter, (struct bits){ 0, 8 }, &home) || !home.cell.size)
		return false;
	*location = home.location;
	location->base = BASE_ENTRY_VALUE;
	if (home.cell.dwarf_register >= 0 && home_is_tracked(entry, &home))
		return home.cell.dwarf_register != image_arch(entry->image)->stack_pointer;
	if (home.cell.dwarf_register >= image_arch(entry->image)->register_count ||
	    !context_flow(context))
		return false;
	history = dataflow_history(context->flow, &home.cell, entry->site);
	if (home.cell.dwarf_register >= 0 && !history.writers)
		return true;
	if (history.origin < 0 || !is_in_prologue(entry, history.filled_at))
		return false;
	*location = home_before_filling(&home, &history);
	return true;
}

static bool agrees(struct value_context *context, const struct variable_list *parameters,
		   const struct call *call)
{
	struct place entry = *context->place;

	entry.site = entry.symbol->site;
	entry.entry = true;
	entry.view = 0;
	for (size_t i = 0; i < parameters->count; i++) {
		struct location seen, expected;

		if (locate_passed(&call->parameters.items[i], (struct bits){ 0, 8 }, &expected) &&
		    seen_arrival(context, &entry, &parameters->items[i], &seen) &&
		    (expected.base != seen.base || expected.dwarf_register != seen.dwarf_register ||
		     expected.in_memory != seen.in_memory))
			return false;
	}
	return true;
}

static bool is_variadic(const struct place *place)
{
	Dwarf_Die function = place->scope;

	if (!function.addr)
		return true;
	function = die_origin(&function);
	die_for_each_child(child, &function)
		if (dwarf_tag(&child) == DW_TAG_unspecified_parameters)
			return true;
	return false;
}

/* A sign of another convention, though not proof: code may read a register to no purpose. */
static bool uses_spare_register(struct value_context *context, const struct call *call)
{
	return !is_variadic(context->place) && context_flow(context) &&
	       dataflow_used(context->flow) & call->spare_registers;
}

static bool fits(struct value_context *context, const struct variable_list *parameters,
		 enum convention convention, struct call *call)
{
	call->parameters.count = 0;
	lay_out(context->place, parameters, convention, call);
	return agrees(context, parameters, call);
}

static bool find_call(struct value_context *context, struct call *call)
{
	const struct place *place = context->place;
	_array_ struct variable_list parameters = {};
	enum convention stated;

	if (symbol_role(place->symbol->name) != ROLE_PLAIN || !is_c_or_cxx(language_of(place)) ||
	    !image_arch(place->image)
		     ->calls->convention_from_dwarf(stated_convention(place), &stated))
		return false;
	place_parameters(place, &parameters);
	/* gcc does not mark a function that has another convention, so each is tried. */
	for (enum convention each = 0; is_compiled_by_gcc(place) && each < CONVENTION_COUNT; each++)
		if (fits(context, &parameters, each, call) && !uses_spare_register(context, call))
			return true;
	return fits(context, &parameters, stated, call);
}

static bool is_used(struct value_context *context, const struct passing *passing)
{
	if (passing->how != PASSED_IN_REGISTERS ||
	    passing->registers[0] >= image_arch(context->place->image)->register_count)
		return passing->how != PASSED_UNKNOWN;
	return passing->registers[0] >= 0 && context_flow(context) &&
	       dataflow_used(context->flow) >> passing->registers[0] & 1;
}

bool parameter_as_passed(struct value_context *context, const struct variable *parameter,
			 struct bits part, struct location *location)
{
	_cleanup_(call_free) struct call call = {};
	const struct passing *last;

	if (!find_call(context, &call) || parameter->position >= call.parameters.count ||
	    !locate_passed(&call.parameters.items[parameter->position], part, location))
		return false;
	/* Dropping one would have moved the last out of its register. */
	last = &call.parameters.items[call.parameters.count - 1];
	if (may_differ_from_btf(context->place))
		return last->how == PASSED_IN_REGISTERS && is_used(context, last);
	/* LLVM's callers pass rubbish for what a function does not use. */
	return !parameter->die.addr || is_compiled_by_gcc(context->place) ||
	       location->base != BASE_ENTRY_VALUE ||
	       is_used(context, &(struct passing){ .how = PASSED_IN_REGISTERS,
						   .registers = { location->dwarf_register } });
}

/* Whether some path from @insn on reads the register @result before it is set again. */
static bool reads_result(const struct function *function, const struct insn *insn, int result,
			 int *budget)
{
	const struct basic_block *block = function_block_of(function, insn);

	for (; insn <= block_last(function, block); insn++) {
		if (insn->reads >> result & 1 && insn->effect != EFFECT_PUSH)
			return true;
		if (--*budget < 0 || insn->writes >> result & 1 || insn->flow == FLOW_CALL)
			return false;
	}
	return array_any(next, &block->successors,
			 reads_result(function,
				      block_first(function, &function->blocks.items[*next]), result,
				      budget));
}

static bool call_site_reads_result(const struct place *place, Dwarf_Die *call_site)
{
	const struct function *caller;
	const struct symbol *symbol;
	const struct insn *next;
	struct link_address address;
	Dwarf_Attribute value;
	struct site site;

	if (dwarf_formaddr(dwarf_attr(call_site, DW_AT_call_return_pc, &value)
				   ?: dwarf_attr(call_site, DW_AT_low_pc, &value),
			   &address.value) ||
	    !image_site_at(place->image, address, &site))
		return false;
	symbol = image_symbol_at(place->image, site);
	if (!symbol || error_ignore(function_decode(place->image, symbol, &caller)))
		return false;
	next = function_insn_at(caller, site);
	return next && next > caller->insns.items && next[-1].flow == FLOW_CALL &&
	       site_equal(next[-1].target, place->symbol->site) &&
	       reads_result(caller, next, image_arch(place->image)->results[0],
			    &(int){ RESULT_REACH });
}

static bool a_caller_reads_result(const struct place *place, Dwarf_Die *scope, const char *name,
				  int depth)
{
	die_for_each_child(child, scope) {
		int tag = dwarf_tag(&child);
		Dwarf_Die callee;

		if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) {
			if ((die_follow(&child, DW_AT_call_origin, &callee) ||
			     die_follow(&child, DW_AT_abstract_origin, &callee)) &&
			    str_equal(dwarf_diename(&callee), name) &&
			    call_site_reads_result(place, &child))
				return true;
		} else if (depth < DIE_DEPTH_LIMIT && dwarf_haschildren(&child) > 0 &&
			   a_caller_reads_result(place, &child, name, depth + 1)) {
			return true;
		}
	}
	return false;
}

/* gcc lets a caller keep a value of its own in a register that the callee leaves alone. */
static bool sets_result_register(const struct place *place)
{
	const struct function *function;

	if (error_ignore(function_decode(place->image, place->symbol, &function)))
		return false;
	return array_any(insn, &function->insns,
			 insn->writes >> image_arch(place->image)->results[0] & 1);
}

/* Nothing says whether a function that was rewritten kept its result, but a caller that uses it. */
static bool result_is_kept(const struct place *place)
{
	Dwarf_Die function = place->scope, unit;

	return function.addr && dwarf_diecu(&function, &unit, NULL, NULL) &&
	       (!is_compiled_by_gcc(place) || sets_result_register(place)) &&
	       a_caller_reads_result(place, &unit, dwarf_diename(&function), 0);
}

static bool may_have_lost_result(const struct place *place)
{
	const char *name = place->symbol->name;

	/* Of gcc's clones, those that only have constant arguments still return it. */
	if (symbol_role(name) == ROLE_CLONE)
		return !is_compiled_by_gcc(place) || strstr(name, ".isra");
	return stated_convention(place) == DW_CC_nocall || may_differ_from_btf(place);
}

/* Whether every convention returns it in the first register, and no optimiser keeps only a part. */
static bool is_one_word(const struct place *place, struct type type)
{
	enum type_kind kind = type_kind(type_strip(type));

	if (kind == TYPE_INTEGER || kind == TYPE_POINTER)
		return type_size(type) <= WORD_BITS / 8;
	for (enum convention each = 0; each < CONVENTION_COUNT; each++) {
		struct call_layout layout = { .image = place->image, .state.convention = each };
		struct passing passing = call_layout_result(&layout, type);

		if (passing.how != PASSED_IN_REGISTERS || passing.by_reference ||
		    passing.registers[0] != image_arch(place->image)->results[0] ||
		    passing.registers[1] >= 0)
			return false;
	}
	return is_c_or_cxx(language_of(place));
}

const char *result_as_returned(struct value_context *context, const struct type *type,
			       struct bits part, struct location *location)
{
	const struct place *place = context->place;
	_cleanup_(call_free) struct call call = {
		.result = { .how = PASSED_IN_REGISTERS,
			    .registers = { image_arch(place->image)->results[0], -1 } }
	};
	bool simple = !type || is_one_word(place, *type);

	if (symbol_role(place->symbol->name) >= ROLE_PART ||
	    (may_have_lost_result(place) && !(simple && result_is_kept(place))))
		return "may be optimised out: the compiler rewrote the function, and no caller is seen to use the result";
	if (type && type_kind(type_strip(*type)) == TYPE_FLOAT)
		return WHY_VECTOR;
	if (language_of(place) == DW_LANG_Go || (!simple && !find_call(context, &call)) ||
	    call.result.how == PASSED_UNKNOWN)
		return "is returned in a way that the debug data does not tell";
	if (call.result.how == PASSED_OUT_OF_REACH)
		return "is returned in memory that no register points to at the return";
	if (!locate_passed(&call.result, part, location))
		return WHY_IN_PIECES;
	location->base = BASE_REGISTER;
	return arch_register_name(image_arch(place->image), location->dwarf_register) ? NULL
										      : WHY_VECTOR;
}
