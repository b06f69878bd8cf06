#include "util/json.h"

#include <errno.h>
#include <inttypes.h>

#include "util/text.h"

struct json_object *json_string(const char *value)
{
	_free_ char *valid = value ? str_valid_utf8(value) : NULL;

	return valid ? allocated(json_object_new_string(valid)) : NULL;
}

void json_set_string(struct json_object *object, const char *key, const char *value)
{
	json_object_object_add(object, key, json_string(value));
}

void json_set_number(struct json_object *object, const char *key, uint64_t value)
{
	json_set_number_if(object, key, true, value);
}

void json_set_number_if(struct json_object *object, const char *key, bool known, uint64_t value)
{
	json_object_object_add(object, key,
			       known ? allocated(json_object_new_uint64(value)) : NULL);
}

void json_set_address(struct json_object *object, const char *key, uint64_t value)
{
	_free_ char *hex = xasprintf("0x%" PRIx64, value);

	json_set_string(object, key, hex);
}

void json_set_bool(struct json_object *object, const char *key, bool value)
{
	json_object_object_add(object, key, allocated(json_object_new_boolean(value)));
}

struct json_object *json_set_array(struct json_object *object, const char *key)
{
	struct json_object *child = json_object_new_array();

	json_object_object_add(object, key, child);
	return child;
}

struct json_object *json_set_object(struct json_object *object, const char *key)
{
	struct json_object *child = json_object_new_object();

	json_object_object_add(object, key, child);
	return child;
}

struct json_object *json_push_object(struct json_object *array)
{
	struct json_object *child = json_object_new_object();

	json_object_array_add(array, child);
	return child;
}

static struct json_object *get(const struct json_object *object, const char *key,
			       enum json_type type)
{
	struct json_object *value = NULL;

	json_object_object_get_ex(object, key, &value);
	return json_object_is_type(value, type) ? value : NULL;
}

const char *json_get_string(const struct json_object *object, const char *key)
{
	return json_object_get_string(get(object, key, json_type_string));
}

uint64_t json_get_number(const struct json_object *object, const char *key)
{
	return json_object_get_uint64(get(object, key, json_type_int));
}

bool json_get_bool(const struct json_object *object, const char *key)
{
	return json_object_get_boolean(get(object, key, json_type_boolean));
}

struct json_object *json_get_array(const struct json_object *object, const char *key)
{
	return get(object, key, json_type_array);
}

size_t json_count(const struct json_object *array)
{
	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

const char *json_format(struct json_object *object, bool pretty)
{
	int layout = pretty ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : 0;
	const char *text;

	errno = 0;
	text = json_object_to_json_string_ext(object, layout | JSON_C_TO_STRING_NOSLASHESCAPE);
	/* json-c leaves out the pieces that it finds no room for, and goes on. */
	if (!text || errno == ENOMEM)
		out_of_memory();
	return text;
}
