#include "cli/output.h"

#include <errno.h>
#include <poll.h>

#include "util/log.h"
#include "util/text.h"

static void print_message(const char *first_prefix, const char *message)
{
	_strings_ struct strings lines = {};

	fflush(stdout);
	strings_split(&lines, message, "\n");
	array_for_each(line, &lines) {
		_free_ char *safe = str_printable(*line);

		fprintf(stderr, "%s%s\n", line == lines.items ? first_prefix : "  ", safe);
	}
}

static void verbose_sink(enum log_level level, const char *text)
{
	static const char *const prefixes[] = {
		[LOG_DEBUG] = "lprobe: debug: ",
		[LOG_NOTE] = "",
		[LOG_WARNING] = "lprobe: warning: ",
	};

	print_message(prefixes[level], text);
}

static void quiet_sink(enum log_level level, const char *text)
{
	if (level != LOG_DEBUG)
		verbose_sink(level, text);
}

void output_start(bool verbose)
{
	log_set_sink(verbose ? verbose_sink : quiet_sink);
}

void output_line(const char *format, ...)
{
	_free_ char *line = NULL, *safe = NULL;
	va_list args;

	va_start(args, format);
	line = xvasprintf(format, args);
	va_end(args);
	safe = str_printable(line);
	puts(safe);
}

void output_json(struct json_object *document)
{
	puts(json_format(document, true));
}

void output_error(const struct error *err)
{
	print_message("lprobe: ", err->message);
	if (err->hint)
		print_message("  ", err->hint);
}

/* As in `lprobe trace | head`, which is no failure. */
static bool reader_has_left(void)
{
	struct pollfd output = { .fd = fileno(stdout) };

	return poll(&output, 1, 0) > 0 && output.revents & POLLERR;
}

struct error *output_finish(void)
{
	if ((fflush(stdout) || ferror(stdout)) && !reader_has_left())
		return error_errno(errno ?: EIO, "cannot write the result");
	return NULL;
}

const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
