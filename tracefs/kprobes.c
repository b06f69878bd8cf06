#include "tracefs/kprobes.h"

#include <string.h>

#include "util/file.h"

#define KPROBES_DIRECTORY "/sys/kernel/debug/kprobes"

void kprobe_limits_read_traceable(const struct tracefs *tracefs, struct kprobe_limits *limits)
{
	_text_ struct text functions = {};

	if (error_ignore(tracefs_read(tracefs, &functions, "available_filter_functions")))
		text_free(&functions);
	for (char *rest = functions.data, *line; (line = next_line(&rest));)
		map_intern(&limits->traceable, line);
}

void kprobe_limits_read_blacklist(struct kprobe_limits *limits)
{
	_text_ struct text blacklist = {};

	error_ignore(file_read(KPROBES_DIRECTORY "/blacklist", &blacklist));
	for (char *rest = blacklist.data, *line; (line = next_line(&rest));) {
		uint64_t start = strtoull(line, NULL, 16); /* 0xSTART-0xEND, a tab, the name */
		const char *tab = strchr(line, '\t');

		if (start)
			map_add(&limits->forbidden_starts, &start, sizeof(start));
		if (tab)
			map_intern(&limits->forbidden_names, tab + 1);
	}
}

void kprobe_limits_free(struct kprobe_limits *limits)
{
	map_free(&limits->traceable);
	map_free(&limits->forbidden_names);
	map_free(&limits->forbidden_starts);
}

void kprobes_armed(struct map *addresses)
{
	_text_ struct text list = {};

	error_ignore(file_read(KPROBES_DIRECTORY "/list", &list));
	for (char *rest = list.data, *line; (line = next_line(&rest));) {
		uint64_t address = strtoull(line, NULL, 16);

		if (address && !strstr(line, "[DISABLED]") && !strstr(line, "[GONE]"))
			map_add(addresses, &address, sizeof(address));
	}
}

bool return_probes_keep_arguments(const struct tracefs *tracefs)
{
	_text_ struct text manual = {};

	error_ignore(tracefs_read(tracefs, &manual, "README"));
	return strstr(text_string(&manual), "return probes support: $retval, $arg<N>");
}
