#include "tracefs/record.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "tracefs/event_format.h"

struct field {
	char *name;
	size_t offset, size;
	char *type;		  /* as it was defined: "s32", "string", "x8[4]" */
	unsigned int signed_bits; /* of a signed bit field */
	size_t text_length;	  /* of an array of char; or 0 */
};

struct record_format {
	uint64_t id;
	ARRAY_OF(struct field);
};

/* In a list of "NAME<sign>...:VALUE" words, the VALUE for @name; or NULL. */
static char *value_for(const char *list, const char *name, char sign)
{
	_strings_ struct strings words = {};

	strings_split(&words, list ?: "", " ");
	array_for_each(word, &words) {
		const char *rest = str_after(*word, name);

		if (rest && *rest == sign && strrchr(rest, ':'))
			return xstrdup(strrchr(rest, ':') + 1);
	}
	return NULL;
}

struct record_format *record_format_new(uint64_t id)
{
	return xmemdup(&(struct record_format){ .id = id }, sizeof(struct record_format));
}

void record_format_add(struct record_format *format, const char *name, const char *type,
		       size_t offset, size_t size)
{
	array_push(format, (struct field){ xstrdup(name), offset, size, xstrdup(type), 0, 0 });
}

struct error *record_format_read(const struct tracefs *tracefs, const char *group, const char *name,
				 const char *arguments, const char *signed_fields,
				 struct record_format **made)
{
	_cleanup_(event_format_free) struct event_format event = {};

	TRY(event_format_read(tracefs, group, name, &event));
	*made = record_format_new(event.id);
	array_for_each(layout, &event) {
		_free_ char *bits = value_for(signed_fields, layout->name, ':');
		_free_ char *type = value_for(arguments, layout->name, '=');

		if (str_starts(layout->name, "__probe_"))
			continue;
		record_format_add(*made, layout->name,
				  type
					  ?: layout->is_dynamic ? "string"
								: "x",
				  layout->offset, layout->size);
		(*made)->items[(*made)->count - 1].signed_bits = bits ? strtoul(bits, NULL, 10) : 0;
	}
	return NULL;
}

void record_format_mark_text(struct record_format *format, const char *text_fields)
{
	array_for_each(field, format) {
		_free_ char *length = value_for(text_fields, field->name, ':');

		field->text_length = length ? strtoul(length, NULL, 10) : 0;
	}
}

void record_format_free(struct record_format *format)
{
	if (!format)
		return;
	array_for_each(field, format) {
		free(field->name);
		free(field->type);
	}
	free(format->items);
	free(format);
}

uint64_t record_format_id(const struct record_format *format)
{
	return format->id;
}

void record_format_names(const struct record_format *format, struct strings *names)
{
	array_for_each(field, format)
		strings_add(names, field->name);
}

static bool is_text(const struct field *field)
{
	return field->text_length || strstr(field->type, "str");
}

bool record_argument_is_text(const struct record_format *format, const char *name)
{
	array_for_each(field, format)
		if (str_equal(field->name, name))
			return is_text(field) || str_starts(field->type, "char");
	return false;
}

struct decoding {
	const char *record;
	size_t size;
	address_namer *name;
	void *context;
	uint64_t length; /* of the field that is being decoded, in elements or bytes */
};

/* A failed read has length 0. */
static struct json_object *decode_text(const struct decoding *decoding, size_t offset,
				       size_t length)
{
	_free_ char *text = NULL;

	if (length && offset + length <= decoding->size)
		text = xstrndup(decoding->record + offset, MIN(length, decoding->length));
	return json_string(text);
}

static struct json_object *decode_element(const struct decoding *decoding,
					  const struct field *field, size_t offset, size_t size)
{
	unsigned int bits = field->signed_bits ?: size * 8;
	_free_ char *text = NULL;
	uint64_t value = 0;

	if (!size || size > sizeof(value) || bits > 64 || offset + size > decoding->size)
		return NULL;
	memcpy(&value, decoding->record + offset, size); /* a record is not aligned */
	/* A string's field holds its length and its offset in the record. */
	if (is_text(field))
		return decode_text(decoding, value & 0xffff,
				   MIN(value >> 16, field->text_length ?: SIZE_MAX));
	if (str_starts(field->type, "char"))
		text = xasprintf("%c", (int)value);
	else if (str_starts(field->type, "symbol"))
		text = decoding->name(value, decoding->context);
	else if (field->type[0] == 's' || field->signed_bits)
		return json_object_new_int64((int64_t)(value << (64 - bits)) >> (64 - bits));
	else if (field->type[0] != 'x')
		return json_object_new_uint64(value);
	text = text ?: xasprintf("0x%" PRIx64, value);
	return json_string(text);
}

static struct json_object *decode_field(const struct decoding *decoding, const struct field *field)
{
	const char *bracket = strchr(field->type, '[');
	size_t count = bracket ? strtoul(bracket + 1, NULL, 10) : 0, size = field->size;
	struct json_object *array;

	if (!count)
		return decode_element(decoding, field, field->offset, size);
	if (field->text_length)
		return decode_text(decoding, field->offset, size);
	array = json_object_new_array();
	for (size_t i = 0; i < count && i < decoding->length; i++)
		json_object_array_add(array, decode_element(decoding, field,
							    field->offset + i * (size / count),
							    size / count));
	return array;
}

static uint64_t stated_length(const struct record_format *format, const struct decoding *decoding,
			      const char *name)
{
	const struct field *field =
		array_find(other, format, str_equal(str_after(other->name, name), LENGTH_SUFFIX));
	uint64_t length = UINT64_MAX;

	if (field && field->size == sizeof(length) &&
	    field->offset + sizeof(length) <= decoding->size)
		memcpy(&length, decoding->record + field->offset, sizeof(length));
	return length;
}

struct json_object *record_arguments(const struct record_format *format, const void *record,
				     size_t size, address_namer *name, void *context)
{
	struct decoding decoding = { record, size, name, .context = context };
	struct json_object *arguments = json_object_new_object();

	array_for_each(field, format) {
		decoding.length = stated_length(format, &decoding, field->name);
		json_object_object_add(arguments, field->name, decode_field(&decoding, field));
	}
	return arguments;
}

uint64_t record_number(struct json_object *value)
{
	return strtoull(json_object_get_string(value) ?: "0", NULL, 0);
}
