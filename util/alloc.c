#include "util/alloc.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/log.h"

static void *checked(void *pointer)
{
	if (!pointer) {
		log_text(LOG_WARNING, "out of memory");
		abort();
	}
	return pointer;
}

void *xcalloc(size_t count, size_t size)
{
	return checked(calloc(count ?: 1, size ?: 1));
}

void *xrealloc(void *pointer, size_t count, size_t size)
{
	return checked(reallocarray(pointer, count ?: 1, size ?: 1));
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
