#include "analysis/process_memory.h"

#include <string.h>
#include <sys/param.h>

#include "symbols/user/process.h"
#include "util/clock.h"

#define PIECE_SIZE 4096 /* no page is smaller */
#define READ_LIMIT (1 << 20)
#define STRING_LIMIT 128

void memory_free(struct process_memory *memory)
{
	map_free_values(&memory->pages);
}

static const char *piece_at(struct process_memory *memory, uint64_t start)
{
	const struct map_entry *known = map_find(&memory->pages, &start, sizeof(start));
	uint64_t asked_ns;
	char *piece;

	if (known || memory->is_stuck || !start)
		return known ? known->value : NULL;
	piece = xcalloc(1, PIECE_SIZE);
	asked_ns = clock_now_ns();
	if (!process_read(memory->pid, start, piece, PIECE_SIZE)) {
		memory->is_stuck = clock_now_ns() - asked_ns >= PROCESS_PATIENCE_NS;
		free(take(piece));
	}
	return *map_slot(&memory->pages, &start, sizeof(start)) = piece;
}

static bool copy(struct process_memory *memory, uint64_t address, char *into, size_t size)
{
	for (size_t done = 0, step; done < size; done += step) {
		uint64_t within = (address + done) % PIECE_SIZE;
		const char *piece = piece_at(memory, address + done - within);

		if (!piece)
			return false;
		step = MIN(size - done, PIECE_SIZE - within);
		memcpy(into + done, piece + within, step);
	}
	return true;
}

bool memory_read(struct process_memory *memory, uint64_t address, uint64_t size, struct text *into)
{
	_free_ char *bytes = size <= READ_LIMIT ? xcalloc(1, size + 1) : NULL;

	if (!bytes || !copy(memory, address, bytes, size))
		return false;
	text_add_bytes(into, bytes, size);
	return true;
}

uint64_t memory_number(struct process_memory *memory, uint64_t address, size_t size)
{
	uint64_t number = 0;

	return copy(memory, address, (char *)&number, size) ? number : 0;
}

uint64_t memory_word(struct process_memory *memory, uint64_t address)
{
	return memory_number(memory, address, sizeof(uint64_t));
}

char *memory_string(struct process_memory *memory, uint64_t address)
{
	char string[STRING_LIMIT + 1] = {};

	copy(memory, address, string, STRING_LIMIT);
	return xstrdup(string);
}
