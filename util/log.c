#include "util/log.h"

static log_sink *current_sink;

void log_set_sink(log_sink *sink)
{
	current_sink = sink;
}

void log_text(enum log_level level, const char *text)
{
	if (current_sink)
		current_sink(level, text);
}

void log_at(enum log_level level, const char *format, ...)
{
	_free_ char *text = FORMAT_ARGUMENTS(format);

	log_text(level, text);
}
