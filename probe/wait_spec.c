#include "probe/wait_spec.h"

#include <string.h>

#define BLANKS " \t"

/* The length up to a blank or "..", neither in brackets nor in a path. */
static size_t point_length(const char *text)
{
	const char *at = text;

	for (int depth = 0; *at; at++) {
		bool is_range = str_starts(at, "..") && at[2] != '/';

		if (*at == '\\' && at[1])
			at++;
		else if (strchr("([{", *at) || (*at == '<' && strchr(at, '>')))
			depth++;
		else if (strchr(")]}>", *at) && depth)
			depth--;
		else if (!depth && (is_range || strchr(BLANKS, *at)))
			break;
	}
	return at - text;
}

static struct error *parse_point(const char *text, size_t length, const char *arguments,
				 struct spec *spec)
{
	_free_ char *whole = xasprintf("%.*s%s", (int)length, text, arguments);

	if (!length)
		return error_usage("a function or a marker is missing");
	TRY(spec_parse(whole, spec));
	return spec->event ? error_usage("only the whole wait can have a NAME") : NULL;
}

struct error *wait_spec_parse(const char *text, struct wait_spec *wait)
{
	const char *begin = text + strspn(text, BLANKS), *rest;
	size_t name_length = strcspn(begin, BLANKS "=:(<%@"), begin_length;

	*wait = (struct wait_spec){ .named = begin[name_length] == '=' };
	if (wait->named && !name_length)
		return error_usage("the NAME before = is missing");
	if (wait->named) {
		wait->name = xstrndup(begin, name_length);
		begin += name_length + 1;
	}
	begin_length = point_length(begin);
	for (rest = begin + begin_length; str_starts(rest, ".."); rest += point_length(rest)) {
		rest += strlen("..");
		TRY(parse_point(rest, point_length(rest), "",
				array_push(&wait->ends, (struct spec){})));
	}
	wait->name = wait->name ?: xstrndup(begin, rest - begin);
	return parse_point(begin, begin_length, rest, &wait->begin);
}

static struct error *check_option(const struct wait_spec *wait)
{
	const struct spec *begin = &wait->begin;

	if (wait->ends.count > 1)
		return error_usage("it has more than one END");
	if (begin->arguments.count > 1)
		return error_usage("it has more than one KEY");
	if (array_any(key, &begin->arguments,
		      key->kind == ARGUMENT_PARAMETERS || key->kind == ARGUMENT_ALL))
		return error_usage("a KEY is one value");
	if (!wait->ends.count &&
	    (begin->provider || begin->has_line || begin->has_offset || begin->is_return))
		return error_usage("only a whole function needs no END");
	return NULL;
}

struct error *wait_spec_parse_option(const char *text, struct wait_spec *wait)
{
	struct error *err = wait_spec_parse(text, wait) ?: check_option(wait);
	_free_ char *shown = str_printable(text);

	if (!err)
		return NULL;
	free(take(err->hint));
	return error_hint(error_wrap(err, "--wait '%s'", shown),
			  "the forms are [NAME=]FUNC [KEY] and [NAME=]BEGIN..END [KEY]");
}

void wait_spec_free(struct wait_spec *wait)
{
	array_for_each(end, &wait->ends)
		spec_free(end);
	array_free(&wait->ends);
	spec_free(&wait->begin);
	free(take(wait->name));
}
