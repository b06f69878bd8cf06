/* Lays text out for a terminal. Whatever is put on a page is made printable and kept in width. */
#pragma once

#include "views/view.h"

enum style {
	STYLE_PLAIN,
	STYLE_HEADING,
	STYLE_NAME,
	STYLE_FAINT,
	STYLE_BAD,
	STYLE_GOOD,
};

struct text_page {
	struct text *out;
	size_t width;
	bool colour;
	size_t column;
};

struct text_page page_start(const struct view *view, struct text *out);
/* The columns that @string takes once it is printable. */
size_t page_measure(const char *string);
/* A printable copy of at most @columns, which has "..." for its start if need be. */
char *page_tail(const char *string, size_t columns);
/* Columns of figures. They are never wrapped. */
_printf_(3, 4) void page_put(struct text_page *page, enum style style, const char *format, ...);
/* Words. Those that do not fit go on further lines, which start at column @indent. */
_printf_(4, 5) void page_words(struct text_page *page, enum style style, size_t indent,
			       const char *format, ...);
/* Those two, and then the line's end. */
#define page_put_line(page, ...) (page_put(page, __VA_ARGS__), page_end_line(page))
#define page_words_line(page, ...) (page_words(page, __VA_ARGS__), page_end_line(page))
/* A name, at least @gap spaces on: moved down whole if it does not fit, and never cut short. */
void page_name(struct text_page *page, enum style style, size_t gap, size_t indent,
	       const char *name);
/* FILE:LINE from column @at or later, without its directories if they leave no room. */
void page_source(struct text_page *page, size_t at, const struct rec_frame *frame);
void page_pad(struct text_page *page, size_t column);
void page_end_line(struct text_page *page);
/* Ends the line if one is begun, and leaves one empty line unless the page is empty. */
void page_gap(struct text_page *page);
