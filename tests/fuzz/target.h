/* What a fuzz target defines, and what most of them need. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include "util/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A promise of the code under test. */
#define require(condition)                                                              \
	do {                                                                            \
		if (!(condition)) {                                                     \
			fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
			abort();                                                        \
		}                                                                       \
	} while (0)

/* Frees @err, which must say something. Returns whether there was one. */
_unused_ static inline bool refused(struct error *err)
{
	require(!err || *err->message);
	return error_ignore(err);
}
