/* The one log sink. Library code says things here; the program decides where they go. */
#pragma once

#include "util/alloc.h"

enum log_level {
	LOG_DEBUG,
	LOG_NOTE,
	LOG_WARNING,
};

/* @text has no final newline, and may hold any bytes but NUL. */
typedef void log_sink(enum log_level level, const char *text);

/* Without a sink, messages are dropped. */
void log_set_sink(log_sink *sink);
void log_text(enum log_level level, const char *text);
_printf_(2, 3) void log_at(enum log_level level, const char *format, ...);

#define log_debug(...) log_at(LOG_DEBUG, __VA_ARGS__)
#define log_note(...) log_at(LOG_NOTE, __VA_ARGS__)
#define log_warning(...) log_at(LOG_WARNING, __VA_ARGS__)
