/* lprobe trace */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "cli/hits.h"
#include "cli/output.h"
#include "cli/planning.h"
#include "cli/run.h"
#include "cli/target.h"
#include "probe/apply.h"
#include "probe/fetch.h"
#include "probe/registry.h"
#include "symbols/user/process.h"
#include "tracefs/settings.h"
#include "util/clock.h"
#include "util/interrupt.h"
#include "util/log.h"
#include "util/namespaces.h"
#include "util/stream.h"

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
	struct temp_probes *temp_probes;
	struct target *target;
	struct event_reader *reader;
	struct switch_watch *switches; /* NULL unless a kprobe is read */
	struct probe_list probes;
	ARRAY(struct traced_event *) events;
};

static void tracing_free(struct tracing *tracing)
{
	event_reader_free(tracing->reader);
	switch_watch_free(tracing->switches);
	temp_probes_free(tracing->temp_probes);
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
	*tracing = (struct tracing){};
}

static bool is_wanted(const struct probe *probe, const struct strings *patterns)
{
	return array_any(pattern, patterns, probe_matches(probe, *pattern)) || !patterns->count;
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

/* It can take long, and there is nothing to clear up yet: Ctrl-C may simply end the process. */
static struct error *make_plan(struct tracing *tracing, const struct args *args,
			       const struct spec_list *specs, struct plan *plan)
{
	struct error *err;

	TRY(dynamic_check(tracing->tracefs, probe_kind_from_args(args)));
	/* A wait for another command is told at once. temp_probes_new() deals with any failure. */
	error_ignore(temp_probes_sweep(tracing->tracefs));
	TRY(interrupt_check());
	interrupt_allow();
	err = target_from_args(args, NEED_RUNNING, &tracing->target)
		      ?: plan_specs(plan, args, tracing->target, specs);
	interrupt_defer();
	return err;
}

static struct error *place_plan(struct tracing *tracing, struct plan *plan, const char *filter)
{
	array_for_each(event, &plan->events)
		array_for_each(probe, &event->probes)
			probe_fetch_for_filter(probe, filter);
	TRY(plan_apply_temporary(plan, tracing->temp_probes));
	plan_print_notes(plan, true);
	array_for_each(event, &plan->events)
		array_for_each(probe, &event->probes)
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

/* The kernel cannot filter on text that is fetched as bytes, so a copy of such an event is read. */
static struct error *copy_for_filter(struct tracing *tracing, struct probe *first,
				     const char *filter)
{
	const struct probe *end = tracing->probes.items + tracing->probes.count;
	size_t count = 1;

	while (first + count < end && probe_same_event(first, first + count))
		count++;
	for (size_t i = 0; i < count && probe_fetch_for_filter(&first[i], filter); i++)
		TRY(temp_probes_place(tracing->temp_probes, &first[i]));
	return NULL;
}

static struct error *read_event(struct tracing *tracing, struct probe *probe, const char *filter)
{
	struct traced_event *event = *array_push(&tracing->events, xcalloc(1, sizeof(*event)));
	bool is_ours = str_equal(probe->group, temp_probes_group(tracing->temp_probes));
	struct error *err;

	/* A script should not have to know our process id. */
	event->name = xasprintf("%s/%s", is_ours ? PROBE_GROUP : probe->group, probe->event);
	TRY(copy_for_filter(tracing, probe, filter));
	TRY(record_format_read(tracing->tracefs, probe->group, probe->event, probe->arguments,
			       probe->signed_fields, &event->format));
	record_format_mark_text(event->format, probe->text_fields);
	temp_probes_note_reader(tracing->temp_probes, probe);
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

static struct error *watch_switches(struct tracing *tracing)
{
	if (!array_any(probe, &tracing->probes, probe->kind == KPROBE))
		return NULL;
	tracing->switches = switch_watch_new();
	return switches_check();
}

static struct error *check_filter(const char *filter)
{
	if (!filter || !strstr(filter, "common_pid") || !in_pid_namespace())
		return NULL;
	return error_hint(
		error_usage("--filter: common_pid is a task's number outside this pid namespace"),
		"-p PID keeps the hits of one process");
}

static struct error *prepare(struct tracing *tracing, const struct args *args)
{
	struct search_paths paths = search_paths_from_args(args);
	_cleanup_(specs_free) struct spec_list specs = {};
	_plan_ struct plan plan = {};
	uint64_t buffer_kib = DEFAULT_BUFFER_KIB;

	TRY(args_number(args, "buffer", &buffer_kib));
	if (buffer_kib > 1 << 20)
		return error_usage("--buffer takes at most %d KiB", 1 << 20);
	TRY(check_filter(args_value(args, "filter")));
	TRY(specs_parse(&args->words, &specs));
	tracing->kernel = kernel_new(&paths);
	TRY(tracefs_open(&tracing->tracefs));
	if (specs.count)
		TRY(make_plan(tracing, args, &specs, &plan));
	TRY(temp_probes_new(tracing->tracefs, &tracing->temp_probes));
	TRY(choose_placed(tracing, args));
	if (specs.count)
		TRY(place_plan(tracing, &plan, args_value(args, "filter")));
	TRY(namespaces_check_proc());
	TRY(watch_switches(tracing));
	TRY(event_reader_new(buffer_kib * 1024, args_flag(args, "stack"), &tracing->reader));
	array_for_each(probe, &tracing->probes)
		if (probe == tracing->probes.items || !probe_same_event(probe, probe - 1))
			TRY(read_event(tracing, probe, args_value(args, "filter")));
	if (args_flag(args, "stack"))
		kernel_kallsyms(tracing->kernel); /* now, not while hits pile up */
	return registry_refresh_counts(tracing->tracefs, &tracing->probes);
}

/* The kernel's own counts, which take in every CPU and no filter. */
struct profile {
	uint64_t hits, missed;
};

static struct profile sum_profile(const struct probe_list *probes)
{
	struct profile sum = {};

	array_for_each(probe, probes) {
		sum.hits += probe->hits;
		sum.missed += probe->missed;
	}
	return sum;
}

/* What the last line says beyond the number of hits. */
static void summarise(struct tracing *tracing, const struct hit_printer *printer, struct text *line)
{
	_free_ char *cpus = event_reader_changed_cpus(tracing->reader);
	uint64_t lost = event_reader_lost(tracing->reader), hits, counted;
	struct profile before = sum_profile(&tracing->probes), after;

	error_ignore(registry_refresh_counts(tracing->tracefs, &tracing->probes));
	after = sum_profile(&tracing->probes);
	hits = after.hits - before.hits;
	counted = event_reader_counted(tracing->reader);
	text_printf(line, "Lost %" PRIu64 "%s", lost,
		    lost ? ": narrow it with --filter, or raise --buffer" : "");
	if (cpus && hits > counted)
		text_printf(line, "%s up to %" PRIu64 " more while CPU %s went offline or online",
			    lost ? ". Lost" : ", and", hits - counted, cpus);
	text_add(line, ".");
	if (after.missed > before.missed)
		text_printf(line, " The kernel missed %" PRIu64 " more.",
			    after.missed - before.missed);
	if (printer->own)
		text_printf(line, " Left out %" PRIu64 " of lprobe's own.", printer->own);
	if (printer->outside)
		text_printf(line,
			    " %" PRIu64 " came from outside this pid namespace, and have pid 0.",
			    printer->outside);
}

static void find_stale(struct tracing *tracing, struct strings *warnings)
{
	_cleanup_(kernel_freep) struct kernel *now = kernel_new(NULL);

	registry_check_stale(now, &tracing->probes);
	array_for_each(probe, &tracing->probes)
		if (probe->stale_reason)
			array_push(warnings, xasprintf("%s changed while it was traced: %s",
						       probe->event, probe->stale_reason));
}

static void print_hits(struct tracing *tracing, struct hit_printer *printer)
{
	event_reader_drain(tracing->reader, hit_print, printer);
	output_text(text_string(&printer->lines));
	text_free(&printer->lines);
}

/* While the output's reader is behind, hits wait in the kernel's buffers, which count overflow. */
static void follow(struct tracing *tracing, struct hit_printer *printer, struct run *run)
{
	while (!output_has_failed()) {
		struct pollfd room = { .fd = STDOUT_FILENO, .events = POLLOUT };
		size_t count = 1;
		struct pollfd *descriptors =
			output_is_behind() ? &room
					   : event_reader_descriptors(tracing->reader, &count);

		if (!run_wait(run, descriptors, count, DRAIN_INTERVAL_MS))
			return;
		event_reader_tick(tracing->reader);
		switch_watch_poll(tracing->switches);
		if (!output_is_behind())
			print_hits(tracing, printer);
	}
}

/* The probes and the command go first: only then may a slow reader keep lprobe waiting. */
static void finish(struct tracing *tracing, struct hit_printer *printer, struct run *run)
{
	_strings_ struct strings warnings = {};
	_text_ struct text summary = {};
	size_t unwritten;

	event_reader_stop(tracing->reader);
	switch_watch_poll(tracing->switches);
	print_hits(tracing, printer);
	summarise(tracing, printer, &summary);
	find_stale(tracing, &warnings);
	tracing_free(tracing);
	run_end_command(run);
	unwritten = output_drain(interrupt_taken() ? STREAM_GRACE_MS : STREAM_FOREVER);
	log_note("%" PRIu64 " hit%s. %s", printer->printed, plural(printer->printed), summary.data);
	if (unwritten)
		log_warning("the last %zu line%s not written: nothing is reading the output",
			    unwritten, unwritten == 1 ? " was" : "s were");
	array_for_each(warning, &warnings)
		log_text(LOG_WARNING, *warning);
}

static struct error *run_trace(const struct args *args)
{
	struct hit_printer printer = { .json = args_flag(args, "json"), .own_pid = getpid() };
	_cleanup_(run_finish) struct run run = {};
	_cleanup_(tracing_free) struct tracing tracing = {};

	TRY(args_number(args, "pid", &printer.only_pid));
	if (printer.only_pid <= INT32_MAX)
		printer.only_pid = process_of_thread((pid_t)printer.only_pid);
	TRY(run_prepare(&run, args));
	TRY(prepare(&tracing, args));
	TRY(interrupt_check());
	printer.kernel = tracing.kernel;
	printer.start_ns = clock_now_ns();
	event_reader_start(tracing.reader);
	log_note("Tracing %zu event%s%s.", tracing.events.count, plural(tracing.events.count),
		 run.command || run.duration_ns ? "" : "; Ctrl-C ends it");
	TRY(run_start(&run, printer.json));
	follow(&tracing, &printer, &run);
	finish(&tracing, &printer, &run);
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
