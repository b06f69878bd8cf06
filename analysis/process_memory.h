/* Many small reads of one process's memory, at about one moment. */
#pragma once

#include <sys/types.h>

#include "util/map.h"
#include "util/text.h"

/* Zeroed but for @pid, it is ready. */
struct process_memory {
	pid_t pid;
	struct map pages;
	bool is_stuck; /* its mmap_lock is held, and no more is tried */
};

void memory_free(struct process_memory *memory);
/* Appends all of them, or gives false. More than a megabyte is taken for a misreading. */
bool memory_read(struct process_memory *memory, uint64_t address, uint64_t size, struct text *into);
/* An unsigned number of up to 8 bytes; 0 if it cannot be read. */
uint64_t memory_number(struct process_memory *memory, uint64_t address, size_t size);
uint64_t memory_word(struct process_memory *memory, uint64_t address);
/* A short C string, or as much of it as can be read. The caller frees it. */
char *memory_string(struct process_memory *memory, uint64_t address);
