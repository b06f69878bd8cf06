#include "views/page.h"

#include <string.h>
#include <sys/param.h>

#include "views/view.h"

#define DEFAULT_WIDTH 80
#define LEAST_INDENT 4

struct text_page page_start(const struct view *view, struct text *out)
{
	return (struct text_page){ out, view->width ?: DEFAULT_WIDTH, view->colour, 0 };
}

/* East Asian letters and pictures take two columns, and all lie from U+2E80 up. */
static size_t character_width(const char *character)
{
	const unsigned char *bytes = (const unsigned char *)character;

	if ((bytes[0] & 0xc0) == 0x80)
		return 0;
	return bytes[0] > 0xe2 || (bytes[0] == 0xe2 && bytes[1] >= 0xba) ? 2 : 1;
}

static size_t width_of(const char *safe, size_t length)
{
	size_t width = 0;

	for (size_t i = 0; i < length; i++)
		width += character_width(safe + i);
	return width;
}

size_t page_measure(const char *string)
{
	_free_ char *safe = str_printable(string);

	return width_of(safe, strlen(safe));
}

char *page_tail(const char *string, size_t columns)
{
	_free_ char *safe = str_printable(string);
	size_t width = width_of(safe, strlen(safe));
	const char *tail = safe;

	if (width <= columns)
		return take(safe);
	while (*tail && (width + strlen("...") > columns || !character_width(tail)))
		width -= character_width(tail++);
	return xasprintf("...%s", tail);
}

static void emit(struct text_page *page, enum style style, const char *safe, size_t length)
{
	static const char *const codes[] = {
		[STYLE_HEADING] = "1", [STYLE_NAME] = "1;36", [STYLE_FAINT] = "2",
		[STYLE_BAD] = "1;31",  [STYLE_GOOD] = "32",
	};
	bool coloured = page->colour && style != STYLE_PLAIN && length;

	if (coloured)
		text_printf(page->out, "\033[%sm", codes[style]);
	text_add_bytes(page->out, safe, length);
	if (coloured)
		text_add(page->out, "\033[0m");
	page->column += width_of(safe, length);
}

void page_pad(struct text_page *page, size_t column)
{
	for (; page->column < column; page->column++)
		text_add(page->out, " ");
}

void page_end_line(struct text_page *page)
{
	while (page->out->length && page->out->data[page->out->length - 1] == ' ')
		page->out->length--;
	text_add(page->out, "\n");
	page->column = 0;
}

void page_gap(struct text_page *page)
{
	const struct text *out = page->out;

	if (page->column)
		page_end_line(page);
	if (out->length > 1 && out->data[out->length - 2] != '\n')
		page_end_line(page);
}

/* A piece too long for any line is broken at the margin. */
static void emit_piece(struct text_page *page, enum style style, size_t indent, const char *safe,
		       size_t length)
{
	size_t width = width_of(safe, length);

	if (page->column + width > page->width) {
		indent = MIN(indent, MAX(LEAST_INDENT, page->width - MIN(width, page->width)));
		if (page->column > indent) {
			page_end_line(page);
			page_pad(page, indent);
		}
	}
	while (length) {
		size_t fits = 0, column = page->column;

		while (fits < length && (column += character_width(safe + fits)) <= page->width)
			fits++;
		fits = fits ?: MIN(length, utf8_length(safe));
		emit(page, style, safe, fits);
		safe += fits;
		length -= fits;
		if (length) {
			page_end_line(page);
			page_pad(page, indent);
		}
	}
}

void page_put(struct text_page *page, enum style style, const char *format, ...)
{
	_free_ char *string = FORMAT_ARGUMENTS(format), *safe = str_printable(string);

	emit(page, style, safe, strlen(safe));
}

void page_words(struct text_page *page, enum style style, size_t indent, const char *format, ...)
{
	_free_ char *string = FORMAT_ARGUMENTS(format), *safe = str_printable(string);

	for (const char *word = safe; *word;) {
		size_t spaces = strspn(word, " "), length = strcspn(word + spaces, " ");

		page_pad(page, page->column + spaces);
		if (length)
			emit_piece(page, style, indent, word + spaces, length);
		word += spaces + length;
	}
}

void page_name(struct text_page *page, enum style style, size_t gap, size_t indent,
	       const char *name)
{
	_free_ char *safe = str_printable(name);

	page_pad(page, page->column + gap);
	emit_piece(page, style, indent, safe, strlen(safe));
}

void page_source(struct text_page *page, size_t at, const struct rec_frame *frame)
{
	_free_ char *source = frame_source(frame);
	size_t start = MAX(at, page->column + 2);
	const char *shown = source;

	if (!source)
		return;
	if (start + page_measure(source) > page->width)
		shown = path_base(source);
	page_name(page, STYLE_FAINT, start - page->column, at, shown);
}
