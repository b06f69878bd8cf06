#include "util/encoding.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

static struct error *convert_utf16(struct text *text)
{
	size_t left = text->length, room = left / 2 * 3;
	_free_ char *converted = xrealloc(NULL, 1, room);
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	char *from = text->data, *to = converted;
	int failure;

	if ((intptr_t)converter == -1)
		return error_errno(errno, "cannot convert it from UTF-16");
	failure = iconv(converter, &from, &left, &to, &room) == (size_t)-1 ? errno : 0;
	iconv_close(converter);
	if (failure)
		return error_failed(failure == EINVAL
					    ? "its UTF-16 is cut off"
					    : "it starts as UTF-16 but does not go on so");
	text->length = 0;
	text_add_bytes(text, converted, to - converted);
	return NULL;
}

struct error *text_decode(struct text *text)
{
	size_t marks = 0;

	text_add(text, "");
	if (str_starts(text->data, "\xff\xfe") || str_starts(text->data, "\xfe\xff"))
		TRY(convert_utf16(text));
	while (str_starts(text->data + marks, UTF8_BYTE_ORDER_MARK))
		marks += strlen(UTF8_BYTE_ORDER_MARK);
	text->length -= marks;
	memmove(text->data, text->data + marks, text->length + 1);
	return NULL;
}
