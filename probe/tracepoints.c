#include "probe/tracepoints.h"

#include <string.h>

#include "tracefs/event_format.h"
#include "util/file.h"

#define ARRAY_LENGTH_MAX 64

/* One tracepoint's arguments in the making. */
struct fields {
	struct strings arguments, text_fields, meanings;
};

static void fields_free(struct fields *fields)
{
	strings_free(&fields->arguments);
	strings_free(&fields->text_fields);
	strings_free(&fields->meanings);
}

static bool is_readable(const struct probe *probe, const struct event_field *field)
{
	size_t size = field->length ? field->size / field->length : field->size;

	/* A program sees a system call's arguments, but not what the kernel adds to the record. */
	if (str_equal(probe->group, "syscalls") && str_starts(field->name, "__"))
		return false;
	if (field->is_text)
		return !field->is_relative && field->size;
	return !field->is_dynamic && field->length <= ARRAY_LENGTH_MAX && size && size <= 8 &&
	       !(size & (size - 1));
}

static char *choose_type(const struct event_field *field, const struct argument *argument)
{
	size_t bits = 8 * (field->length ? field->size / field->length : field->size);
	int letter = field->is_pointer ? 'x' : field->is_signed ? 's' : 'u';

	if (str_equal(argument->meaning, "ip") && field->size == 16)
		return xstrdup("u8[16]");
	if (argument->type && argument->type[1])
		return xstrdup(argument->type);
	if (field->is_text)
		return xstrdup("string");
	if (argument->type)
		letter = argument->meaning && !field->is_pointer ? 's' : *argument->type;
	return field->length ? xasprintf("%c%zu[%zu]", letter, bits, field->length)
			     : xasprintf("%c%zu", letter, bits);
}

static void add_field(struct fields *fields, const struct event_field *field,
		      const struct argument *argument)
{
	const char *name = argument->name ?: field->name;
	_free_ char *type = choose_type(field, argument);
	bool is_followed = !field->length && !field->is_dynamic &&
			   (str_ends(type, "string") || strchr(type, '['));

	array_push(&fields->arguments, xasprintf(field->is_dynamic ? "%s=+0($dynamic%zu):%s"
						 : is_followed	   ? "%s=+0(+%zu($record)):%s"
								   : "%s=+%zu($record):%s",
						 name, field->offset, type));
	if (field->length && str_ends(type, "string"))
		array_push(&fields->text_fields, xasprintf("%s:%zu", name, field->size));
	if (argument->meaning)
		array_push(&fields->meanings, xasprintf("%s:%s", name, argument->meaning));
}

static struct error *no_such_field(const struct probe *probe, const struct event_format *format,
				   const char *name)
{
	_text_ struct text list = {};

	array_for_each(field, format)
		if (is_readable(probe, field))
			text_printf(&list, "%s%s", list.length ? ", " : "", field->name);
	return error_hint(error_failed("%s:%s has no field %s that can be read", probe->group,
				       probe->event, name),
			  "it has %s", list.data ?: "none");
}

static struct error *add_argument(struct fields *fields, const struct probe *probe,
				  const struct event_format *format,
				  const struct argument *argument)
{
	bool is_all = argument->kind == ARGUMENT_PARAMETERS || argument->kind == ARGUMENT_ALL;
	bool found = is_all;

	if (str_equal(argument->text, "$comm")) {
		array_push(&fields->arguments,
			   xasprintf("%s=$comm:string", argument->name ?: "comm"));
		return NULL;
	}
	array_for_each(field, format) {
		if (is_readable(probe, field) &&
		    (is_all || str_equal(field->name, argument->text))) {
			add_field(fields, field, argument);
			found = true;
		}
	}
	return found ? NULL : no_such_field(probe, format, argument->text);
}

static struct error *add_tracepoint(const struct tracefs *tracefs, const struct spec *spec,
				    struct probe *probe)
{
	_cleanup_(event_format_free) struct event_format format = {};
	_cleanup_(fields_free) struct fields fields = {};

	probe->is_tracepoint = true;
	probe->spec = xstrdup(spec->text);
	TRY(event_format_read(tracefs, probe->group, probe->event, &format));
	if (!spec->arguments.count)
		TRY(add_argument(&fields, probe, &format,
				 &(struct argument){ .kind = ARGUMENT_ALL }));
	array_for_each(argument, &spec->arguments)
		TRY(add_argument(&fields, probe, &format, argument));
	probe->arguments = strings_join(&fields.arguments, " ");
	probe->text_fields = strings_join(&fields.text_fields, " ");
	probe->meanings = strings_join(&fields.meanings, " ");
	return NULL;
}

/* Adds "SYSTEM:EVENT" for each in the systems that match, but for probes and ftrace's own. */
static struct error *list_tracepoints(const struct tracefs *tracefs, const char *pattern,
				      struct strings *names)
{
	_cleanup_(definitions_free) struct definition_list dynamic = {};
	_free_ char *directory = xasprintf("%s/events", tracefs_path(tracefs));
	_strings_ struct strings systems = {};

	TRY(dynamic_list(tracefs, &dynamic));
	TRY(file_list(directory, &systems));
	array_for_each(system, &systems) {
		_free_ char *path = xasprintf("%s/%s", directory, *system);
		_strings_ struct strings events = {};

		if (!glob_matches(pattern, *system) || str_equal(*system, "ftrace"))
			continue;
		error_ignore(file_list(path, &events));
		array_for_each(event, &events)
			if (!str_equal(*event, "enable") && !str_equal(*event, "filter") &&
			    !array_any(probe, &dynamic,
				       str_equal(probe->group, *system) &&
					       str_equal(probe->name, *event)))
				array_push(names, xasprintf("%s:%s", *system, *event));
	}
	return NULL;
}

static struct error *no_such_tracepoint(const struct tracefs *tracefs, const char *wanted)
{
	struct error *err = error_new(ERROR_NOT_FOUND, "the kernel has no tracepoint %s", wanted);
	struct suggestions near = { .typed = wanted };
	_strings_ struct strings all = {};
	_free_ char *nearest = NULL;

	error_ignore(list_tracepoints(tracefs, "*", &all));
	array_for_each(name, &all)
		suggestions_offer(&near, *name);
	nearest = suggestions_finish(&near);
	return nearest ? error_hint(err, "did you mean %%%s?", nearest)
		       : error_hint(
				 err,
				 "%s/available_events lists them; for a USDT marker, name its program with -x",
				 tracefs_path(tracefs));
}

struct error *tracepoints_find(const struct tracefs *tracefs, const struct spec *spec,
			       struct probe_list *probes)
{
	_free_ char *wanted = xasprintf("%s:%s", spec->provider, spec->function);
	_strings_ struct strings names = {};
	size_t before = probes->count;

	if (spec->event)
		return error_usage("a tracepoint keeps its own name, so leave out %s=",
				   spec->event);
	TRY(list_tracepoints(tracefs, spec->provider, &names));
	array_for_each(name, &names) {
		const char *colon = strchr(*name, ':');

		if (glob_matches(wanted, *name))
			TRY(add_tracepoint(
				tracefs, spec,
				array_push(probes,
					   (struct probe){ .group = xstrndup(*name, colon - *name),
							   .event = xstrdup(colon + 1) })));
	}
	return probes->count > before ? NULL : no_such_tracepoint(tracefs, wanted);
}
