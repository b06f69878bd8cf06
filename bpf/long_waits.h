/* The longest single waits that each CPU has kept: see bpf/programs/long_waits.h. */
#pragma once

#include "bpf/aggregator.h"

struct long_wait_list {
	ARRAY_OF(struct long_wait);
};

/* Moves them to @waits. From now on, only waits that are longer than @floor_ns are kept. */
void long_waits_take(struct aggregator *aggregator, uint64_t floor_ns,
		     struct long_wait_list *waits);
