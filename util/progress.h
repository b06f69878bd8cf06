/* Tells the log how far a job is, if it turns out to be a long one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct progress {
	const char *what; /* "Placing probes" */
	size_t total, done;
	uint64_t due_ns;
};

/* Call it before each of the @total steps. */
void progress_step(struct progress *progress);
