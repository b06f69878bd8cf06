#include "util/alloc.h"

#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define HUGE_PAGE_SIZE (2UL << 20)
/* The most by which malloc() grows the heap beyond what it needs. */
#define HEAP_STEP (1UL << 20)

static void (*last_words)(void);

void on_out_of_memory(void (*end_process)(void))
{
	last_words = end_process;
}

void out_of_memory(void)
{
	if (last_words)
		last_words();
	abort();
}

void *allocated(void *pointer)
{
	if (!pointer)
		out_of_memory();
	return pointer;
}

static bool can_map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return memory != MAP_FAILED && !munmap(memory, size);
}

bool memory_available(size_t size)
{
	return can_map(size + HEAP_STEP) ||
	       can_map(size - MIN(size, mallinfo2().fordblks) + HEAP_STEP);
}

/* Touching a large table page by page costs more than filling it. */
static void *in_huge_pages(void *pointer, size_t size)
{
	size_t ragged = (uintptr_t)pointer % getpagesize();

	if (size >= 2 * HUGE_PAGE_SIZE)
		madvise((char *)pointer - ragged, size + ragged, MADV_HUGEPAGE);
	return pointer;
}

void *xcalloc(size_t count, size_t size)
{
	return in_huge_pages(allocated(calloc(count ?: 1, size ?: 1)), count * size);
}

void *xrealloc(void *pointer, size_t count, size_t size)
{
	return in_huge_pages(allocated(reallocarray(pointer, count ?: 1, size ?: 1)), count * size);
}

void *xmemdup(const void *source, size_t size)
{
	void *copy = xrealloc(NULL, 1, size);

	return size ? memcpy(copy, source, size) : copy;
}

char *xstrdup(const char *text)
{
	return text ? allocated(strdup(text)) : NULL;
}

char *xstrndup(const char *text, size_t length)
{
	return allocated(strndup(text, length));
}

char *xvasprintf(const char *format, va_list args)
{
	char *text;

	return allocated(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
	return FORMAT_ARGUMENTS(format);
}

void free_pointer(void *address_of_pointer)
{
	free(*(void **)address_of_pointer);
}

void close_descriptor(const int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	errno = saved;
}

void close_stream(FILE **stream)
{
	if (*stream)
		fclose(*stream);
}
