#include "util/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/log.h"

static struct error *error_from(enum error_code code, int errnum, char *message)
{
	struct error *err = xcalloc(1, sizeof(*err));

	err->code = code;
	err->errnum = errnum;
	err->message = message;
	return err;
}

struct error *error_new(enum error_code code, const char *format, ...)
{
	return error_from(code, 0, FORMAT_ARGUMENTS(format));
}

struct error *error_errno(int errnum, const char *format, ...)
{
	_free_ char *what = FORMAT_ARGUMENTS(format);

	return error_from(errnum == ENOENT ? ERROR_NOT_FOUND : ERROR_FAILED, errnum,
			  xasprintf("%s: %s", what, strerror(errnum)));
}

struct error *error_wrap(struct error *err, const char *format, ...)
{
	_free_ char *context = FORMAT_ARGUMENTS(format);
	_free_ char *cause = err->message;

	err->message = xasprintf("%s: %s", context, cause);
	return err;
}

struct error *error_hint(struct error *err, const char *format, ...)
{
	_free_ char *line = FORMAT_ARGUMENTS(format);
	_free_ char *earlier = err->hint;

	err->hint = earlier ? xasprintf("%s\n%s", earlier, line) : take(line);
	return err;
}

char *error_into_message(struct error *err)
{
	char *message = take(err->message);

	error_free(err);
	return message;
}

bool error_ignore(struct error *err)
{
	if (!err)
		return false;
	log_text(LOG_DEBUG, err->message);
	error_free(err);
	return true;
}

void error_keep_first(struct error **first, struct error *err)
{
	if (*first)
		error_free(err);
	else
		*first = err;
}

void error_free(struct error *err)
{
	if (!err)
		return;
	free(err->message);
	free(err->hint);
	free(err);
}
