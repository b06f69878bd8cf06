#include "cli/measure.h"

#include <math.h>
#include <string.h>

#include "cli/target.h"
#include "cli/task_options.h"
#include "probe/wait_spec.h"
#include "recording/accumulate.h"
#include "recording/file.h"
#include "util/file.h"

#define BUDGET_PERCENT_MIN 0.001

const struct option_info measure_options[] = {
	{ "pid", 'p', "PID,...", "count only the waits of these processes, by number or name" },
	TASK_OPTIONS("count only the waits"),
	{ "type", 0, "TYPE,...", "count only these types of lock:" WAIT_TYPE_WORDS(" ") },
	{ "lock", 0, "NAME,...", "count only these locks: names, globs or addresses" },
	{ "caller", 0, "FUNC,...",
	  "count only the waits with one of these functions, or globs, in their stack" },
	{ "user", 0, NULL, "measure the locks of programs too" },
	{ "wait", 0, "WAIT",
	  "count '[NAME=]FUNC [KEY]' or '[NAME=]BEGIN..END [KEY]' as a wait; one row for each KEY" },
	{ "exec", 'x', "NAME|FILE", "the program or library that --wait looks in" },
	{ "module", 'm', "NAME|FILE", "the kernel module that --wait looks in" },
	{ "probes", 0, "PATTERN", "which placed probes to count: globs, all or none" },
	{ "max-rate", 0, "HITS",
	  "detach a probe that is hit more often in a second (1000000; 0: never)" },
	{ "budget", 0, "PERCENT",
	  "the share of all CPU time that stacks and sampling may use (1; 0: no limit)" },
	{ "source", 0, "SOURCE", "what sees the kernel's waits: auto, tracepoint or kprobe" },
	{ "spin-holders", 0, NULL,
	  "find the holders of spinlocks too (Linux 7.3); it slows every release" },
	{ "no-holders", 0, NULL, "do not look for holders" },
	{ "map-scale", 0, "N", "make the tables N times as large, when waits were lost (1 to 64)" },
	{},
};

static struct error *parse_filters(const struct args *args, struct session_filters *filters)
{
	TRY(task_filters_parse(args, filters));
	TRY(args_list(args, "type", &filters->types));
	TRY(args_list(args, "lock", &filters->locks));
	TRY(args_list(args, "caller", &filters->callers));
	return session_check_filters(filters);
}

static struct error *parse_probes(const struct args *args, bool all,
				  struct session_options *options)
{
	_strings_ struct strings patterns = {};

	TRY(args_list(args, "probes", &patterns));
	if (strings_contain(&patterns, "none"))
		return patterns.count > 1 ? error_usage("--probes none takes no other pattern")
					  : NULL;
	if (patterns.count ? strings_contain(&patterns, "all") : all) {
		strings_add(&options->probes, "*");
		return NULL;
	}
	array_for_each(pattern, &patterns)
		strings_add(&options->probes, *pattern);
	options->probes_required = patterns.count;
	return NULL;
}

static struct error *parse_waits(const struct args *args, struct session_options *options)
{
	array_for_each(option, &args->options) {
		_cleanup_(wait_spec_free) struct wait_spec wait = {};

		if (!str_equal(option->info->name, "wait"))
			continue;
		TRY(wait_spec_parse_option(option->value, &wait));
		strings_add_once(&options->waits, option->value);
	}
	options->wait_program = args_value(args, "exec");
	options->wait_module = args_value(args, "module");
	options->command = args->command;
	if (options->wait_program && options->wait_module)
		return error_usage("-x and -m cannot be given together");
	if ((options->wait_program || options->wait_module) && !options->waits.count)
		return error_usage("-x and -m say where --wait looks, and there is no --wait");
	return NULL;
}

static struct error *parse_budget(const struct args *args, uint32_t *ppm)
{
	double percent = SESSION_DEFAULT_BUDGET_PERCENT;

	TRY(args_percent(args, "budget", &percent));
	if (percent > 100 || (percent > 0 && percent < BUDGET_PERCENT_MIN))
		return error_usage("--budget is from %g to 100, or 0 for no limit",
				   BUDGET_PERCENT_MIN);
	*ppm = lround(percent * 1e4);
	return NULL;
}

struct error *measure_parse(const struct args *args, bool all_probes,
			    struct session_options *options)
{
	static const char *const sources[] = { "auto", "tracepoint", "kprobe", NULL };
	int source = SESSION_SOURCE_AUTO;

	*options = (struct session_options){
		.user = args_flag(args, "user"),
		.no_holders = args_flag(args, "no-holders"),
		.spin_holders = args_flag(args, "spin-holders"),
		.max_rate = SESSION_DEFAULT_MAX_RATE,
		.paths = search_paths_from_args(args),
		.argv = args->argv,
	};
	if (options->no_holders && options->spin_holders)
		return error_usage("--no-holders and --spin-holders contradict each other");
	TRY(args_choice(args, "source", sources, &source));
	options->source = source;
	TRY(args_number(args, "max-rate", &options->max_rate));
	TRY(parse_budget(args, &options->budget_ppm));
	TRY(args_number(args, "map-scale", &options->map_scale));
	if (args_value(args, "map-scale") &&
	    (!options->map_scale || options->map_scale > SESSION_MAP_SCALE_MAX))
		return error_usage("--map-scale is from 1 to %d", SESSION_MAP_SCALE_MAX);
	TRY(parse_waits(args, options));
	TRY(parse_probes(args, all_probes, options));
	return parse_filters(args, &options->filters);
}

static struct error *save_unnamed(struct session *session, const struct recording *earlier,
				  const char *path)
{
	_recording_ struct recording *latest = NULL, *whole = NULL;

	TRY(session_record_unnamed(session, &latest));
	whole = earlier ? recording_continue(earlier, latest) : NULL;
	return recording_save(whole ?: latest, path);
}

void measure_stop(struct session *session, struct run *run, const struct show *show,
		  const struct recording *earlier)
{
	session_freeze(session);
	/* The final save reports whatever is wrong. */
	if (show->output && file_is_replaceable(show->output))
		error_ignore(save_unnamed(session, earlier, show->output));
	session_stop(session);
	run_end_command(run);
}
