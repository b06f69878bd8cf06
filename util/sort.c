#include "util/sort.h"

#include "util/alloc.h"

#define DIGIT_BITS 13
#define DIGITS (1U << DIGIT_BITS)

/* A radix sort that passes over the digits in which all keys agree. */
uint32_t *order_by_keys(const uint64_t *keys, size_t count)
{
	_free_ uint32_t *spare = xcalloc(count, sizeof(*spare));
	uint32_t *order = xcalloc(count, sizeof(*order));
	uint64_t differing = 0, descents = 0;

	for (size_t i = 0; i < count; i++) {
		order[i] = i;
		differing |= keys[i] ^ keys[0];
		descents += i && keys[i] < keys[i - 1];
	}
	for (unsigned int shift = 0; descents && shift < 64; shift += DIGIT_BITS) {
		uint32_t starts[DIGITS + 1] = {}, *sorted = spare;

		if (!((differing >> shift) % DIGITS))
			continue;
		for (size_t i = 0; i < count; i++)
			starts[(keys[i] >> shift) % DIGITS + 1]++;
		for (size_t digit = 1; digit < DIGITS; digit++)
			starts[digit] += starts[digit - 1];
		for (size_t i = 0; i < count; i++)
			sorted[starts[(keys[order[i]] >> shift) % DIGITS]++] = order[i];
		spare = order;
		order = sorted;
	}
	return order;
}
