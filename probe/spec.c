#include "probe/spec.h"

#include <ctype.h>
#include <string.h>

#include "tracefs/dynamic.h"

#define SPEC_LENGTH_LIMIT 65536
#define BLANKS " \t"

bool looks_like_source_file(const char *name)
{
	static const char *const endings[] = { ".c",   ".h",   ".S",   ".s",   ".cc",  ".cpp",
					       ".cxx", ".C",   ".hh",  ".hpp", ".hxx", ".tcc",
					       ".ipp", ".inc", ".inl", ".rs",  ".go",  ".zig" };

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (str_ends(name, endings[i]))
			return true;
	return false;
}

static bool is_word_character(char character)
{
	return isalnum((unsigned char)character) || character == '_';
}

/* The length of the C++ operator's name at @at, such as "operator<<" or "operator new"; or 0. */
static size_t operator_length(const char *start, const char *at)
{
	static const char *const signs[] = { " new[]", " delete[]", " new", " delete", "()", "[]",
					     "<=>",    "->*",	    "<<=",  ">>=",     "<<", ">>",
					     "->",     "++",	    "--",   "&&",      "||" };
	const char *sign = str_after(at, "operator");

	if (!sign || (at > start && is_word_character(at[-1])) || str_starts(sign, "%return") ||
	    (sign[0] == '+' && isdigit((unsigned char)sign[1])))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
		if (str_starts(sign, signs[i]))
			return sign - at + strlen(signs[i]);
	if (*sign && strchr("+-*/%^&|~!=<>,", *sign))
		return sign - at + 1 + (sign[1] == '=');
	/* A conversion, as in "A::operator unsigned long()". */
	if (*sign == ' ' && at > start && at[-1] == ':' && strchr(sign, '('))
		return strchr(sign, '(') - at;
	return 0;
}

/* The length of " const", " &" and the like after a signature's closing bracket; or 0. */
static size_t qualifier_length(const char *at)
{
	static const char *const words[] = { " const", " volatile", " &&", " &" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		const char *after = str_after(at, words[i]);

		if (after && !is_word_character(*after))
			return after - at + qualifier_length(after);
	}
	return 0;
}

/* Reads a name up to a blank or one of @stops. "::" and whatever is in brackets belong to it. */
static struct error *scan_name(const char **cursor, const char *stops, char **name)
{
	const char *start = *cursor, *at = start;
	_text_ struct text read = {};
	int depth = 0;

	while (*at &&
	       (depth || str_starts(at, "::") || !(strchr(stops, *at) || strchr(BLANKS, *at)))) {
		size_t length = operator_length(start, at) ?: str_starts(at, "::") ? 2 : 1;

		if (*at == '\\' && at[1] && !strchr("*?[]\\", at[1]))
			at++; /* a character that would otherwise end the name */
		else if (length == 1 && strchr("(<[{", *at))
			depth++;
		else if (length == 1 && strchr(")>]}", *at) &&
			 !(at > start && str_starts(at - 1, "->")))
			depth--;
		if (depth < 0)
			return error_usage("the %c closes no bracket", *at);
		if (*at == ')' && !depth)
			length += qualifier_length(at + 1);
		text_add_bytes(&read, at, length);
		at += length;
	}
	if (depth)
		return error_usage("a bracket is not closed");
	*cursor = at;
	*name = read.length ? text_take(&read) : NULL;
	return NULL;
}

static struct error *check_event_name(const char *what, const char *name)
{
	if (event_name_is_valid(name))
		return NULL;
	return error_hint(error_usage("'%s' cannot name %s", name, what),
			  "use up to %d letters, digits and _, and start with no digit",
			  EVENT_NAME_MAX);
}

static struct error *parse_event(const char **cursor, struct spec *spec)
{
	const char *at = *cursor, *separator;
	_free_ char *name = NULL;

	if (error_ignore(scan_name(&at, "=", &name)) || *at != '=')
		return NULL;
	*cursor = at + 1;
	separator = name ? strpbrk(name, "/:") : NULL;
	spec->event = xstrdup(separator ? separator + 1 : name ?: "");
	if (separator) {
		spec->group = xstrndup(name, separator - name);
		TRY(check_event_name("a group", spec->group));
	}
	return check_event_name("an event", spec->event);
}

static struct error *parse_number(const char **cursor, int base, const char *what, uint64_t *value)
{
	size_t length = strcspn(*cursor, BLANKS "@:+%;");
	_free_ char *digits = xstrndup(*cursor, length);

	*cursor += length;
	if (!parse_u64(digits, base, value) || *value > INT32_MAX)
		return error_usage("'%s' is no %s", digits, what);
	return NULL;
}

static struct error *parse_line(const char **cursor, struct spec *spec)
{
	bool is_name = isalpha((unsigned char)**cursor) || **cursor == '_';
	uint64_t line;
	struct error *err = parse_number(cursor, 10, "line number", &line);

	if (err && is_name && spec->function)
		return error_hint(err, "for a function in a module, write: -m %s FUNC",
				  spec->function);
	spec->has_line = true;
	spec->line = err ? 0 : (int)line;
	return err;
}

static struct error *parse_suffix(const char **cursor, struct spec *spec)
{
	char sign = *(*cursor)++;

	if (sign == '@' && !spec->file) {
		TRY(scan_name(cursor, ":%;+", &spec->file));
		/* A plus can be part of a path, as in c++/vector.h. */
		while (spec->file && **cursor == '+' && !isdigit((unsigned char)(*cursor)[1])) {
			_free_ char *head = spec->file, *tail = NULL;
			struct error *err;

			++*cursor;
			err = scan_name(cursor, ":%;+", &tail);
			spec->file = xasprintf("%s+%s", head, tail ?: "");
			TRY(err);
		}
		return spec->file ? NULL : error_usage("a file's name must follow @");
	}
	if (sign == ';')
		return error_hint(error_usage("lazy patterns (;PATTERN) are not supported"),
				  "find the line with `lprobe lines`, and write FUNC:LINE");
	if (!strchr(":+%", sign))
		return error_usage("unexpected %c", sign);
	if (spec->has_line || spec->has_offset || spec->is_return)
		return error_usage("only one of :LINE, +OFFSET and %%return can be given");
	if (sign == ':')
		return parse_line(cursor, spec);
	spec->has_offset = sign == '+';
	if (spec->has_offset)
		return parse_number(cursor, 0, "offset", &spec->offset);
	if (!str_starts(*cursor, "return") || is_word_character((*cursor)[strlen("return")]))
		return error_usage("only %%return can follow a function's name");
	*cursor += strlen("return");
	spec->is_return = true;
	return NULL;
}

static struct error *parse_marker(const char **cursor, struct spec *spec)
{
	*cursor += **cursor == '%';
	*cursor = str_after(*cursor, "sdt_") ?: *cursor;
	TRY(scan_name(cursor, ":", &spec->provider));
	if (**cursor == ':') {
		++*cursor;
		TRY(scan_name(cursor, "", &spec->function));
	} else if (spec->provider) {
		spec->function = spec->provider;
		spec->provider = xstrdup("*");
	}
	return spec->provider && spec->function
		       ? NULL
		       : error_usage("a marker is written %%PROVIDER:NAME");
}

/* An address is as exact as an offset. */
static struct error *parse_address(struct spec *spec)
{
	if (!parse_u64(spec->function, 0, &spec->address))
		return error_usage("'%s' is no address", spec->function);
	if (spec->file || spec->has_line || spec->has_offset)
		return error_usage("only %%return can follow an address");
	spec->has_address = spec->has_offset = true;
	return NULL;
}

static struct error *parse_point(const char **cursor, struct spec *spec)
{
	const char *colon = *cursor + strcspn(*cursor, BLANKS ":");

	if (**cursor == '%' && !str_equal(*cursor, "%return") && !str_starts(*cursor, "%return "))
		return parse_marker(cursor, spec);
	if (str_starts(*cursor, "sdt_") && *colon == ':' && isalpha((unsigned char)colon[1]))
		return parse_marker(cursor, spec);
	TRY(scan_name(cursor, "@:+%;=", &spec->function));
	while (**cursor && !strchr(BLANKS, **cursor))
		TRY(parse_suffix(cursor, spec));
	if (spec->function && !strncasecmp(spec->function, "0x", 2) &&
	    !looks_like_source_file(spec->function))
		return parse_address(spec);
	if (spec->function && !spec->file && spec->has_line &&
	    looks_like_source_file(spec->function))
		spec->file = take(spec->function);
	if (!spec->function && !(spec->file && spec->has_line))
		return error_usage("it names no function, and no FILE:LINE");
	if (!spec->function && !spec->line)
		return error_usage("a file's lines start at 1");
	return NULL;
}

static struct error *parse_arguments(const char *text, struct spec *spec)
{
	_strings_ struct strings words = {};

	strings_split(&words, text, BLANKS);
	if (words.count > EVENT_ARGUMENTS_MAX)
		return error_usage("an event takes at most %d arguments", EVENT_ARGUMENTS_MAX);
	array_for_each(word, &words) {
		struct argument *argument = array_push(&spec->arguments, (struct argument){});
		struct error *err = argument_parse(*word, argument);

		if (err)
			return error_wrap(err, "in %s", *word);
		if (argument->kind == ARGUMENT_RESULT && !spec->is_return)
			return error_usage("$retval needs a %%return probe");
	}
	return NULL;
}

static struct error *parse(const char *text, struct spec *spec)
{
	for (const char *at = text; *at; at++)
		if (iscntrl((unsigned char)*at) && *at != '\t')
			return error_usage("it holds a line end or another control character");
	TRY(parse_event(&text, spec));
	TRY(parse_point(&text, spec));
	if (spec->is_timed &&
	    (spec->provider || spec->has_line || (spec->has_offset && !spec->has_address)))
		return error_hint(error_usage("only a function's calls can be timed"),
				  "give its name or its address, without a line or an offset");
	spec->is_return |= spec->is_timed;
	return parse_arguments(text, spec);
}

static struct error *parse_text(const char *text, bool is_timed, struct spec *spec)
{
	size_t length;
	struct error *err;

	text += strspn(text, BLANKS);
	for (length = strlen(text); length && strchr(BLANKS, text[length - 1]);)
		length--;
	*spec = (struct spec){ .text = xstrndup(text, length), .is_timed = is_timed };
	if (length > SPEC_LENGTH_LIMIT)
		return error_usage("a SPEC is at most %d bytes long", SPEC_LENGTH_LIMIT);
	err = parse(spec->text, spec);
	if (err) {
		_free_ char *shown = str_printable(spec->text);

		err = error_wrap(err, "malformed SPEC '%s'", shown);
		if (!err->hint)
			err = error_hint(err,
					 "the form is [EVENT=]FUNC[@FILE][:LINE|+OFFSET|%%return] "
					 "[ARG...], or FILE:LINE");
	}
	return err;
}

struct error *spec_parse(const char *text, struct spec *spec)
{
	return parse_text(text, false, spec);
}

struct error *spec_parse_timed(const char *text, struct spec *spec)
{
	return parse_text(text, true, spec);
}

void spec_free(struct spec *spec)
{
	array_for_each(argument, &spec->arguments)
		argument_free(argument);
	array_free(&spec->arguments);
	free(spec->text);
	free(spec->group);
	free(spec->event);
	free(spec->provider);
	free(spec->function);
	free(spec->file);
	*spec = (struct spec){};
}
