/* Strings: building, listing, matching, parsing numbers, and making them safe to show. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/array.h"

/* A string being built. Zeroed, it is empty and @data is NULL. */
struct text {
	char *data;
	size_t length;
	size_t capacity;
};

void text_add_bytes(struct text *text, const void *bytes, size_t size);
void text_add(struct text *text, const char *string);
_printf_(2, 3) void text_printf(struct text *text, const char *format, ...);
/* Never NULL. */
const char *text_string(const struct text *text);
/* Hands the string, never NULL, to the caller and leaves @text empty. */
char *text_take(struct text *text);
void text_free(struct text *text);
#define _text_ _cleanup_(text_free)

/* Strings that the list owns. */
struct strings {
	ARRAY_OF(char *);
};

void strings_add(struct strings *list, const char *string);
void strings_add_once(struct strings *list, const char *string);
bool strings_contain(const struct strings *list, const char *string);
/* Adds the non-empty pieces of @string that lie between any of @separators. */
void strings_split(struct strings *list, const char *string, const char *separators);
char *strings_join(const struct strings *list, const char *separator);
void strings_sort(struct strings *list);
void strings_free(struct strings *list);
#define _strings_ _cleanup_(strings_free)

/* NULL equals only NULL. */
bool str_equal(const char *a, const char *b);
/* What follows @prefix, or NULL. */
const char *str_after(const char *string, const char *prefix);
bool str_starts(const char *string, const char *prefix);
bool str_ends(const char *string, const char *suffix);
/* The part after the last slash. */
const char *path_base(const char *path);
/* Whether @tail is @path, or its last whole components. */
bool path_ends(const char *path, const char *tail);
bool is_glob(const char *pattern);
bool glob_matches(const char *pattern, const char *string);

/* The whole of @string as a number without sign. Base 0 takes decimal, or hex after 0x. */
bool parse_u64(const char *string, int base, uint64_t *value);
/* "10", "1.5", "500ms", "20us", "2m", "1h". A bare number is seconds. */
bool parse_duration(const char *string, uint64_t *ns);

/* The length of the valid UTF-8 character at @string, or 0. */
size_t utf8_length(const char *string);
/* A copy with control characters and invalid UTF-8 written as \xNN: safe on a terminal. */
char *str_printable(const char *string);
/* A copy with only invalid UTF-8 written as \xNN. */
char *str_valid_utf8(const char *string);

/* Keeps the few candidates that are nearest to a mistyped name. */
struct suggestions {
	const char *typed;
	size_t distance;
	struct strings names;
};

void suggestions_offer(struct suggestions *suggestions, const char *candidate);
/* "a, b or c", or NULL when nothing came near. Frees the list. */
char *suggestions_finish(struct suggestions *suggestions);
