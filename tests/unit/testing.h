/* cmocka, and seeded random numbers for property tests. Each unit test includes this. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "util/error.h"

/* Declares a test, so that cmocka's unused argument needs no mention. */
#define TEST(name) static void name(_unused_ void **state)

/* Fails with the error's message if @call returns one. */
#define assert_ok(call)                                  \
	do {                                             \
		struct error *error_ = (call);           \
		if (error_)                              \
			fail_msg("%s", error_->message); \
	} while (0)

struct random {
	uint64_t state;
};

/* The same sequence on every run, unless the environment's SEED asks for another. */
_unused_ static inline struct random random_start(void)
{
	const char *seed = getenv("SEED");

	return (struct random){ seed ? strtoull(seed, NULL, 0) : 1 };
}

/* SplitMix64. */
_unused_ static inline uint64_t random_next(struct random *random)
{
	uint64_t bits = random->state += 0x9e3779b97f4a7c15;

	bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
	return bits ^ (bits >> 31);
}

/* From 0 to @limit - 1. */
_unused_ static inline uint64_t random_below(struct random *random, uint64_t limit)
{
	return random_next(random) % limit;
}

/* Fills @buffer with a string of up to @size - 1 bytes from @alphabet, or of any bytes if NULL. */
_unused_ static inline void random_text(struct random *random, char *buffer, size_t size,
					const char *alphabet)
{
	size_t length = random_below(random, size);

	for (size_t i = 0; i < length; i++)
		buffer[i] = alphabet ? alphabet[random_below(random, __builtin_strlen(alphabet))]
				     : (char)(1 + random_below(random, 255));
	buffer[length] = '\0';
}
