/* Prints the hits of `lprobe trace`, as text or as one JSON object a line. */
#pragma once

#include "measure/hit_names.h"
#include "measure/hit_values.h"

struct hit_printer {
	struct hit_names *names;
	bool json;
	uint64_t start_ns;
	uint64_t only_pid; /* 0 for all, or if a BPF program chooses */
	uint32_t own_pid;
	uint64_t printed, own, outside;
	struct text lines; /* for the caller to write and free */
};

/* A hit_handler, whose context is a struct hit_printer. */
void hit_print(const struct hit *hit, void *context);
