/* Which entry of a variable's location list holds at a place. */
#pragma once

#include "symbols/values/expression.h"

/* Whether a DW_AT_location is a list, and not one expression for the variable's whole scope. */
bool location_is_list(Dwarf_Attribute *location);
/* Where the first entry of @variable's list starts, of those that start after @site. */
bool location_list_next(Dwarf_Die *variable, struct site site, struct site *start);
/* @variable has a DW_AT_location of either kind. False if it says nothing of @place. */
bool location_expression_at(const struct place *place, Dwarf_Die *variable,
			    struct expression *expression);
