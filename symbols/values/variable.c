/* The parameters and local variables that are in scope at a place. */
#include "symbols/values/variable.h"

#include <bpf/btf.h>
#include <dwarf.h>

/* BTF has one prototype for a name, so it says nothing certain about clones and duplicate symbols.
 */
static bool btf_prototype(const struct place *place, struct type *prototype)
{
	const struct btf *btf = image_btf(place->image);

	if (!btf || !place_is_call_entry(place) || symbol_role(place->symbol->name) != ROLE_PLAIN ||
	    !image_unique_symbol(place->image, place->symbol->name) ||
	    (image_kind(place->image) == IMAGE_MODULE && !btf__base_btf(btf)))
		return false;
	return type_of_btf_function(btf, place->symbol->name, prototype);
}

static void parameters_from_btf(const struct place *place, struct variable_list *parameters)
{
	_array_ struct member_list members = {};
	struct type prototype;

	if (btf_prototype(place, &prototype))
		type_members(prototype, &members);
	array_for_each(member, &members)
		array_push(parameters, (struct variable){ .name = member->name,
							  .type = member->type,
							  .parameter = true,
							  .position = member - members.items });
}

static struct error *no_variables(const struct place *place)
{
	if (image_debuginfo(place->image))
		return error_failed("the debug data does not describe %s here", place->function);
	return error_wrap(image_no_debuginfo(place->image),
			  place_is_call_entry(place)
				  ? "BTF has no certain prototype for %s, and"
				  : "only at the entry of %s does BTF know the variables, and",
			  place->symbol->name);
}

struct variable variable_from_die(Dwarf_Die *die)
{
	return (struct variable){ .name = dwarf_diename(die),
				  .type = type_of_die(die),
				  .parameter = dwarf_tag(die) == DW_TAG_formal_parameter,
				  .die = *die };
}

/* Adds the children with this tag. gcc puts a template's parameter pack a level down. */
static void add_children(Dwarf_Die *scope, int tag, struct die_list *dies)
{
	die_for_each_child(child, scope) {
		if (dwarf_tag(&child) == tag)
			array_push(dies, child);
		if (dwarf_tag(&child) != DW_TAG_GNU_formal_parameter_pack)
			continue;
		die_for_each_child(packed, &child)
			if (dwarf_tag(&packed) == tag)
				array_push(dies, packed);
	}
}

static bool find_copy(const struct die_list *copies, Dwarf_Die *abstract, Dwarf_Die *found)
{
	array_for_each(copy, copies) {
		if (die_origin(copy).addr == abstract->addr) {
			*found = *copy;
			return true;
		}
	}
	return false;
}

/* gcc describes a constructor with the parameters of all its variants. */
static bool is_of_other_variant(Dwarf_Die *abstract)
{
	const char *name = dwarf_diename(abstract);

	return dwarf_hasattr(abstract, DW_AT_artificial) &&
	       (str_equal(name, "__in_chrg") || str_equal(name, "__vtt_parm"));
}

/* The abstract scope has every variable, in order; a copy has only those that are left. */
static void add_of_scope(Dwarf_Die *scope, int tag, struct variable_list *variables)
{
	_array_ struct die_list abstract = {}, copies = {};
	Dwarf_Die origin = die_origin(scope), unused;
	size_t position = 0;

	add_children(&origin, tag, &abstract);
	if (origin.addr != scope->addr)
		add_children(scope, tag, &copies);
	array_for_each(die, &abstract) {
		struct variable variable = variable_from_die(die);

		if (!find_copy(&copies, die, &variable.die) && is_of_other_variant(die))
			continue;
		/* A variable-length array gets its type in each copy. */
		variable.type = type_of_die(&variable.die);
		variable.position = position++;
		array_push(variables, variable);
	}
	array_for_each(copy, &copies) {
		Dwarf_Die original = die_origin(copy);
		struct variable variable = variable_from_die(copy);

		variable.position = SIZE_MAX;
		if (!find_copy(&abstract, &original, &unused))
			array_push(variables, variable);
	}
}

void place_parameters(const struct place *place, struct variable_list *parameters)
{
	Dwarf_Die function = place->scope;

	if (function.addr)
		add_of_scope(&function, DW_TAG_formal_parameter, parameters);
	else
		parameters_from_btf(place, parameters);
}

static bool is_declared_later(const struct place *place, struct variable *variable)
{
	return place->function_line && !variable->parameter &&
	       die_number(&variable->die, DW_AT_decl_line, 0) > (uint64_t)place->line &&
	       str_equal(debuginfo_die_file(image_debuginfo(place->image), &variable->die,
					    DW_AT_decl_file),
			 place->file);
}

/* An inner variable hides an outer one of its name, from its declaration on. */
static void add_visible(const struct place *place, const struct variable_list *more,
			struct variable_list *variables, size_t first)
{
	array_for_each(variable, more) {
		size_t i = first;

		if (!variable->name || is_declared_later(place, variable))
			continue;
		while (i < variables->count && !str_equal(variables->items[i].name, variable->name))
			i++;
		if (i < variables->count)
			variables->items[i] = *variable;
		else
			array_push(variables, *variable);
	}
}

int place_line_of(const struct place *place, struct site site)
{
	_array_ struct source_frames frames = {};
	Dwarf_Die function = place->scope;

	debuginfo_frames_at(image_debuginfo(place->image), site, &frames);
	array_for_each(frame, &frames)
		if (str_equal(frame->function, dwarf_diename(&function)) &&
		    str_equal(frame->file, place->file))
			return frame->line;
	return 0;
}

/* Whether code of the block comes from the place's line, or from one after it. */
static bool reaches_line(const struct place *place, Dwarf_Die *block)
{
	_array_ struct line_rows rows = {};
	Dwarf_Addr base, start, end;
	struct site site;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(block, at, &base, &start, &end)) > 0;)
		debuginfo_rows(image_debuginfo(place->image), block, start, end, &rows);
	for (size_t i = rows.count; i--;)
		if (rows.items[i].address < rows.items[i].end &&
		    image_site_at(place->image, (struct link_address){ rows.items[i].address },
				  &site) &&
		    place_line_of(place, site) >= place->line)
			return true;
	return false;
}

static bool declares_by_line(const struct place *place, const struct variable_list *variables)
{
	return array_any(variable, variables,
			 die_number(&variable->die, DW_AT_decl_line, 0) &&
				 !is_declared_later(place, variable));
}

/*
 * A block's ranges hold its instructions, but an optimised line may start at an instruction of
 * another. So the blocks around a line are found in the source.
 */
static void add_blocks(const struct place *place, Dwarf_Die *scope, struct variable_list *locals,
		       int depth)
{
	die_for_each_child(block, scope) {
		_array_ struct variable_list own = {};
		bool has_site, inside;

		if (dwarf_tag(&block) != DW_TAG_lexical_block || depth > DIE_DEPTH_LIMIT)
			continue;
		add_of_scope(&block, DW_TAG_variable, &own);
		has_site = dwarf_haspc(&block, site_link(place->site).value) > 0;
		inside = place->function_line
				 ? declares_by_line(place, &own) && reaches_line(place, &block)
				 : has_site;
		array_for_each(variable, &own)
			if (inside ||
			    (has_site &&
			     !array_any(outer, locals, str_equal(outer->name, variable->name))))
				array_push(locals, *variable);
		add_blocks(place, &block, locals, depth + 1);
	}
}

/* Whether, outside @but, a variable is declared after line @after and by the place's line. */
static bool declares_since(const struct place *place, Dwarf_Die *scope, const Dwarf_Die *but,
			   uint64_t after, int depth)
{
	die_for_each_child(child, scope) {
		uint64_t line = die_number(&child, DW_AT_decl_line, 0);

		if (dwarf_tag(&child) == DW_TAG_variable && line > after &&
		    line <= (uint64_t)place->line)
			return true;
		if (dwarf_tag(&child) == DW_TAG_lexical_block && child.addr != but->addr &&
		    depth < DIE_DEPTH_LIMIT && declares_since(place, &child, but, after, depth + 1))
			return true;
	}
	return false;
}

static bool has_copy(Dwarf_Die *scope, const Dwarf_Die *abstract, int depth)
{
	die_for_each_child(child, scope)
		if (die_origin(&child).addr == abstract->addr ||
		    (dwarf_tag(&child) == DW_TAG_lexical_block && depth < DIE_DEPTH_LIMIT &&
		     has_copy(&child, abstract, depth + 1)))
			return true;
	return false;
}

/*
 * clang leaves a block out of a copy if none of its variables has a place. They still hide outer
 * ones, and only a later declaration outside the block shows that it has ended.
 */
static void add_dropped_blocks(const struct place *place, Dwarf_Die *abstract,
			       struct variable_list *locals, int depth)
{
	Dwarf_Die copy = place->scope, function = die_origin(&copy);

	die_for_each_child(block, abstract) {
		_array_ struct variable_list own = {};

		if (dwarf_tag(&block) != DW_TAG_lexical_block || depth > DIE_DEPTH_LIMIT)
			continue;
		add_of_scope(&block, DW_TAG_variable, &own);
		array_for_each(variable, &own)
			if (array_any(outer, locals, str_equal(outer->name, variable->name)) &&
			    !has_copy(&copy, &variable->die, 0) &&
			    !declares_since(place, &function, &block,
					    die_number(&variable->die, DW_AT_decl_line, 0), 0))
				array_push(locals, *variable);
		add_dropped_blocks(place, &block, locals, depth + 1);
	}
}

struct error *variables_at(const struct place *place, struct variable_list *variables)
{
	_array_ struct variable_list all = {};
	Dwarf_Die function = place->scope;
	struct type prototype;

	place_parameters(place, &all);
	if (!function.addr && !all.count && !btf_prototype(place, &prototype))
		return no_variables(place);
	if (function.addr)
		add_of_scope(&function, DW_TAG_variable, &all);
	if (function.addr && !place->entry)
		add_blocks(place, &function, &all, 0);
	if (function.addr && !place->entry && place->function_line) {
		Dwarf_Die origin = die_origin(&function);

		if (origin.addr != function.addr)
			add_dropped_blocks(place, &origin, &all, 0);
	}
	add_visible(place, &all, variables, variables->count);
	return NULL;
}

struct variable variable_pointed_to(const struct place *place, const struct location *pointer)
{
	_array_ struct die_list scopes = {}, copies = {};
	Dwarf_Die die = pointer->pointee;
	struct variable variable;

	if (!dwarf_hasattr(&die, DW_AT_location) && !dwarf_hasattr(&die, DW_AT_const_value))
		debuginfo_scopes_at(image_debuginfo(place->image), place->site, &scopes);
	array_for_each(scope, &scopes)
		add_children(scope, dwarf_tag(&die), &copies);
	find_copy(&copies, &die, &die);
	variable = variable_from_die(&die);
	variable.name = variable.name ?: "what it points to";
	variable.parameter = false; /* it may be another function's */
	return variable;
}

bool place_result_type(const struct place *place, struct type *type)
{
	Dwarf_Die scope = place->scope, unit;

	/* The assembler describes its functions too, all as returning nothing. */
	if (scope.addr &&
	    dwarf_srclang(dwarf_diecu(&scope, &unit, NULL, NULL)) == DW_LANG_Mips_Assembler)
		return false;
	if (scope.addr) {
		*type = type_of_die(&scope);
		return true;
	}
	if (!btf_prototype(place, type))
		return false;
	*type = type_target(*type);
	return true;
}
