/* What DWARF's variables and parameters say about the values in a function. */
#pragma once

#include "locks/naming/catalog.h"
#include "locks/naming/flow.h"

/* A @type lies at the address @value. */
struct binding {
	struct value value;
	struct type type;
};

struct binding_list {
	ARRAY_OF(struct binding);
};

/* Adds nothing without DWARF. @unplaced gets the structs that optimised-out variables point to. */
void bindings_find(struct flow *flow, struct binding_list *bindings, struct type_list *unplaced);
