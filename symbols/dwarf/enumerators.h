/* The named values of an enum. */
#pragma once

#include "symbols/dwarf/type.h"

struct enumerator {
	const char *name;
	uint64_t value; /* only as many bits as the enum has are meant */
};

struct enumerator_list {
	ARRAY_OF(struct enumerator);
};

/* Adds nothing for a type that is no enum. */
void type_enumerators(struct type type, struct enumerator_list *enumerators);
