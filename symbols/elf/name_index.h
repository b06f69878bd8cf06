/* Finds items by name, in any array whose items start with a `const char *`. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Names are hashed up to their first dot, so a function and its clones share a chain. */
struct name_index {
	uint32_t *heads; /* an item's index + 1, or 0 */
	uint32_t *next;
	size_t mask;
};

void name_index_build(struct name_index *index, const void *items, size_t count, size_t item_size);
/* The chain, in the array's order, as index + 1 or 0 at its end. It holds other names too. */
uint32_t name_index_first(const struct name_index *index, const char *name);
uint32_t name_index_next(const struct name_index *index, uint32_t position);
void name_index_free(struct name_index *index);
