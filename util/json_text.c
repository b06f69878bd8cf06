#include "util/json_text.h"

#include <string.h>

void text_add_json(struct text *out, struct json_object *value, bool pretty)
{
	const char *rest = json_format(value, pretty);

	for (;;) {
		/* U+0080 to U+009F are C2 80 to C2 9F. Pretty text is for people, and keeps its <.
		 */
		size_t plain = strcspn(rest, pretty ? "\x7f\xc2" : "\x7f\xc2<");
		const unsigned char *next = (const unsigned char *)rest + plain;
		size_t length = *next == 0xc2 ? 2 : 1;

		text_add_bytes(out, rest, plain);
		if (!*next)
			return;
		if (next[length - 1] < 0xa0)
			text_printf(out, "\\u%04x", next[length - 1]);
		else
			text_add_bytes(out, next, length);
		rest += plain + length;
	}
}
