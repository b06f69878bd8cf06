#include "measure/hit_values.h"

#include <string.h>

#include "bpf/hits.h"
#include "probe/meaning.h"

void traced_event_free(struct traced_event *event)
{
	record_format_free(event->format);
	free(event->meanings);
	free(event->name);
}

/* What the header says of the field that is the @index one. */
static struct json_object *checked(const struct hit_header *header, size_t index,
				   struct json_object *value)
{
	_free_ char *longer = NULL;

	if (index >= HIT_FIELDS || !((header->faults | header->cuts) >> index & 1))
		return json_object_get(value);
	if (!(header->faults >> index & 1))
		longer = xasprintf("%s...", json_object_get_string(value));
	return json_string(longer);
}

static void add_value(const struct traced_event *event, const char *name, struct json_object *value,
		      struct hit_values *values)
{
	_free_ char *meaning = meaning_find(event->meanings, name), *owner = NULL;
	struct json_object *meant = meaning_apply(meaning, value);

	if (str_ends(name, PATH_SUFFIX)) {
		owner = xstrndup(name, strlen(name) - strlen(PATH_SUFFIX));
		if (value)
			json_object_object_add(values->readable, owner, json_object_get(value));
	} else if (meant && meaning_is_asked_for(meaning)) {
		json_object_object_add(values->arguments, name, meant);
	} else {
		json_object_object_add(values->arguments, name, json_object_get(value));
		if (meant)
			json_object_object_add(values->readable, name, meant);
	}
}

void hit_values_read(const struct traced_event *event, const void *record, size_t size,
		     address_namer *name, void *context, struct hit_values *values)
{
	_json_ struct json_object *fields =
		record_arguments(event->format, record, size, name, context);
	struct hit_header header = {};
	size_t index = 0;

	if (event->has_header && size >= sizeof(header))
		memcpy(&header, record, sizeof(header));
	*values = (struct hit_values){ json_object_new_object(), json_object_new_object(),
				       header.duration_ns };
	json_object_object_foreach(fields, field, recorded)
	{
		_json_ struct json_object *value = checked(&header, index++, recorded);

		add_value(event, field, value, values);
	}
}

struct json_object *hit_value(const struct hit_values *values, const char *name)
{
	return json_object_object_get(values->readable, name)
		       ?: json_object_object_get(values->arguments, name);
}

static void format_value(struct json_object *value, bool is_text, struct text *into)
{
	if (!json_object_is_type(value, json_type_array)) {
		text_add(into, !value	 ? "(fault)"
			       : is_text ? json_format(value, false)
					 : json_object_get_string(value));
		return;
	}
	for (size_t i = 0; i < json_count(value); i++) {
		text_add(into, i ? "," : "{");
		format_value(json_object_array_get_idx(value, i), is_text, into);
	}
	text_add(into, "}");
}

void hit_value_format(const struct traced_event *event, const struct hit_values *values,
		      const char *name, struct text *into)
{
	_free_ char *meaning = meaning_find(event->meanings, name);
	bool is_path = meaning_is_path(meaning) && json_object_object_get(values->readable, name);

	format_value(hit_value(values, name),
		     is_path || record_argument_is_text(event->format, name), into);
}

void hit_values_free(struct hit_values *values)
{
	json_object_put(values->arguments);
	json_object_put(values->readable);
}
