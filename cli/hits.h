/* Prints the hits of `lprobe trace`, as text or as one JSON object a line. */
#pragma once

#include "symbols/kernel/kernel.h"
#include "tracefs/reader.h"
#include "tracefs/record.h"

/* What a hit's event points to. */
struct traced_event {
	char *name; /* GROUP/EVENT */
	struct record_format *format;
};

struct hit_printer {
	struct kernel *kernel;
	bool json;
	uint64_t start_ns;
	uint64_t only_pid; /* 0 for all */
	uint32_t own_pid;
	uint64_t printed, own, outside;
	struct text lines; /* for the caller to write and free */
};

/* A hit_handler, whose context is a struct hit_printer. */
void hit_print(const struct hit *hit, void *context);
