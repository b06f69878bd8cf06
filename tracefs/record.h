/* Decodes a probe event's records, by the format that tracefs gives for it. */
#pragma once

#include "tracefs/tracefs.h"
#include "util/json.h"

/* A text or array NAME is cut to the number in a field whose name has this after NAME. */
#define LENGTH_SUFFIX "__len"

struct record_format;

/* Names an address, for arguments of the type "symbol". The caller frees the name. */
typedef char *address_namer(uint64_t address, void *context);

/*
 * The format does not say which numbers are meant as hex, or are signed bit fields: @arguments and
 * @signed_fields, as in struct probe, do. Either may be NULL.
 */
struct error *record_format_read(const struct tracefs *tracefs, const char *group, const char *name,
				 const char *arguments, const char *signed_fields,
				 struct record_format **made);
/* For a record that a BPF program lays out. A string's field is a __data_loc, as in tracefs's. */
struct record_format *record_format_new(uint64_t id);
void record_format_add(struct record_format *format, const char *name, const char *type,
		       size_t offset, size_t size);
/* Says which arguments are arrays of char, and how long: @text_fields is as in struct probe. */
void record_format_mark_text(struct record_format *format, const char *text_fields);
void record_format_free(struct record_format *format);
uint64_t record_format_id(const struct record_format *format);
/* Adds the arguments' names. */
void record_format_names(const struct record_format *format, struct strings *names);

/* An object of the arguments: hex numbers are strings, and text that could not be read is null. */
struct json_object *record_arguments(const struct record_format *format, const void *record,
				     size_t size, address_namer *name, void *context);
/* Whether the argument is text, as opposed to a number that JSON holds as a string. */
bool record_argument_is_text(const struct record_format *format, const char *name);
/* One of those as a number, in hex or not. */
uint64_t record_number(struct json_object *value);
