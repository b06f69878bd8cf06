/*
 * Errors are objects: what failed and why, then what to do next. A function that can fail returns
 * one, or NULL. Whoever receives an error owns it.
 */
#pragma once

#include <stdbool.h>

#include "util/alloc.h"

enum error_code {
	ERROR_FAILED,
	ERROR_USAGE, /* the command line is wrong: exit status 2 */
	ERROR_NOT_FOUND,
	ERROR_UNSUPPORTED, /* this kernel or file cannot do it */
	ERROR_INTERRUPTED, /* by Ctrl-C or the like; see util/interrupt.h */
};

struct error {
	enum error_code code;
	int errnum; /* 0 unless a system call failed */
	char *message;
	char *hint; /* one hint a line, or NULL */
};

#define _error_ __attribute__((returns_nonnull, warn_unused_result))

_error_ _printf_(2, 3) struct error *error_new(enum error_code code, const char *format, ...);
/* "MESSAGE: strerror(errnum)" */
_error_ _printf_(2, 3) struct error *error_errno(int errnum, const char *format, ...);
/* Puts "CONTEXT: " before the message, and returns @err. */
_error_ _printf_(2, 3) struct error *error_wrap(struct error *err, const char *format, ...);
/* Adds a line that says what to do next, and returns @err. */
_error_ _printf_(2, 3) struct error *error_hint(struct error *err, const char *format, ...);
/* Frees @err, and returns its message for the caller to own. */
char *error_into_message(struct error *err);
/* Frees @err, which may be NULL, after logging it for --verbose. Returns whether there was one. */
bool error_ignore(struct error *err);
/* Moves @err, which may be NULL, to *@first if that is empty, and otherwise frees it. */
void error_keep_first(struct error **first, struct error *err);
void error_free(struct error *err);
DEFINE_CLEANUP(struct error *, error_free)

#define error_failed(...) error_new(ERROR_FAILED, __VA_ARGS__)
#define error_usage(...) error_new(ERROR_USAGE, __VA_ARGS__)

/* Returns from the calling function if @call fails. */
#define TRY(call)                                \
	do {                                     \
		struct error *failure_ = (call); \
		if (failure_)                    \
			return failure_;         \
	} while (0)
