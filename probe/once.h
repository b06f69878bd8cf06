/* From the places that a SPEC names to those where one call is one hit. */
#pragma once

#include "probe/spec.h"
#include "symbols/places/place.h"

/*
 * Adds the entries of inlined bodies that were duplicated, and moves an entry out of a loop. A
 * place that other functions' calls pass too becomes unwanted. An offset is left as it is.
 */
void places_hit_once(const struct spec *spec, struct place_list *places, struct strings *warnings);
/* Fails if the calls of a function that was folded with this one pass the place too. */
struct error *place_check_sharing(const struct place *place);
