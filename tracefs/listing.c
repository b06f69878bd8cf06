/* Parses what tracefs says about dynamic events. */
#include <ctype.h>
#include <string.h>

#include "tracefs/dynamic.h"
#include "util/file.h"

bool event_name_is_valid(const char *name)
{
	if (!*name || isdigit((unsigned char)*name) || strlen(name) > EVENT_NAME_MAX)
		return false;
	for (; *name; name++)
		if (!isalnum((unsigned char)*name) && *name != '_')
			return false;
	return true;
}

/* "p:GROUP/NAME LOCATION ARGUMENTS...", or "r" and perhaps a number in place of "p". */
static bool parse_definition(const char *line, struct definition *definition)
{
	const char *group = line + 1 + strspn(line + 1, "0123456789");
	const char *location = strchr(line, ' '), *name = strchr(line, '/'), *end;

	if ((line[0] != 'p' && line[0] != 'r') || *group++ != ':' || !location || !name ||
	    name > location || !*++location)
		return false;
	end = strchrnul(location, ' ');
	definition->is_return = line[0] == 'r';
	definition->group = xstrndup(group, name - group);
	definition->name = xstrndup(name + 1, location - name - 2);
	definition->location = xstrndup(location, end - location);
	definition->arguments = xstrdup(end + (*end == ' '));
	definition->line = xstrdup(line);
	return true;
}

void definitions_parse(enum probe_kind kind, char *text, struct definition_list *list)
{
	for (const char *line; (line = next_line(&text));) {
		struct definition definition = { .kind = kind };

		if (*line && parse_definition(line, &definition))
			array_push(list, definition);
	}
}

/* A kprobe's line is "NAME HITS MISSED"; a uprobe's, "PATH NAME HITS". */
static bool add_counts(const char *line, struct definition *definition)
{
	_strings_ struct strings words = {};
	char **last;

	strings_split(&words, line, " ");
	if (words.count < 3)
		return false;
	last = &words.items[words.count - 1];
	if (definition->kind == UPROBE)
		return str_equal(last[-1], definition->name) &&
		       parse_u64(*last, 10, &definition->hits);
	return str_equal(last[-2], definition->name) &&
	       parse_u64(last[-1], 10, &definition->hits) &&
	       parse_u64(*last, 10, &definition->missed);
}

/* A profile has no group names, but it is in the order of the listing. */
bool definitions_add_counts(char *profile, struct definition_list *list, size_t first)
{
	for (const char *line; (line = next_line(&profile)); first++)
		if (first >= list->count || !add_counts(line, &list->items[first]))
			return false;
	return first == list->count;
}

void definitions_free(struct definition_list *list)
{
	array_for_each(definition, list) {
		free(definition->group);
		free(definition->name);
		free(definition->location);
		free(definition->arguments);
		free(definition->line);
	}
	array_free(list);
}

/* Without "+0" at the end, and without zeros after each "0x". */
static char *plain_location(const char *location)
{
	size_t length = strlen(location) - (str_ends(location, "+0") ? 2 : 0);
	struct text plain = {};

	for (size_t at = 0; at < length; at++) {
		text_add_bytes(&plain, location + at, 1);
		if (at && str_starts(location + at - 1, "0x"))
			at += strspn(location + at + 1, "0");
	}
	return text_take(&plain);
}

bool definition_is_at(const struct definition *definition, const char *location)
{
	_free_ char *listed = plain_location(definition->location);
	_free_ char *given = plain_location(location);

	/* A raw address is listed hashed. It is always the only place of its event. */
	return str_equal(listed, given) || (str_starts(listed, "0x") && str_starts(given, "0x"));
}
