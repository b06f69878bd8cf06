/* Numbers for people: each fits seven columns, unless it is absurdly large. */
#pragma once

#include <stdint.h>

struct figure {
	char text[32];
};

/* "32.8 s", "310 us" */
struct figure figure_time(uint64_t ns);
/* With a digit less, as suits a percentile; "-" for 0, which means unknown. */
struct figure figure_rough_time(uint64_t ns);
/* "532", "18.2k" */
struct figure figure_count(uint64_t count);
/* Every digit, up to nine. */
struct figure figure_exact_count(uint64_t count);
/* "69%". Only none is "0%", and only all is "100%". */
struct figure figure_share(uint64_t part, uint64_t whole);
