/* The places of a line in a Go program that has no DWARF, from its .gopclntab. */
#pragma once

#include "symbols/places/place.h"

bool image_has_only_go_lines(struct image *image);
/* Adds one for each copy of the line: in the function @only, or with NULL in any. */
void places_of_go_line(struct image *image, const struct symbol *only, const char *file, int line,
		       struct place_list *places);
