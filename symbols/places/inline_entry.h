/*
 * Where the calls of an inlined function start. An optimiser that threads jumps, unrolls loops or
 * merges tails copies and joins inlined bodies, and DWARF still gives each call in the source one
 * entry. This finds the instructions of which each call passes exactly one.
 */
#pragma once

#include "symbols/places/place.h"

/*
 * Replaces each inlined entry in @places by those that it really has. Where one cannot be found for
 * certain, a place says so in @unwanted.
 */
void inline_entries_resolve(struct place_list *places);
