#include "util/encoding.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <unistr.h>

#define BYTE_ORDER_MARK 0xfeff

/* Not by iconv(), which loads code as it runs. */
static struct error *convert_utf16(struct text *text)
{
	_free_ uint16_t *units = xmemdup(text->data, text->length);
	_free_ uint8_t *converted = NULL;
	size_t size;

	if (*units != BYTE_ORDER_MARK)
		swab(text->data, units, (ssize_t)text->length);
	converted = u16_to_u8(units, text->length / sizeof(*units), NULL, &size);
	if (!converted || text->length % sizeof(*units))
		return error_failed(converted || errno == EINVAL
					    ? "its UTF-16 is cut off"
					    : "it starts as UTF-16 but does not go on so");
	text->length = 0;
	text_add_bytes(text, (const char *)converted, size);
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
