#include "util/map.h"

#include <string.h>

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ (hash >> 29);
}

uint64_t hash_bytes(const void *bytes, size_t size)
{
	const unsigned char *at = bytes;
	uint64_t hash = size, word;

	for (; size >= sizeof(word); size -= sizeof(word), at += sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		hash = mix(hash, word);
	}
	for (word = 0; size; size--)
		word = word << 8 | *at++;
	return mix(mix(hash, word), 0);
}

/* The slot that holds the key, or the empty one where it belongs. */
static uint32_t *find_slot(const struct map *map, const void *key, size_t key_size, uint64_t hash)
{
	for (size_t at = hash;; at++) {
		uint32_t *slot = &map->slots[at & (map->slot_count - 1)];
		const struct map_entry *entry;

		if (!*slot)
			return slot;
		entry = &map->items[*slot - 1];
		if (entry->hash == hash && entry->key_size == key_size &&
		    !memcmp(entry->key, key, key_size))
			return slot;
	}
}

static void grow(struct map *map)
{
	free(map->slots);
	map->slot_count = map->slot_count ? map->slot_count * 4 : 16;
	map->slots = xcalloc(map->slot_count, sizeof(*map->slots));
	map_for_each(entry, map)
		*find_slot(map, entry->key, entry->key_size, entry->hash) = entry - map->items + 1;
}

static struct map_entry *insert(struct map *map, const void *key, size_t key_size)
{
	uint64_t hash = hash_bytes(key, key_size);
	uint32_t *slot;

	if (map->count * 2 >= map->slot_count)
		grow(map);
	slot = find_slot(map, key, key_size, hash);
	if (!*slot) {
		char *copy = memcpy(xcalloc(1, key_size + 1), key, key_size);

		array_push(map, (struct map_entry){ copy, key_size, hash, NULL });
		*slot = map->count;
	}
	return &map->items[*slot - 1];
}

struct map_entry *map_find(const struct map *map, const void *key, size_t key_size)
{
	uint32_t slot = map->count ? *find_slot(map, key, key_size, hash_bytes(key, key_size)) : 0;

	return slot ? &map->items[slot - 1] : NULL;
}

void *map_get(const struct map *map, const void *key, size_t key_size)
{
	const struct map_entry *entry = map_find(map, key, key_size);

	return entry ? entry->value : NULL;
}

void *map_get_string(const struct map *map, const char *key)
{
	return map_get(map, key, strlen(key));
}

void **map_slot(struct map *map, const void *key, size_t key_size)
{
	return &insert(map, key, key_size)->value;
}

void **map_slot_string(struct map *map, const char *key)
{
	return map_slot(map, key, strlen(key));
}

void *map_get_or_new(struct map *map, const void *key, size_t key_size, size_t size)
{
	void **slot = map_slot(map, key, key_size);

	return *slot = *slot ?: xcalloc(1, size);
}

void *map_get_or_new_string(struct map *map, const char *key, size_t size)
{
	return map_get_or_new(map, key, strlen(key), size);
}

bool map_add(struct map *map, const void *key, size_t key_size)
{
	size_t before = map->count;

	insert(map, key, key_size);
	return map->count > before;
}

const char *map_intern(struct map *map, const char *text)
{
	return text ? insert(map, text, strlen(text))->key : NULL;
}

void map_free(struct map *map)
{
	map_for_each(entry, map)
		free(entry->key);
	free(map->items);
	free(map->slots);
	*map = (struct map){};
}

void map_free_values(struct map *map)
{
	map_for_each(entry, map)
		free(entry->value);
	map_free(map);
}

void map_free_arrays(struct map *map)
{
	map_for_each(entry, map)
		array_free(entry->value);
	map_free_values(map);
}
