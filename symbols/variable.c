/* Which variables are in scope at a place. */
#include "symbols/variable.h"

#include <dwarf.h>

#include "symbols/kernel.h"

/* How many words the calling convention gives a parameter; -1 if that takes more than its size. */
static int words_of(struct type type, bool in_kernel)
{
	enum type_kind kind = type_kind(type_strip(type));

	if (kind == TYPE_INTEGER || kind == TYPE_POINTER)
		return type_size(type) <= 8 ? 1 : -1;
	/* The kernel has no floating point, and no C++, to make a small struct travel otherwise. */
	if ((kind == TYPE_STRUCT || kind == TYPE_UNION) && in_kernel && type_size(type) &&
	    type_size(type) <= 8)
		return 1;
	return kind == TYPE_FLOAT && type_size(type) <= 8 ? 0 : -1;
}

static bool follows_convention(const struct place *place)
{
	Dwarf_Die scope = place->scope, unit;
	int language;

	if (!place_is_call_entry(place) || symbol_role(place->symbol->name) != ROLE_PLAIN)
		return false;
	if (!scope.addr)
		return true;
	language = dwarf_srclang(dwarf_diecu(&scope, &unit, NULL, NULL));
	return language != DW_LANG_Go && language != DW_LANG_Rust &&
	       die_number(&scope, DW_AT_calling_convention, DW_CC_normal) == DW_CC_normal;
}

/* Counts the words that parameters are passed in, for as long as that is certain. */
struct convention {
	int next; /* -1 once it is not */
	bool in_kernel;
};

static struct convention convention_of(const struct place *place, struct type result)
{
	struct convention convention = { -1, image_kind(place->image) != IMAGE_PROGRAM };

	/* A large result takes the first word, for its address. */
	if (follows_convention(place) && (type_kind(type_strip(result)) == TYPE_VOID ||
					  words_of(result, convention.in_kernel) >= 0))
		convention.next = 0;
	return convention;
}

static int next_word(struct convention *convention, struct type type)
{
	int words = convention->next < 0 ? -1 : words_of(type, convention->in_kernel);

	convention->next = words < 0 ? -1 : convention->next + words;
	return words > 0 ? convention->next - 1 : -1;
}

/* BTF has one prototype for a name, so it says nothing certain about clones and twins. */
static bool btf_prototype(const struct place *place, struct type *prototype)
{
	struct module *module = image_module(place->image);
	const struct btf *btf = image_btf(place->image);

	if (!btf || !follows_convention(place) ||
	    !image_unique_symbol(place->image, place->symbol->name) ||
	    (module && module_name(module) && btf == kernel_btf(module_kernel(module))))
		return false;
	return type_of_btf_function(btf, place->symbol->name, prototype);
}

static struct error *variables_from_btf(const struct place *place, struct variable_list *variables)
{
	_array_ struct member_list parameters = {};
	struct convention convention;
	struct type prototype;

	if (!btf_prototype(place, &prototype)) {
		if (image_debuginfo(place->image))
			return error_failed("the debug data does not describe %s here",
					    place->function);
		return error_wrap(
			image_no_debuginfo(place->image),
			place_is_call_entry(place)
				? "BTF has no certain prototype for %s, and"
				: "only at the entry of %s does BTF know the variables, and",
			place->symbol->name);
	}
	convention = convention_of(place, type_target(prototype));
	type_members(prototype, &parameters);
	array_for_each(parameter, &parameters) {
		int word = next_word(&convention, parameter->type);

		if (parameter->name)
			array_push(variables, (struct variable){ .name = parameter->name,
								 .type = parameter->type,
								 .parameter = true,
								 .word = word });
	}
	return NULL;
}

static bool is_variable(Dwarf_Die *die)
{
	return dwarf_tag(die) == DW_TAG_variable || dwarf_tag(die) == DW_TAG_formal_parameter;
}

static struct variable variable_from(Dwarf_Die *die)
{
	return (struct variable){ .name = dwarf_diename(die),
				  .type = type_of_die(die),
				  .parameter = dwarf_tag(die) == DW_TAG_formal_parameter,
				  .die = *die,
				  .word = -1 };
}

/* An inner variable hides an outer one of its name. */
static void add_variable(struct variable_list *variables, size_t first, struct variable variable)
{
	if (!variable.name)
		return;
	for (size_t i = first; i < variables->count; i++) {
		if (str_equal(variables->items[i].name, variable.name)) {
			variables->items[i] = variable;
			return;
		}
	}
	array_push(variables, variable);
}

static bool find_copy(Dwarf_Die *scope, Dwarf_Die *abstract, Dwarf_Die *copy)
{
	die_for_each_child(child, scope) {
		if (die_origin(&child).addr == abstract->addr) {
			*copy = child;
			return true;
		}
	}
	return false;
}

/* The abstract scope has every variable, in order; a copy has only those that are left. */
static void add_scope(Dwarf_Die *scope, struct convention *convention,
		      struct variable_list *variables, size_t first)
{
	Dwarf_Die origin = die_origin(scope);

	die_for_each_child(child, &origin) {
		struct variable variable;

		if (!is_variable(&child))
			continue;
		variable = variable_from(&child);
		if (origin.addr != scope->addr)
			find_copy(scope, &child, &variable.die);
		/* clang may have dropped a parameter that has no location, and moved the rest up.
		 */
		if (variable.parameter && !dwarf_hasattr(&variable.die, DW_AT_location))
			convention->next = -1;
		if (variable.parameter)
			variable.word = next_word(convention, variable.type);
		add_variable(variables, first, variable);
	}
	if (origin.addr == scope->addr)
		return;
	die_for_each_child(child, scope)
		if (is_variable(&child) &&
		    (!dwarf_hasattr(&child, DW_AT_abstract_origin) || !die_is_function(scope) ||
		     dwarf_tag(&child) == DW_TAG_variable))
			add_variable(variables, first, variable_from(&child));
}

struct error *variables_at(const struct place *place, struct variable_list *variables)
{
	_array_ struct die_list scopes = {};
	size_t first = variables->count;
	Dwarf_Die function = place->scope;
	struct convention convention;

	if (!function.addr)
		return variables_from_btf(place, variables);
	convention = convention_of(place, type_of_die(&function));
	die_scopes_at(&function, place->site, &scopes);
	array_for_each(scope, &scopes) {
		/* Below an inlined call, the names are another function's. */
		if (scope > scopes.items && (die_is_function(scope) || place->entry))
			break;
		add_scope(scope, &convention, variables, first);
	}
	return NULL;
}

void variables_global(const struct place *place, struct variable_list *variables)
{
	Dwarf_Die scope = place->scope, unit;
	size_t first = variables->count;

	if (!scope.addr || !dwarf_diecu(&scope, &unit, NULL, NULL))
		return;
	die_for_each_child(child, &unit)
		if (dwarf_tag(&child) == DW_TAG_variable)
			add_variable(variables, first, variable_from(&child));
}

/* A global that this unit never uses is described only where it is defined. */
static bool find_elsewhere(const struct place *place, const char *name, struct variable *variable)
{
	const struct symbol *symbol = image_unique_symbol(place->image, name);
	struct debuginfo *info = image_debuginfo(place->image);
	Dwarf_Die die;

	if (!symbol || !symbol->global || !info || !debuginfo_variable_of(info, symbol, &die))
		return false;
	*variable = variable_from(&die);
	return variable->name;
}

static bool pick(const struct variable_list *variables, const char *name, struct variable *variable)
{
	array_for_each(each, variables) {
		if (str_equal(each->name, name)) {
			*variable = *each;
			return true;
		}
	}
	return false;
}

struct error *variable_find(const struct place *place, const char *name, struct variable *variable)
{
	_array_ struct variable_list locals = {}, globals = {};
	_strings_ struct strings names = {};
	_free_ char *list = NULL;
	struct error *err = variables_at(place, &locals);

	if (err)
		return error_wrap(err, "%s cannot be found", name);
	if (pick(&locals, name, variable))
		return NULL;
	variables_global(place, &globals);
	if (pick(&globals, name, variable) || find_elsewhere(place, name, variable))
		return NULL;
	array_for_each(each, &locals)
		strings_add(&names, each->name);
	list = strings_join(&names, ", ");
	err = error_failed("%s has no variable %s there", place->function, name);
	return names.count ? error_hint(err, "it has: %s", list) : err;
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
