/* Ordering many items by a 64-bit key, several times faster than qsort(). */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The indexes of @keys from the lowest key up; equal keys keep their order. The caller frees it. */
uint32_t *order_by_keys(const uint64_t *keys, size_t count);
