#include "tracefs/event_format.h"

#include <event-parse.h>
#include <string.h>

DEFINE_CLEANUP(struct tep_handle *, tep_free)

static struct event_field describe_field(const struct tep_format_field *field)
{
	bool is_array = field->flags & TEP_FIELD_IS_ARRAY;

	return (struct event_field){
		.name = xstrdup(field->name),
		.offset = field->offset,
		.size = field->size,
		.length = is_array ? field->arraylen : 0,
		.is_signed = field->flags & TEP_FIELD_IS_SIGNED,
		.is_pointer = field->flags & TEP_FIELD_IS_POINTER,
		/* libtraceevent takes any array of bytes for a string. */
		.is_text =
			is_array && strstr(field->type, "char") && !strstr(field->type, "unsigned"),
		.is_dynamic = field->flags & TEP_FIELD_IS_DYNAMIC,
		.is_relative = str_starts(field->type, "__rel_loc"),
	};
}

struct error *event_format_read(const struct tracefs *tracefs, const char *group, const char *name,
				struct event_format *format)
{
	_cleanup_(tep_freep) struct tep_handle *tep = allocated(tep_alloc());
	_text_ struct text text = {};
	struct tep_event *event;
	char *print_format;

	TRY(tracefs_read(tracefs, &text, "events/%s/%s/format", group, name));
	/* Only the fields are needed, and libtraceevent complains of some types in the rest. */
	print_format = strstr(text.data, "\nprint fmt:");
	text.length = print_format ? (size_t)(print_format - text.data) : text.length;
	text_add(&text, "\nprint fmt: \"\"\n");
	if (tep_parse_format(tep, &event, text.data, text.length, group))
		return error_failed("the format of %s/%s cannot be parsed", group, name);
	format->id = event->id;
	for (const struct tep_format_field *field = event->format.fields; field;
	     field = field->next)
		array_push(format, describe_field(field));
	return NULL;
}

void event_format_free(struct event_format *format)
{
	array_for_each(field, format)
		free(field->name);
	array_free(format);
}
