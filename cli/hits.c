#include "cli/hits.h"

#include "util/clock.h"
#include "util/format.h"

static void print_json(const struct hit *hit, struct hit_printer *printer,
		       const struct hit_values *values, const struct strings *frames)
{
	const struct traced_event *event = hit->event;
	_json_ struct json_object *line = json_object_new_object();
	struct json_object *stack;

	json_set_string(line, "event", event->name);
	json_set_number(line, "time_ns", hit->time_ns + clock_offset_ns);
	if (event->is_timed)
		json_set_number(line, "duration_ns", values->duration_ns);
	json_set_number(line, "cpu", hit->cpu);
	json_set_number(line, "pid", hit->pid);
	json_set_number(line, "tid", hit->tid);
	json_set_string(line, "comm", hit->comm);
	json_object_object_add(line, "args", json_object_get(values->arguments));
	if (json_object_object_length(values->readable))
		json_object_object_add(line, "readable", json_object_get(values->readable));
	stack = hit->stack ? json_set_array(line, "stack") : NULL;
	array_for_each(frame, frames)
		json_object_array_add(stack, json_string(*frame));
	text_printf(&printer->lines, "%s\n", json_format(line, false));
}

_printf_(2, 3) static void add_line(struct hit_printer *printer, const char *format, ...)
{
	_free_ char *line = FORMAT_ARGUMENTS(format), *safe = str_printable(line);

	text_printf(&printer->lines, "%s\n", safe);
}

static void print_text(const struct hit *hit, struct hit_printer *printer,
		       const struct hit_values *values, const struct strings *frames)
{
	const struct traced_event *event = hit->event;
	_text_ struct text line = {};

	if (!printer->printed)
		add_line(printer, "%11s %3s %7s %-15s %sEVENT", "SECONDS", "CPU", "TID", "COMM",
			 event->is_timed ? "DURATION " : "");
	if (event->is_timed)
		text_printf(&line, "%8s ", format_time(values->duration_ns).text);
	text_add(&line, str_after(event->name, "lprobe/") ?: event->name);
	json_object_object_foreach(values->arguments, name, value)
	{
		(void)value;
		text_printf(&line, " %s=", name);
		hit_value_format(event, values, name, &line);
	}
	add_line(printer, "%11.6f %3u %7u %-15s %s",
		 (double)(int64_t)(hit->time_ns - printer->start_ns) / NS_PER_S, hit->cpu, hit->tid,
		 hit->comm ?: "?", line.data);
	array_for_each(frame, frames)
		add_line(printer, "%13s%s", "", *frame);
}

void hit_print(const struct hit *hit, void *context)
{
	struct hit_printer *printer = context;
	const struct traced_event *event = hit->event;
	_cleanup_(hit_values_free) struct hit_values values = {};
	_strings_ struct strings frames = {};

	/* Printing our own writes would cause more of them, without end. */
	if (!event->has_header && hit->pid == printer->own_pid) {
		printer->own++;
		return;
	}
	if (printer->only_pid && hit->pid != printer->only_pid)
		return;
	hit_values_read(event, hit->record, hit->record_size, hit_names_address, printer->names,
			&values);
	hit_names_stack(printer->names, hit, &frames);
	if (printer->json)
		print_json(hit, printer, &values, &frames);
	else
		print_text(hit, printer, &values, &frames);
	printer->printed++;
	printer->outside += hit->is_outside;
}
