/*
 * A hash map from bytes to a pointer, kept in insertion order. It copies its keys (and ends the
 * copy with a NUL); the values are the caller's. A zeroed map is empty.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/array.h"

struct map_entry {
	char *key;
	size_t key_size;
	uint64_t hash;
	void *value;
};

struct map {
	ARRAY_OF(struct map_entry);
	uint32_t *slots; /* an entry's index + 1, or 0 */
	size_t slot_count;
};

#define map_for_each(entry, map) array_for_each(entry, map)

uint64_t hash_bytes(const void *bytes, size_t size);

/* NULL when absent. */
struct map_entry *map_find(const struct map *map, const void *key, size_t key_size);
void *map_get(const struct map *map, const void *key, size_t key_size);
void *map_get_string(const struct map *map, const char *key);
/* Where the key's value is kept, NULL at first. Valid until the next insertion. */
void **map_slot(struct map *map, const void *key, size_t key_size);
void **map_slot_string(struct map *map, const char *key);
/* The key's value, which at first is @size zeroed bytes. */
void *map_get_or_new(struct map *map, const void *key, size_t key_size, size_t size);
void *map_get_or_new_string(struct map *map, const char *key, size_t size);
/* Uses the map as a set: returns whether the key is new. */
bool map_add(struct map *map, const void *key, size_t key_size);
/* A copy of @text that lives as long as @map, shared by equal texts. NULL stays NULL. */
const char *map_intern(struct map *map, const char *text);

void map_free(struct map *map);
/* Also free()s each value. */
void map_free_values(struct map *map);
/* For values that are arrays: frees their storage too. */
void map_free_arrays(struct map *map);
