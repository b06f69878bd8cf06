/* Growing arrays of any type. A zeroed array is empty. Pushing may move the items. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include "util/alloc.h"

/* `struct site_list { ARRAY_OF(struct site); };` */
#define ARRAY_OF(type) \
	type *items;   \
	size_t count;  \
	size_t capacity
/* One whose type needs no name: `ARRAY(int) numbers = {};` */
#define ARRAY(type)             \
	struct {                \
		ARRAY_OF(type); \
	}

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

/* Sorts by a member that is a uint64_t. */
#define array_sort_by(array, member)                                         \
	sort_by_u64((array)->items, (array)->count, sizeof(*(array)->items), \
		    _Generic((array)->items->member, uint64_t                \
			     : offsetof(typeof(*(array)->items), member)))
void sort_by_u64(void *items, size_t count, size_t item_size, size_t key_offset);

/* The next four take a condition on @item, which they declare as array_for_each() does. */

/* The first item that meets it, or NULL. */
#define array_find(item, array, ...)                           \
	({                                                     \
		typeof(*(array)->items) *item##_found_ = NULL; \
		array_for_each(item, array)                    \
			if (__VA_ARGS__) {                     \
				item##_found_ = (item);        \
				break;                         \
			}                                      \
		item##_found_;                                 \
	})
#define array_any(item, array, ...) (array_find(item, array, __VA_ARGS__) != NULL)

/* Drops those that do not, without freeing them. */
#define array_keep_if(item, array, ...)                            \
	do {                                                       \
		size_t kept_ = 0;                                  \
		array_for_each(item, array)                        \
			if (__VA_ARGS__)                           \
				(array)->items[kept_++] = *(item); \
		(array)->count = kept_;                            \
	} while (0)

/* How many do, if they all come before the others. It bisects. */
#define array_partition_point(item, array, ...)                                             \
	({                                                                                  \
		size_t low_ = 0;                                                            \
		for (size_t high_ = (array)->count; low_ < high_;) {                        \
			size_t middle_ = low_ + (high_ - low_) / 2;                         \
			const typeof(*(array)->items) *item =                               \
				/* NOLINT(*-macro-parentheses) */ &(array)->items[middle_]; \
			if (__VA_ARGS__)                                                    \
				low_ = middle_ + 1;                                         \
			else                                                                \
				high_ = middle_;                                            \
		}                                                                           \
		low_;                                                                       \
	})

/* Frees the storage, not what the items point to. Fits _cleanup_() for any array. */
void array_free(void *array);
#define _array_ _cleanup_(array_free)

/* The number of leading items, in sorted @items, that @compare(key, item) says are <= the key. */
size_t array_upper_bound(const void *key, const void *items, size_t count, size_t item_size,
			 int (*compare)(const void *key, const void *item));
