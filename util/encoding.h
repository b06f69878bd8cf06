/* From the bytes of a text file to UTF-8. */
#pragma once

#include "util/error.h"
#include "util/text.h"

#define UTF8_BYTE_ORDER_MARK "\xef\xbb\xbf"

/*
 * Converts UTF-16 that starts with a byte-order mark, as Windows writes it, and drops the marks at
 * the start. Other bytes stay as they are. The error does not name the file.
 */
struct error *text_decode(struct text *text);
