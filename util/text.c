#include "util/text.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>

void text_add_bytes(struct text *text, const void *bytes, size_t size)
{
	if (!text->data || text->length + size >= text->capacity) {
		text->capacity = (text->length + size) * 2 + 32;
		text->data = xrealloc(text->data, 1, text->capacity);
	}
	if (size)
		memcpy(text->data + text->length, bytes, size);
	text->length += size;
	text->data[text->length] = '\0';
}

void text_add(struct text *text, const char *string)
{
	text_add_bytes(text, string, strlen(string));
}

void text_printf(struct text *text, const char *format, ...)
{
	_free_ char *piece = FORMAT_ARGUMENTS(format);

	text_add(text, piece);
}

const char *text_string(const struct text *text)
{
	return text->data ?: "";
}

char *text_take(struct text *text)
{
	char *string = text->data ?: xstrdup("");

	*text = (struct text){};
	return string;
}

void text_free(struct text *text)
{
	free(text->data);
	*text = (struct text){};
}

void strings_add(struct strings *list, const char *string)
{
	array_push(list, xstrdup(string));
}

void strings_add_once(struct strings *list, const char *string)
{
	if (!strings_contain(list, string))
		strings_add(list, string);
}

bool strings_contain(const struct strings *list, const char *string)
{
	return array_any(item, list, str_equal(*item, string));
}

void strings_split(struct strings *list, const char *string, const char *separators)
{
	while (*(string += strspn(string, separators))) {
		size_t length = strcspn(string, separators);

		array_push(list, xstrndup(string, length));
		string += length;
	}
}

char *strings_join(const struct strings *list, const char *separator)
{
	struct text joined = {};

	array_for_each(item, list)
		text_printf(&joined, "%s%s", item == list->items ? "" : separator, *item);
	return text_take(&joined);
}

static int compare_strings(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(struct strings *list)
{
	array_sort(list, compare_strings);
}

void strings_free(struct strings *list)
{
	array_for_each(item, list)
		free(*item);
	array_free(list);
}

bool str_equal(const char *a, const char *b)
{
	return a && b ? !strcmp(a, b) : a == b;
}

const char *str_after(const char *string, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(string, prefix, length) ? NULL : string + length;
}

bool str_starts(const char *string, const char *prefix)
{
	return str_after(string, prefix);
}

bool str_ends(const char *string, const char *suffix)
{
	size_t length = strlen(string), tail = strlen(suffix);

	return length >= tail && !strcmp(string + length - tail, suffix);
}

const char *path_base(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

bool path_ends(const char *path, const char *tail)
{
	size_t before;

	if (!str_ends(path, tail))
		return false;
	before = strlen(path) - strlen(tail);
	return !before || path[before - 1] == '/';
}

bool is_glob(const char *pattern)
{
	return strpbrk(pattern, "*?[");
}

bool glob_matches(const char *pattern, const char *string)
{
	/* Most candidates differ in the literal start, which is far cheaper to test. */
	return !strncmp(pattern, string, strcspn(pattern, "*?[\\")) && !fnmatch(pattern, string, 0);
}

bool parse_u64(const char *string, int base, uint64_t *value)
{
	char *end;

	if (!base)
		base = !strncasecmp(string, "0x", 2) ? 16 : 10;
	if (!isxdigit((unsigned char)*string))
		return false;
	errno = 0;
	*value = strtoull(string, &end, base);
	return !errno && !*end;
}

bool parse_duration(const char *string, uint64_t *ns)
{
	static const struct {
		const char *name;
		double ns;
	} units[] = { { "", 1e9 },   { "s", 1e9 },  { "ms", 1e6 },  { "us", 1e3 },
		      { "ns", 1.0 }, { "m", 60e9 }, { "h", 3600e9 } };
	size_t digits = strspn(string, "0123456789.");
	char *end;
	double number = strtod(string, &end);

	if (!digits || end != string + digits)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (!strcmp(end, units[i].name) && number * units[i].ns < 9e18) {
			*ns = (uint64_t)(number * units[i].ns * 2 + 1) / 2;
			return true;
		}
	}
	return false;
}

size_t utf8_length(const char *string)
{
	static const uint32_t lowest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)string;
	size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	uint32_t code = bytes[0] & (0xff >> (length + 1));

	if (bytes[0] < 0x80)
		return bytes[0] != 0;
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < lowest[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
		return 0;
	return length;
}

static bool is_control(const char *character)
{
	const unsigned char *bytes = (const unsigned char *)character;

	/* U+0080 to U+009F start escape sequences too. */
	return bytes[0] < ' ' || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0);
}

static char *escape(const char *string, bool controls)
{
	struct text safe = {};

	while (*string) {
		size_t length = utf8_length(string);

		if (!length || (controls && is_control(string))) {
			text_printf(&safe, "\\x%02x", (unsigned char)*string++);
		} else {
			text_add_bytes(&safe, string, length);
			string += length;
		}
	}
	return text_take(&safe);
}

char *str_printable(const char *string)
{
	return escape(string, true);
}

char *str_valid_utf8(const char *string)
{
	return escape(string, false);
}

#define SUGGESTION_LENGTH 127
#define SUGGESTION_COUNT 3

/* Insertions, deletions and replacements; anything above @limit comes back as limit + 1. */
static size_t edit_distance(const char *a, const char *b, size_t limit)
{
	size_t row[SUGGESTION_LENGTH + 1], a_length = strlen(a), b_length = strlen(b);

	if (b_length > SUGGESTION_LENGTH ||
	    MAX(a_length, b_length) - MIN(a_length, b_length) > limit)
		return limit + 1;
	for (size_t j = 0; j <= b_length; j++)
		row[j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		size_t diagonal = row[0], best = ++row[0];

		for (size_t j = 1; j <= b_length; j++) {
			size_t replace = diagonal + (tolower(a[i - 1]) != tolower(b[j - 1]));

			diagonal = row[j];
			row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
			best = MIN(best, row[j]);
		}
		if (best > limit)
			return limit + 1;
	}
	return row[b_length];
}

void suggestions_offer(struct suggestions *suggestions, const char *candidate)
{
	size_t limit = suggestions->names.count ? suggestions->distance
						: MIN(2 + strlen(suggestions->typed) / 10, 4);
	size_t distance = edit_distance(suggestions->typed, candidate, limit);

	if (distance > limit || distance >= strlen(candidate))
		return;
	if (distance < suggestions->distance)
		strings_free(&suggestions->names);
	suggestions->distance = distance;
	if (suggestions->names.count < SUGGESTION_COUNT)
		strings_add_once(&suggestions->names, candidate);
}

char *suggestions_finish(struct suggestions *suggestions)
{
	const struct strings *names = &suggestions->names;
	struct text list = {};

	for (size_t i = 0; i < names->count; i++)
		text_printf(&list, "%s%s",
			    !i			   ? ""
			    : i + 1 < names->count ? ", "
						   : " or ",
			    names->items[i]);
	strings_free(&suggestions->names);
	return list.data;
}
