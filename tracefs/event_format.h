/* The fields of an event's records, as tracefs describes them. */
#pragma once

#include "tracefs/tracefs.h"

struct event_field {
	char *name;
	size_t offset, size;
	size_t length; /* of an array in the record; or 0 */
	bool is_signed, is_pointer, is_text;
	bool is_dynamic, is_relative; /* a __data_loc or, with both, a __rel_loc */
};

/* Without the fields that all events have. */
struct event_format {
	ARRAY_OF(struct event_field);
	uint64_t id;
};

struct error *event_format_read(const struct tracefs *tracefs, const char *group, const char *name,
				struct event_format *format);
void event_format_free(struct event_format *format);
