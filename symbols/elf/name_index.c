#include "symbols/elf/name_index.h"

#include <string.h>

#include "util/map.h"

static uint64_t hash_name(const char *name)
{
	return hash_bytes(name, strchrnul(name, '.') - name);
}

void name_index_build(struct name_index *index, const void *items, size_t count, size_t item_size)
{
	size_t buckets = 16;

	while (buckets < count / 2)
		buckets *= 2;
	index->mask = buckets - 1;
	index->heads = xcalloc(buckets, sizeof(*index->heads));
	index->next = xcalloc(count, sizeof(*index->next));
	for (size_t i = count; i--;) {
		const char *name = *(const char *const *)((const char *)items + i * item_size);
		uint32_t *head = &index->heads[hash_name(name) & index->mask];

		index->next[i] = *head;
		*head = i + 1;
	}
}

uint32_t name_index_first(const struct name_index *index, const char *name)
{
	return index->heads[hash_name(name) & index->mask];
}

uint32_t name_index_next(const struct name_index *index, uint32_t position)
{
	return index->next[position - 1];
}

void name_index_free(struct name_index *index)
{
	free(index->heads);
	free(index->next);
	*index = (struct name_index){};
}
