/* Numbers for people: each fits seven columns, unless it is absurdly large. */
#pragma once

#include <stdint.h>

struct formatted {
	char text[32];
};

/* "32.8 s", "310 us" */
struct formatted format_time(uint64_t ns);
/* With a digit less, as suits a percentile; "-" for 0, which means unknown. */
struct formatted format_rough_time(uint64_t ns);
/* "532", "18.2k" */
struct formatted format_count(uint64_t count);
/* Every digit, up to nine. */
struct formatted format_exact_count(uint64_t count);
/* "69%". Only none is "0%", and only all is "100%". */
struct formatted format_share(uint64_t part, uint64_t whole);
