#include "cli/hits.h"

#include <inttypes.h>
#include <linux/perf_event.h>

#include "util/clock.h"
#include "util/json.h"

static char *name_address(uint64_t address, void *context)
{
	const struct hit_printer *printer = context;
	const struct ksym *ksym =
		kallsyms_at(kernel_kallsyms(printer->kernel), (struct address){ address }, NULL);

	if (!ksym || (int64_t)address >= 0)
		return xasprintf("0x%" PRIx64, address);
	return xasprintf("%s+0x%" PRIx64 "%s%s%s", ksym->name, address - ksym->address.value,
			 ksym->module ? " [" : "", ksym->module ?: "", ksym->module ? "]" : "");
}

static void name_stack(const struct hit *hit, struct hit_printer *printer, struct strings *frames)
{
	for (size_t i = 0; i < hit->stack_depth; i++)
		if (hit->stack[i] < PERF_CONTEXT_MAX)
			array_push(frames, name_address(hit->stack[i], printer));
}

static void print_json(const struct hit *hit, struct hit_printer *printer,
		       struct json_object *arguments, const struct strings *frames)
{
	const struct traced_event *event = hit->event;
	_json_ struct json_object *line = json_object_new_object();
	struct json_object *stack;

	json_set_string(line, "event", event->name);
	json_set_number(line, "time_ns", hit->time_ns + clock_offset_ns);
	json_set_number(line, "cpu", hit->cpu);
	json_set_number(line, "pid", hit->pid);
	json_set_number(line, "tid", hit->tid);
	json_set_string(line, "comm", hit->comm);
	json_object_object_add(line, "args", json_object_get(arguments));
	stack = hit->stack ? json_set_array(line, "stack") : NULL;
	array_for_each(frame, frames)
		json_object_array_add(stack, json_string(*frame));
	text_printf(&printer->lines, "%s\n", json_format(line, false));
}

static void add_value(struct text *line, struct json_object *value, bool is_text)
{
	if (!json_object_is_type(value, json_type_array)) {
		text_add(line, !value	 ? "(fault)"
			       : is_text ? json_format(value, false)
					 : json_object_get_string(value));
		return;
	}
	for (size_t i = 0; i < json_count(value); i++) {
		text_add(line, i ? "," : "{");
		add_value(line, json_object_array_get_idx(value, i), is_text);
	}
	text_add(line, "}");
}

_printf_(2, 3) static void add_line(struct hit_printer *printer, const char *format, ...)
{
	_free_ char *line = FORMAT_ARGUMENTS(format), *safe = str_printable(line);

	text_printf(&printer->lines, "%s\n", safe);
}

static void print_text(const struct hit *hit, struct hit_printer *printer,
		       struct json_object *arguments, const struct strings *frames)
{
	const struct traced_event *event = hit->event;
	_text_ struct text line = {};

	if (!printer->printed)
		add_line(printer, "%11s %3s %7s %-15s %s", "SECONDS", "CPU", "TID", "COMM",
			 "EVENT");
	json_object_object_foreach(arguments, name, value)
	{
		text_printf(&line, " %s=", name);
		add_value(&line, value, record_argument_is_text(event->format, name));
	}
	add_line(printer, "%11.6f %3u %7u %-15s %s%s",
		 (double)(int64_t)(hit->time_ns - printer->start_ns) / NS_PER_S, hit->cpu, hit->tid,
		 hit->comm ?: "?", str_after(event->name, "lprobe/") ?: event->name,
		 text_string(&line));
	array_for_each(frame, frames)
		add_line(printer, "%13s%s", "", *frame);
}

void hit_print(const struct hit *hit, void *context)
{
	struct hit_printer *printer = context;
	const struct traced_event *event = hit->event;
	_json_ struct json_object *arguments = NULL;
	_strings_ struct strings frames = {};

	/* Printing our own writes would cause more of them, without end. */
	printer->own += hit->pid == printer->own_pid;
	if (hit->pid == printer->own_pid || (printer->only_pid && hit->pid != printer->only_pid))
		return;
	arguments = record_arguments(event->format, hit->record, hit->record_size, name_address,
				     printer);
	name_stack(hit, printer, &frames);
	if (printer->json)
		print_json(hit, printer, arguments, &frames);
	else
		print_text(hit, printer, arguments, &frames);
	printer->printed++;
	printer->outside += hit->is_outside;
}
