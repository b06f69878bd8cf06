/* From a source line to the places where its code starts. */
#pragma once

#include "symbols/places/place.h"

struct line_list {
	ARRAY_OF(int);
};

/* The lines of one file that a function, or the user, asked about. */
struct line_range {
	const char *file;
	const char *build_directory; /* may be NULL */
	int first, last;
	struct line_list probeable; /* ascending */
};

/* Adds the places of the line that is @relative lines into each function of @entries. */
struct error *places_of_function_line(const struct place_list *entries, int relative,
				      struct place_list *places);
struct error *places_of_file_line(struct image *const *images, size_t count, const char *file,
				  int line, struct place_list *places);

struct line_ranges {
	ARRAY_OF(struct line_range);
};

/* Adds a range for each distinct source function among @entries. */
struct error *lines_of_functions(const struct place_list *entries, struct line_ranges *ranges);
/* Adds a range, from 1 to the last line with code, for each file that matches. */
struct error *lines_of_file(struct image *const *images, size_t count, const char *file,
			    struct line_ranges *ranges);
void line_ranges_free(struct line_ranges *ranges);
