#include "util/alloc.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/log.h"

#define HUGE_PAGE_SIZE (2UL << 20)

static void *checked(void *pointer)
{
	if (!pointer) {
		log_text(LOG_WARNING, "out of memory");
		abort();
	}
	return pointer;
}

/* Touching a large table page by page costs more than filling it. */
static void *in_huge_pages(void *pointer, size_t size)
{
	size_t ragged = (uintptr_t)pointer % 4096;

	if (size >= 2 * HUGE_PAGE_SIZE)
		madvise((char *)pointer - ragged, size + ragged, MADV_HUGEPAGE);
	return pointer;
}

void *xcalloc(size_t count, size_t size)
{
	return in_huge_pages(checked(calloc(count ?: 1, size ?: 1)), count * size);
}

void *xrealloc(void *pointer, size_t count, size_t size)
{
	return in_huge_pages(checked(reallocarray(pointer, count ?: 1, size ?: 1)), count * size);
}

void *xmemdup(const void *source, size_t size)
{
	void *copy = xrealloc(NULL, 1, size);

	return size ? memcpy(copy, source, size) : copy;
}

char *xstrdup(const char *text)
{
	return text ? checked(strdup(text)) : NULL;
}

char *xstrndup(const char *text, size_t length)
{
	return checked(strndup(text, length));
}

char *xvasprintf(const char *format, va_list args)
{
	char *text;

	return checked(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	return text;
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
