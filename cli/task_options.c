#include "cli/task_options.h"

#include <string.h>

#include "symbols/user/process_tree.h"

/* More than any machine has CPUs. */
#define RANGE_MAX 65536

static struct error *parse_numbers(const struct args *args, const char *name, bool ranges,
				   struct session_numbers *numbers)
{
	_strings_ struct strings values = {};

	TRY(args_list(args, name, &values));
	array_for_each(value, &values) {
		const char *dash = ranges ? strchr(*value, '-') : NULL;
		_free_ char *head = dash ? xstrndup(*value, dash - *value) : xstrdup(*value);
		uint64_t first, last;

		if (!parse_u64(head, 10, &first) || !parse_u64(dash ? dash + 1 : head, 10, &last) ||
		    last < first || last - first > RANGE_MAX || last > INT32_MAX)
			return error_usage("--%s takes numbers%s, not %s", name,
					   ranges ? " and ranges" : "", *value);
		while (first <= last)
			array_push(numbers, first++);
	}
	return NULL;
}

static struct error *parse_processes(const struct args *args, struct session_numbers *pids)
{
	_strings_ struct strings values = {};
	pid_t pid;

	TRY(args_list(args, "pid", &values));
	array_for_each(value, &values) {
		TRY(process_from_text(*value, &pid));
		array_push(pids, pid);
	}
	return NULL;
}

struct error *task_filters_parse(const struct args *args, struct session_filters *filters)
{
	TRY(parse_processes(args, &filters->pids));
	filters->children = args_flag(args, "children");
	if (filters->children && !filters->pids.count && !args->command)
		return error_usage("--children needs --pid, or a command after --");
	TRY(parse_numbers(args, "tid", false, &filters->tids));
	TRY(parse_numbers(args, "cpu", true, &filters->cpus));
	return args_list(args, "cgroup", &filters->cgroups);
}
