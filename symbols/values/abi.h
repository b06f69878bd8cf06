/* Where a call passes values of given types, by the conventions of the image's architecture. */
#pragma once

#include "arch/arch.h"
#include "symbols/dwarf/type.h"

/* Hands out registers and stack to a function's parameters, in their order. */
struct call_layout {
	struct image *image;
	struct call_state state;
	bool lost; /* after a value whose place is not known, no other's is */
};

/* Call it first: a result in memory takes a register, for its address. */
struct passing call_layout_result(struct call_layout *layout, struct type type);
struct passing call_layout_parameter(struct call_layout *layout, struct type type);
