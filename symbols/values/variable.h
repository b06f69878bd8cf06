/* The variables in scope at a place, and where their values are. */
#pragma once

#include "symbols/dwarf/type.h"
#include "symbols/places/place.h"
#include "symbols/values/location.h"

struct variable {
	const char *name;
	struct type type;
	bool parameter;
	bool global;
	Dwarf_Die die;	 /* .addr is NULL when BTF gave it */
	size_t position; /* of a parameter, among all of them */
	/* In a method, a name can mean this->@members[0], and in a lambda's ->@members[1] of that.
	 */
	const char *members[2];
};

struct variable_list {
	ARRAY_OF(struct variable);
};

struct variable variable_from_die(Dwarf_Die *die);
/* Adds the parameters and then the locals, from DWARF, or at a function's entry from BTF. */
struct error *variables_at(const struct place *place, struct variable_list *variables);
/* Adds every parameter of the place's function in order, also those without a name. */
void place_parameters(const struct place *place, struct variable_list *parameters);
/* The line of the place's function that the code at @site belongs to; or 0. */
int place_line_of(const struct place *place, struct site site);
/* What the place's function returns. False if that is not known. */
bool place_result_type(const struct place *place, struct type *type);
/* The variable that a BASE_IMPLICIT pointer points into. */
struct variable variable_pointed_to(const struct place *place, const struct location *pointer);

/* Adds the global and static variables that the place's source file knows. */
void variables_global(const struct place *place, struct variable_list *variables);
/* The variable that @name means at @place, by the language's rules. @name may be qualified. */
struct error *variable_find(const struct place *place, const char *name, struct variable *variable);

/* Whether it outlives the call. */
bool variable_is_static(const struct place *place, const struct variable *variable);
/* Where a part of the variable is. Fails, by name and with the reason, unless that is certain. */
struct error *variable_locate(const struct place *place, const struct variable *variable,
			      struct bits part, struct location *location);
/* The same for the function's result, once it has returned. @type is NULL if it is not known. */
struct error *result_locate(const struct place *place, const struct type *type, struct bits part,
			    struct location *location);
