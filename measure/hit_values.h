/* From a hit's record to its arguments, as they were recorded and as they are meant. */
#pragma once

#include "tracefs/record.h"

/* After an argument's name, the field that has its path. */
#define PATH_SUFFIX ".path"

/* What a hit's event points to. */
struct traced_event {
	char *name; /* GROUP/EVENT */
	struct record_format *format;
	char *meanings;
	bool has_header; /* a BPF program made the record, which starts with a struct hit_header */
	bool is_timed;
};

void traced_event_free(struct traced_event *event);

struct hit_values {
	struct json_object *arguments;
	/* The enums' names and the paths. The arguments keep their numbers, as scripts expect. */
	struct json_object *readable;
	uint64_t duration_ns;
};

void hit_values_read(const struct traced_event *event, const void *record, size_t size,
		     address_namer *name, void *context, struct hit_values *values);
/* The most telling form of an argument. */
struct json_object *hit_value(const struct hit_values *values, const char *name);
/* Appends that for a person, with text in quotes. */
void hit_value_format(const struct traced_event *event, const struct hit_values *values,
		      const char *name, struct text *into);
void hit_values_free(struct hit_values *values);
