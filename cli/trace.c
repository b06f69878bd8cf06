/* lprobe trace */
#include <inttypes.h>
#include <unistd.h>

#include "cli/hits.h"
#include "cli/output.h"
#include "cli/planning.h"
#include "cli/run.h"
#include "cli/target.h"
#include "probe/apply.h"
#include "probe/registry.h"
#include "util/clock.h"
#include "util/log.h"

#define DEFAULT_BUFFER_KIB 2048
#define DRAIN_INTERVAL_MS 100

static const struct option_info trace_options[] = {
	{ "probes", 0, "PATTERN", "the placed probes to read (all, unless a SPEC is given)" },
	{ "filter", 0, "TEST", "only the hits that pass, such as 'count > 4096'" },
	{ "stack", 0, NULL, "show each hit's call stack" },
	{ "buffer", 0, "KIB", "the size of each CPU's buffer (2048)" },
	{},
};

struct tracing {
	struct tracefs *tracefs;
	struct kernel *kernel;
	struct lease *lease;
	struct target *target;
	struct event_reader *reader;
	struct probe_list probes;
	struct {
		ARRAY_OF(struct traced_event *);
	} events;
};

static void tracing_free(struct tracing *tracing)
{
	event_reader_free(tracing->reader);
	lease_free(tracing->lease);
	array_for_each(event, &tracing->events) {
		record_format_free((*event)->format);
		free((*event)->name);
		free(*event);
	}
	array_free(&tracing->events);
	probe_list_free(&tracing->probes);
	target_free(tracing->target);
	kernel_free(tracing->kernel);
	tracefs_close(tracing->tracefs);
}

static bool is_wanted(const struct probe *probe, const struct strings *patterns)
{
	array_for_each(pattern, patterns)
		if (probe_matches(probe, *pattern))
			return true;
	return !patterns->count;
}

static struct error *choose_placed(struct tracing *tracing, const struct args *args)
{
	_cleanup_(probe_list_free) struct probe_list placed = {};
	_strings_ struct strings patterns = {}, stale = {};

	args_values(args, "probes", ",", &patterns);
	if (args->words.count && !patterns.count)
		return NULL;
	TRY(registry_list(tracing->tracefs, tracing->kernel, patterns.count, &placed));
	/* An event is armed as a whole, so one stale place rules out the others. */
	array_for_each(probe, &placed) {
		if (probe->stale_reason && is_wanted(probe, &patterns) &&
		    !strings_contain(&stale, probe->event)) {
			log_warning("%s is not traced: %s", probe->event, probe->stale_reason);
			strings_add(&stale, probe->event);
		}
	}
	array_for_each(probe, &placed)
		if (is_wanted(probe, &patterns) && !strings_contain(&stale, probe->event))
			array_push(&tracing->probes, probe_take(probe));
	if (tracing->probes.count)
		return NULL;
	return error_hint(error_failed("there is no probe to trace%s",
				       patterns.count ? " that matches --probes" : ""),
			  "give a SPEC, or place one with `lprobe add`");
}

static struct error *place_specs(struct tracing *tracing, const struct args *args,
				 const struct spec_list *specs)
{
	_plan_ struct plan plan = {};

	TRY(dynamic_check(tracing->tracefs, probe_kind_from_args(args)));
	TRY(target_from_args(args, NEED_RUNNING, &tracing->target));
	TRY(plan_specs(&plan, args, tracing->target, specs));
	TRY(plan_apply_leased(&plan, tracing->lease));
	plan_print_notes(&plan, true);
	array_for_each(bundle, &plan.bundles)
		array_for_each(probe, &bundle->probes)
			array_push(&tracing->probes, probe_take(probe));
	return NULL;
}

static struct error *filter_error(struct error *err, const struct traced_event *event)
{
	_strings_ struct strings names = {};
	_free_ char *list = NULL;

	record_format_names(event->format, &names);
	strings_add(&names, "comm, cpu and common_pid");
	list = strings_join(&names, ", ");
	return error_hint(err, "it can test %s, with == != < > & ~ && and ||", list);
}

static struct error *read_event(struct tracing *tracing, const struct probe *probe,
				const char *filter)
{
	struct traced_event *event = *array_push(&tracing->events, xcalloc(1, sizeof(*event)));
	bool is_ours = str_equal(probe->group, lease_group(tracing->lease));
	struct error *err;

	/* A script should not have to know our process id. */
	event->name = xasprintf("%s/%s", is_ours ? PROBE_GROUP : probe->group, probe->event);
	TRY(record_format_read(tracing->tracefs, probe->group, probe->event, probe->arguments,
			       probe->signed_fields, &event->format));
	lease_note_reader(tracing->lease, probe);
	err = event_reader_add(tracing->reader, record_format_id(event->format), filter, event);
	if (err && err->code == ERROR_USAGE && probe->family) {
		log_warning("%s is not traced: its copies lack an argument of the filter",
			    event->name);
		error_free(take(err));
	}
	if (err && err->code == ERROR_USAGE)
		err = filter_error(err, event);
	return err ? error_wrap(err, "cannot trace %s", event->name) : NULL;
}

static struct error *prepare(struct tracing *tracing, const struct args *args)
{
	struct search_paths paths = search_paths_from_args(args);
	_cleanup_(specs_free) struct spec_list specs = {};
	uint64_t buffer_kib = DEFAULT_BUFFER_KIB;

	TRY(args_number(args, "buffer", &buffer_kib));
	if (buffer_kib > 1 << 20)
		return error_usage("--buffer takes at most %d KiB", 1 << 20);
	TRY(specs_parse(&args->words, &specs));
	tracing->kernel = kernel_new(&paths);
	TRY(tracefs_open(&tracing->tracefs));
	TRY(lease_new(tracing->tracefs, &tracing->lease));
	TRY(choose_placed(tracing, args));
	if (specs.count)
		TRY(place_specs(tracing, args, &specs));
	TRY(event_reader_new(buffer_kib * 1024, args_flag(args, "stack"), &tracing->reader));
	array_for_each(probe, &tracing->probes)
		if (probe == tracing->probes.items || !probe_same_event(probe, probe - 1))
			TRY(read_event(tracing, probe, args_value(args, "filter")));
	if (args_flag(args, "stack"))
		kernel_kallsyms(tracing->kernel); /* now, not while hits pile up */
	return registry_refresh_counts(tracing->tracefs, &tracing->probes);
}

static uint64_t total_missed(const struct probe_list *probes)
{
	uint64_t missed = 0;

	array_for_each(probe, probes)
		missed += probe->missed;
	return missed;
}

static void summarise(struct tracing *tracing, const struct hit_printer *printer)
{
	_cleanup_(kernel_freep) struct kernel *now = kernel_new(NULL);
	uint64_t missed = total_missed(&tracing->probes), lost = event_reader_lost(tracing->reader);
	_text_ struct text line = {};

	error_ignore(registry_refresh_counts(tracing->tracefs, &tracing->probes));
	missed = total_missed(&tracing->probes) - missed;
	text_printf(&line, "%" PRIu64 " hit%s. Lost %" PRIu64 "%s.", printer->printed,
		    plural(printer->printed), lost,
		    lost ? ": narrow it with --filter, or raise --buffer" : "");
	if (missed)
		text_printf(&line, " The kernel missed %" PRIu64 " more.", missed);
	if (printer->own)
		text_printf(&line, " Left out %" PRIu64 " of lprobe's own.", printer->own);
	log_text(LOG_NOTE, line.data);
	registry_check_stale(now, &tracing->probes);
	array_for_each(probe, &tracing->probes)
		if (probe->stale_reason)
			log_warning("%s changed while it was traced: %s", probe->event,
				    probe->stale_reason);
}

static struct error *run_trace(const struct args *args)
{
	struct hit_printer printer = { .json = args_flag(args, "json"), .own_pid = getpid() };
	_cleanup_(run_finish) struct run run = {};
	_cleanup_(tracing_free) struct tracing tracing = {};
	struct pollfd *descriptors;
	size_t count;

	TRY(args_number(args, "pid", &printer.only_pid));
	TRY(run_prepare(&run, args));
	TRY(prepare(&tracing, args));
	descriptors = event_reader_descriptors(tracing.reader, &count);
	printer.kernel = tracing.kernel;
	printer.start_ns = clock_now_ns();
	event_reader_start(tracing.reader);
	log_note("Tracing %zu event%s%s.", tracing.events.count, plural(tracing.events.count),
		 run.command || run.duration_ns ? "" : "; Ctrl-C ends it");
	TRY(run_start(&run, printer.json));
	signal(SIGPIPE, SIG_IGN); /* `| head` must not leave probes behind */
	while (run_wait(&run, descriptors, count, DRAIN_INTERVAL_MS) && !ferror(stdout)) {
		event_reader_drain(tracing.reader, hit_print, &printer);
		fflush(stdout);
	}
	event_reader_stop(tracing.reader);
	event_reader_drain(tracing.reader, hit_print, &printer);
	summarise(&tracing, &printer);
	return NULL;
}

COMMAND(trace) = {
	.name = "trace",
	.rank = 70,
	.summary = "Stream hits with their arguments",
	.usage = "[OPTION...] [SPEC...] [-- COMMAND...]",
	.description =
		"Prints each hit of the placed probes, or of the SPECs, which then last only as\n"
		"long as this command. It watches the whole machine, until --duration has\n"
		"passed, COMMAND exits, or Ctrl-C.",
	.examples = "lprobe trace 'do_sys_openat2 filename:ustring' -- ls\n"
		    "lprobe trace --filter 'count > 4096' --stack 'vfs_write count'\n"
		    "lprobe trace --json --duration 10",
	.options = { trace_options, run_options, plan_options, target_options, search_options },
	.takes_command = true,
	.run = run_trace,
};
