/* The kernel's Rust functions, whose symbols are mangled. */
#pragma once

#include "symbols/places/place.h"

/* Whether @symbol is a Rust function that @name, or the glob, can mean. */
bool rust_symbol_matches(const char *symbol, const char *name);
/*
 * places_of_function() for a kernel or module. A name means the C functions that have it, and else
 * the Rust functions whose paths end in it.
 */
struct error *places_of_kernel_function(struct image *image, const struct function_query *query,
					struct place_list *places);
