/* Parses one ARG of a SPEC: [NAME=]WHAT[:TYPE][@user]. */
#include <ctype.h>
#include <regex.h>
#include <string.h>

#include "probe/meaning.h"
#include "probe/spec.h"
#include "tracefs/dynamic.h"

#define IDENTIFIER "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static bool is_type(const char *type)
{
	static const char pattern[] =
		"^([usx]|b[0-9]{1,2}@[0-9]{1,2}/(8|16|32|64)|"
		"([usx](8|16|32|64)|u?string|char|symbol|symstr)(\\[[0-9]{1,2}\\])?)$";
	regex_t expression;
	bool matches;

	if (regcomp(&expression, pattern, REG_EXTENDED | REG_NOSUB))
		return false;
	matches = !regexec(&expression, type, 0, NULL, 0);
	regfree(&expression);
	return matches;
}

static char *scan_identifier(const char **cursor)
{
	const char *start = *cursor;

	if (isdigit((unsigned char)*start))
		return NULL;
	*cursor += strspn(start, IDENTIFIER);
	return *cursor > start ? xstrndup(start, *cursor - start) : NULL;
}

/* In C++ it may be qualified: disk::limit, ::limit. */
static char *scan_variable(const char **cursor)
{
	const char *start = *cursor;

	do {
		_free_ char *identifier = NULL;

		*cursor = str_after(*cursor, "::") ?: *cursor;
		identifier = scan_identifier(cursor);
		if (!identifier)
			return NULL;
	} while (str_starts(*cursor, "::"));
	return xstrndup(start, *cursor - start);
}

static struct error *parse_index(const char **cursor, struct step *step)
{
	const char *close = strchr(*cursor, ']');
	bool negative = **cursor == '-';
	_free_ char *digits =
		close ? xstrndup(*cursor + negative, close - *cursor - negative) : NULL;
	uint64_t index;

	if (!digits || !parse_u64(digits, 0, &index) || index > INT32_MAX)
		return error_usage("an index is a number in brackets, such as [2]");
	step->index = negative ? -(int64_t)index : (int64_t)index;
	*cursor = close + 1;
	return NULL;
}

static struct error *parse_steps(const char *at, struct argument *argument)
{
	while (*at) {
		struct step *step = array_push(&argument->steps, (struct step){});

		if (*at == '[') {
			at++;
			step->kind = STEP_INDEX;
			TRY(parse_index(&at, step));
			continue;
		}
		if (*at != '.' && !str_starts(at, "->"))
			return error_usage("unexpected %c", *at);
		step->kind = *at == '.' ? STEP_MEMBER : STEP_ARROW;
		at += *at == '.' ? 1 : 2;
		step->member = scan_identifier(&at);
		if (!step->member)
			return error_usage("a member's name must follow . and ->");
	}
	return NULL;
}

static struct error *parse_value(struct argument *argument)
{
	const char *at = argument->text;

	if (str_equal(at, "$params") || str_equal(at, "$vars")) {
		argument->kind = str_equal(at, "$vars") ? ARGUMENT_ALL : ARGUMENT_PARAMETERS;
		return argument->name || argument->type
			       ? error_usage("%s takes no name and no type", at)
			       : NULL;
	}
	if (str_starts(at, "$retval")) {
		argument->kind = ARGUMENT_RESULT;
		return parse_steps(at + strlen("$retval"), argument);
	}
	if (*at && strchr("%$@+-\\", *at)) {
		argument->kind = ARGUMENT_RAW;
		at += strspn(at, IDENTIFIER "%$@+-\\().");
		return *at ? error_usage("unexpected %c", *at) : NULL;
	}
	argument->variable = scan_variable(&at);
	if (!argument->variable)
		return error_usage("it names no variable, register or $retval");
	return parse_steps(at, argument);
}

static bool cut_user_mark(char *text)
{
	if (!str_ends(text, "@user") || str_equal(text, "@user"))
		return false;
	text[strlen(text) - strlen("@user")] = '\0';
	return true;
}

static void set_meaning(struct argument *argument)
{
	argument->meaning = argument->type;
	argument->type = xstrdup(str_equal(argument->meaning, "ip")	? "x32"
				 : str_equal(argument->meaning, "port") ? "u16"
									: "x");
}

struct error *argument_parse(const char *word, struct argument *argument)
{
	const char *equals = strchr(word, '=');
	char *colon;

	argument->text = xstrdup(equals ? equals + 1 : word);
	if (equals) {
		argument->name = xstrndup(word, equals - word);
		if (!event_name_is_valid(argument->name) || equals - word > ARGUMENT_NAME_MAX)
			return error_usage("an argument's name is up to %d letters, digits and _",
					   ARGUMENT_NAME_MAX);
	}
	argument->user = cut_user_mark(argument->text);
	colon = strchr(argument->text, ':');
	while (colon && colon[1] == ':')
		colon = strchr(colon + 2, ':');
	if (colon) {
		*colon = '\0';
		argument->type = xstrdup(colon + 1);
		argument->user |= cut_user_mark(argument->text);
		if (meaning_is_asked_for(argument->type))
			set_meaning(argument);
		if (!is_type(argument->type))
			return error_hint(
				error_usage("'%s' is no type", argument->type),
				"the types are u8 to u64, s8 to s64, x8 to x64, u, s, x, "
				"string, ustring, char, symbol, errno, ip, port, TYPE[N] and bWIDTH@OFFSET/SIZE");
	}
	return parse_value(argument);
}

const char *argument_label(const struct argument *argument)
{
	const char *label = argument->variable
				    ?: argument->kind == ARGUMENT_RESULT ? "retval"
									 : argument->text + 1;

	if (argument->variable && strchr(label, ':'))
		label = strrchr(label, ':') + 1;
	array_for_each(step, &argument->steps)
		label = step->member ?: label;
	return argument->name ?: label;
}

void argument_free(struct argument *argument)
{
	array_for_each(step, &argument->steps)
		free(step->member);
	array_free(&argument->steps);
	free(argument->text);
	free(argument->name);
	free(argument->type);
	free(argument->meaning);
	free(argument->variable);
}
