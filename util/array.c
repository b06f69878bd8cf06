#include "util/array.h"

#include <string.h>

void *array_grow(void *items, size_t count, size_t *capacity, size_t item_size)
{
	if (items && count < *capacity)
		return items;
	*capacity = count < 4 ? 8 : count * 2;
	return xrealloc(items, *capacity, item_size);
}

void array_free(void *array)
{
	ARRAY(void) any;

	memcpy(&any, array, sizeof(any));
	free(any.items);
	memset(array, 0, sizeof(any));
}

static int compare_u64_at(const void *a, const void *b, void *key_offset)
{
	size_t at = *(size_t *)key_offset / sizeof(uint64_t);

	return compare_numbers(((const uint64_t *)a)[at], ((const uint64_t *)b)[at]);
}

void sort_by_u64(void *items, size_t count, size_t item_size, size_t key_offset)
{
	if (count > 1)
		qsort_r(items, count, item_size, compare_u64_at, &key_offset);
}

size_t array_upper_bound(const void *key, const void *items, size_t count, size_t item_size,
			 int (*compare)(const void *key, const void *item))
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare(key, (const char *)items + middle * item_size) < 0)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}
