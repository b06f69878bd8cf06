/* What a name means at a place: a local, a member, or a variable of a namespace or file. */
#include <dwarf.h>
#include <string.h>

#include "symbols/dwarf/class.h"
#include "symbols/values/binding.h"
#include "symbols/values/variable.h"
#include "util/map.h"

/* Of scopes to look into. Namespaces can use each other in a ring. */
#define SCOPE_BUDGET 20000

struct lookup_state {
	const struct place *place;
	const struct variable_list *locals;
	const char *name; /* without its qualifiers */
	int budget;
	Dwarf_Die found;
};

/* The unit of the function's source file, which under LTO is not the one with its code. */
static bool source_unit(const struct place *place, Dwarf_Die *unit)
{
	Dwarf_Die scope = place->scope, origin;

	if (!scope.addr)
		return false;
	origin = die_origin(&scope);
	return (dwarf_diecu(&origin, unit, NULL, NULL) && dwarf_tag(unit) == DW_TAG_compile_unit) ||
	       dwarf_diecu(&scope, unit, NULL, NULL);
}

static bool is_class(Dwarf_Die *die)
{
	enum type_kind kind = type_kind(type_from_die(die));

	return kind == TYPE_STRUCT || kind == TYPE_UNION;
}

/* Whether the names in the child count as its parent's; if so, @inside is where they are. */
static bool is_transparent(Dwarf_Die *child, Dwarf_Die *inside)
{
	int tag = dwarf_tag(child);

	*inside = *child;
	if (tag == DW_TAG_imported_unit || tag == DW_TAG_imported_module)
		return die_follow(child, DW_AT_import, inside);
	return tag == DW_TAG_namespace &&
	       (!dwarf_diename(child) || dwarf_hasattr(child, DW_AT_export_symbols));
}

static bool declares(Dwarf_Die *child, const char *name, Dwarf_Die *declaration)
{
	*declaration = *child;
	if (dwarf_tag(child) == DW_TAG_imported_declaration) {
		if (!die_follow(child, DW_AT_import, declaration))
			return false;
	} else if (dwarf_hasattr(child, DW_AT_specification)) {
		return false; /* it defines what another scope declares */
	}
	return dwarf_tag(declaration) == DW_TAG_variable &&
	       str_equal(dwarf_diename(declaration), name);
}

/* Looks for the name in the scope that @path leads to. An anonymous namespace is "" there. */
static bool search(struct lookup_state *state, Dwarf_Die *scope, char *const *path, size_t length,
		   int depth)
{
	struct class_member member;
	Dwarf_Die inner;

	if (--state->budget < 0 || depth > DIE_DEPTH_LIMIT)
		return false;
	if (!length && is_class(scope)) {
		if (class_find_member(state->place->image, type_from_die(scope), state->name,
				      &member) != MEMBER_STATIC)
			return false;
		state->found = member.declaration;
		return true;
	}
	die_for_each_child(child, scope) {
		if (!length ? declares(&child, state->name, &state->found)
			    : (dwarf_tag(&child) == DW_TAG_namespace || is_class(&child)) &&
				      str_equal(dwarf_diename(&child) ?: "", *path) &&
				      search(state, &child, path + 1, length - 1, depth + 1))
			return true;
	}
	die_for_each_child(child, scope)
		if (is_transparent(&child, &inner) &&
		    search(state, &inner, path, length, depth + 8))
			return true;
	return false;
}

/* clang describes a variable only in the unit that defines it, so its symbol has to lead there. */
static bool search_symbols(struct lookup_state *state, const struct strings *path)
{
	_text_ struct text symbol = {};

	array_for_each(scope, path)
		text_printf(&symbol, "%s%zu%s", symbol.length ? "" : "_ZN", strlen(*scope), *scope);
	if (path->count)
		text_printf(&symbol, "%zu%sE", strlen(state->name), state->name);
	return binding_find_global(state->place->image, path->count ? symbol.data : state->name,
				   &state->found);
}

/* Tries the qualifiers from each of the namespaces around the function, innermost first. */
static bool search_namespaces(struct lookup_state *state, const struct strings *around,
			      const struct strings *qualifiers)
{
	Dwarf_Die unit;

	for (size_t kept = around->count + 1; kept--;) {
		_strings_ struct strings path = {};

		for (size_t i = 0; i < kept; i++)
			strings_add(&path, around->items[i]);
		array_for_each(qualifier, qualifiers)
			strings_add(&path, *qualifier);
		if ((source_unit(state->place, &unit) &&
		     search(state, &unit, path.items, path.count, 0)) ||
		    search_symbols(state, &path))
			return true;
	}
	return false;
}

/* clang's lambda is a method of its closure, in which the outer `this` is one more member. */
static bool through_this(struct lookup_state *state, struct variable *variable)
{
	const struct variable *this =
		array_find(each, state->locals, str_equal(each->name, "this"));
	struct image *image = state->place->image;
	struct class_member member;
	struct type class;

	if (!this)
		return false;
	*variable = *this;
	class = type_target(type_strip(this->type));
	if (class_find_member(image, class, state->name, &member) > MEMBER_HIDDEN)
		variable->members[0] = state->name;
	else if (class_find_member(image, class, "this", &member) == MEMBER_DATA)
		memcpy(variable->members, (const char *[]){ "this", state->name },
		       sizeof(variable->members));
	return variable->members[0];
}

/* Sets @variable's name if the class or the outer function has the name. */
static struct error *search_enclosing(struct lookup_state *state, Dwarf_Die *scope,
				      struct variable *variable)
{
	struct class_member member;
	enum member_match match;

	if (!is_class(scope)) {
		if (!search(state, scope, NULL, 0, 0))
			return NULL;
		*variable = variable_from_die(&state->found);
		return variable_is_static(state->place, variable)
			       ? NULL
			       : error_failed("%s belongs to the function around %s", state->name,
					      state->place->function);
	}
	match = class_find_member(state->place->image, type_from_die(scope), state->name, &member);
	if (match == MEMBER_STATIC)
		*variable = binding_variable(state->place, &member.declaration);
	else if (match == MEMBER_HIDDEN)
		return error_hint(
			error_failed(
				"%s may be a member: the debug data only declares %s or a base",
				state->name, dwarf_diename(scope) ?: "the class"),
			"a global is written ::%s", state->name);
	else if (match != MEMBER_NONE && !through_this(state, variable))
		return error_failed("%s is a member of %s, and %s has no `this`", state->name,
				    dwarf_diename(scope) ?: "a class", state->place->function);
	return NULL;
}

/* Adds the function's declaration, then the scopes around that, but not the unit. */
static void scopes_around(const struct place *place, struct die_list *around)
{
	Dwarf_Die function = place->scope, declaration, unit;
	_free_ Dwarf_Die *scopes = NULL;
	int count;

	if (!source_unit(place, &unit) || language_is_c(dwarf_srclang(&unit)))
		return;
	declaration = die_origin(&function);
	die_follow(&declaration, DW_AT_specification, &declaration);
	count = dwarf_getscopes_die(&declaration, &scopes);
	for (int i = 1; i < count - 1 && around->count < DIE_DEPTH_LIMIT; i++) {
		array_push(around, scopes[i]);
		/* A method that holds a lambda is defined outside its class. */
		if (dwarf_tag(&scopes[i]) != DW_TAG_subprogram ||
		    !die_follow(&scopes[i], DW_AT_specification, &declaration))
			continue;
		free(take(scopes));
		count = dwarf_getscopes_die(&declaration, &scopes);
		i = 0;
	}
}

static bool search_using_declarations(struct lookup_state *state)
{
	Dwarf_Die function = state->place->scope;

	if (!function.addr)
		return false;
	function = die_origin(&function);
	die_for_each_child(child, &function)
		if (dwarf_tag(&child) == DW_TAG_imported_declaration &&
		    declares(&child, state->name, &state->found))
			return true;
	return false;
}

static void add_globals(Dwarf_Die *scope, struct variable_list *variables, int depth)
{
	die_for_each_child(child, scope) {
		Dwarf_Die unit;

		if (dwarf_tag(&child) == DW_TAG_variable && dwarf_diename(&child))
			array_push(variables, variable_from_die(&child))->global = true;
		else if (dwarf_tag(&child) == DW_TAG_imported_unit && depth < 4 &&
			 die_follow(&child, DW_AT_import, &unit))
			add_globals(&unit, variables, depth + 1);
	}
}

void variables_global(const struct place *place, struct variable_list *variables)
{
	_array_ struct variable_list all = {};
	_cleanup_(map_free) struct map seen = {};
	Dwarf_Die unit;

	if (source_unit(place, &unit))
		add_globals(&unit, &all, 0);
	array_for_each(variable, &all)
		if (map_add(&seen, variable->name, strlen(variable->name)))
			array_push(variables, *variable);
}

static void count_named(struct lookup_state *state, Dwarf_Die *scope, size_t *count, int depth)
{
	die_for_each_child(child, scope) {
		if (dwarf_tag(&child) == DW_TAG_variable &&
		    str_equal(dwarf_diename(&child), state->name) &&
		    !dwarf_hasattr(&child, DW_AT_specification)) {
			state->found = child;
			++*count;
		}
		if (dwarf_tag(&child) == DW_TAG_namespace && depth < DIE_DEPTH_LIMIT)
			count_named(state, &child, count, depth + 1);
	}
}

/* A name that is not visible is still clear if just one of the unit's namespaces has it. */
static bool search_anywhere(struct lookup_state *state)
{
	size_t count = 0;
	Dwarf_Die unit;

	if (source_unit(state->place, &unit))
		count_named(state, &unit, &count, 0);
	return count == 1;
}

/* Leaves @variable without a name if there is none. */
static struct error *find_outside(struct lookup_state *state, const char *name,
				  struct variable *variable)
{
	_strings_ struct strings qualifiers = {}, namespaces = {};
	_array_ struct die_list around = {};
	bool plain = !strchr(name, ':');
	_free_ char *prefix = NULL;

	state->name = plain ? name : strrchr(name, ':') + 1;
	prefix = xstrndup(name, state->name - name);
	strings_split(&qualifiers, prefix, ":");
	if (*name != ':')
		scopes_around(state->place, &around);
	if (plain && search_using_declarations(state))
		*variable = binding_variable(state->place, &state->found);
	array_for_each(scope, &around)
		if (plain && !variable->name && dwarf_tag(scope) != DW_TAG_namespace)
			TRY(search_enclosing(state, scope, variable));
	for (size_t i = around.count; i-- && dwarf_tag(&around.items[i]) == DW_TAG_namespace;)
		strings_add(&namespaces, dwarf_diename(&around.items[i]) ?: "");
	if (!variable->name && (search_namespaces(state, &namespaces, &qualifiers) ||
				(plain && search_anywhere(state))))
		*variable = binding_variable(state->place, &state->found);
	return NULL;
}

struct error *variable_find(const struct place *place, const char *name, struct variable *variable)
{
	_array_ struct variable_list locals = {};
	struct lookup_state state = { .place = place, .locals = &locals, .budget = SCOPE_BUDGET };
	_strings_ struct strings names = {};
	struct error *err = variables_at(place, &locals);
	const struct variable *local = array_find(each, &locals, str_equal(each->name, name));
	_free_ char *list = NULL;

	if (err)
		return error_wrap(err, "%s cannot be found", name);
	*variable = local ? *local : (struct variable){};
	if (!local)
		TRY(find_outside(&state, name, variable));
	if (variable->name)
		return NULL;
	array_for_each(each, &locals)
		strings_add(&names, each->name);
	list = strings_join(&names, ", ");
	err = error_failed("%s has no variable %s there", place->function, name);
	return names.count ? error_hint(err, "it has: %s", list) : err;
}
