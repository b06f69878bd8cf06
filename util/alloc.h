/*
 * Allocation that does not fail, and scope guards. Running out of memory ends the process: every
 * change to the machine is journalled or tied to a descriptor, so dying at any point is safe.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))
#define _cleanup_(function) __attribute__((cleanup(function)))
#define _printf_(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define _unused_ __attribute__((unused))

/* Frees a malloc'ed pointer, or closes a descriptor or stream, when it goes out of scope. */
#define _free_ _cleanup_(free_pointer)
#define _close_ _cleanup_(close_descriptor)
#define _fclose_ _cleanup_(close_stream)

/* Defines FUNCTIONp(), for `_cleanup_(image_freep) struct image *image = NULL`. */
#define DEFINE_CLEANUP(type, function)                         \
	_unused_ static inline void function##p(type *pointer) \
	{                                                      \
		if (*pointer)                                  \
			function(*pointer);                    \
	}

/* Moves a pointer out of a guarded variable. */
#define take(pointer)                               \
	({                                          \
		typeof(pointer) taken_ = (pointer); \
		(pointer) = NULL;                   \
		taken_;                             \
	})

/* Moves a descriptor out of a guarded variable. */
#define take_fd(fd)                \
	({                         \
		int taken_ = (fd); \
		(fd) = -1;         \
		taken_;            \
	})

/* -1, 0 or 1, for sorting. */
#define compare_numbers(a, b) (((a) > (b)) - ((a) < (b)))

/* @end_process must not allocate. Without one, running out of memory aborts. */
void on_out_of_memory(void (*end_process)(void));
__attribute__((noreturn)) void out_of_memory(void);
/* Returns what a library has allocated, unless that is NULL. */
__attribute__((returns_nonnull)) void *allocated(void *pointer);
/* Whether the process's limits leave so much, for a library that does not survive running out. */
bool memory_available(size_t size);

/* Zeroed memory. */
__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xrealloc(void *pointer, size_t count, size_t size);
__attribute__((returns_nonnull)) void *xmemdup(const void *source, size_t size);
/* NULL stays NULL. */
char *xstrdup(const char *text);
__attribute__((returns_nonnull)) char *xstrndup(const char *text, size_t length);
__attribute__((returns_nonnull)) _printf_(1, 2) char *xasprintf(const char *format, ...);
__attribute__((returns_nonnull)) _printf_(1, 0) char *xvasprintf(const char *format, va_list args);

/* In a function whose arguments end with a format, @last, and "...": their text, to be freed. */
#define FORMAT_ARGUMENTS(last)                         \
	({                                             \
		va_list args_;                         \
		va_start(args_, last);                 \
		char *text_ = xvasprintf(last, args_); \
		va_end(args_);                         \
		text_;                                 \
	})

void free_pointer(void *address_of_pointer);
void close_descriptor(const int *fd);
void close_stream(FILE **stream);
