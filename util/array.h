/* Growing arrays of any type. A zeroed array is empty. Pushing may move the items. */
#pragma once

#include <stdlib.h>

#include "util/alloc.h"

/* `struct site_list { ARRAY_OF(struct site); };` or `struct { ARRAY_OF(int); } numbers = {};` */
#define ARRAY_OF(type) \
	type *items;   \
	size_t count;  \
	size_t capacity

/* Returns @items, grown to hold one more than @count. */
__attribute__((returns_nonnull)) void *array_grow(void *items, size_t count, size_t *capacity,
						  size_t item_size);

/* Appends a value, which may be a compound literal, and returns where it now is. */
#define array_push(array, ...)                                                              \
	({                                                                                  \
		typeof(array) array_ = (array);                                             \
		typeof(*array_->items) value_ = (__VA_ARGS__);                              \
		array_->items = array_grow(array_->items, array_->count, &array_->capacity, \
					   sizeof(typeof(value_)));                         \
		array_->items[array_->count] = value_;                                      \
		&array_->items[array_->count++];                                            \
	})

/* Declares @item, a pointer to each element in turn. @array is evaluated once. */
/* NOLINTBEGIN(*-macro-parentheses) */
#define array_for_each(item, array)                                         \
	for (typeof(*(array)->items) *item##_of_ = (void *)(array),         \
				     *item = array_of_(item, array)->items; \
	     item && item < array_of_(item, array)->items + array_of_(item, array)->count; item++)
/* One `for` can declare only one type, so the array is kept as a pointer to an element. */
#define array_of_(item, array) ((typeof(&*(array)))(void *)item##_of_)
/* NOLINTEND(*-macro-parentheses) */

#define array_sort(array, compare)                                                             \
	do {                                                                                   \
		if ((array)->count > 1)                                                        \
			qsort((array)->items, (array)->count, sizeof(typeof(*(array)->items)), \
			      compare);                                                        \
	} while (0)

/* Frees the storage, not what the items point to. Fits _cleanup_() for any array. */
void array_free(void *array);
#define _array_ _cleanup_(array_free)

/* The number of leading items, in sorted @items, that @compare(key, item) says are <= the key. */
size_t array_upper_bound(const void *key, const void *items, size_t count, size_t item_size,
			 int (*compare)(const void *key, const void *item));
