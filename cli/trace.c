/* lprobe trace */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cli/hits.h"
#include "cli/output.h"
#include "cli/probing.h"
#include "cli/run.h"
#include "cli/target.h"
#include "probe/fetch.h"
#include "probe/meaning.h"
#include "probe/registry.h"
#include "symbols/user/process.h"
#include "util/clock.h"
#include "util/interrupt.h"
#include "util/log.h"
#include "util/stream.h"

#define DEFAULT_BUFFER_KIB 2048
/* Each hit then carries the top of its program's stack. */
#define STACK_BUFFER_KIB 32768
#define STACK_BUFFERS_KIB (256 << 10)
#define DRAIN_INTERVAL_MS 100

static const struct option_info trace_options[] = {
	{ "slower", 0, "TIME",
	  "only the calls that took this long, with their arguments at entry and $retval" },
	{ "stack", 0, NULL, "show each hit's call stack, in the kernel and in the program" },
	{ "buffer", 0, "KIB", "the size of each CPU's buffer (2048; with --stack, up to 32768)" },
	{},
};

struct tracing {
	struct probing probing;
	struct event_reader *reader;
	struct hit_names *names;
	ARRAY(struct traced_event *) events; /* those that tracefs records */
};

static void tracing_free(struct tracing *tracing)
{
	event_reader_free(tracing->reader);
	hit_names_free(tracing->names);
	array_for_each(event, &tracing->events) {
		traced_event_free(*event);
		free(*event);
	}
	array_free(&tracing->events);
	probing_free(&tracing->probing);
	*tracing = (struct tracing){};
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
	const struct probe *end = tracing->probing.probes.items + tracing->probing.probes.count;
	size_t count = 1;

	while (first + count < end && probe_same_event(first, first + count))
		count++;
	for (size_t i = 0; i < count && probe_fetch_for_filter(&first[i], filter); i++)
		TRY(temp_probes_place(tracing->probing.temp_probes, &first[i]));
	return NULL;
}

static struct error *read_event(struct tracing *tracing, struct probe *probe, const char *filter)
{
	struct traced_event *event = *array_push(&tracing->events, xcalloc(1, sizeof(*event)));
	struct error *err;

	event->name = shown_event_name(probe, tracing->probing.request.own_group);
	event->meanings = xstrdup(probe->meanings);
	TRY(copy_for_filter(tracing, probe, filter));
	TRY(record_format_read(tracing->probing.tracefs, probe->group, probe->event,
			       probe->arguments, probe->signed_fields, &event->format));
	record_format_mark_text(event->format, probe->text_fields);
	temp_probes_note_reader(tracing->probing.temp_probes, probe);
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

static struct error *read_through_tracefs(struct tracing *tracing, struct hit_printer *printer)
{
	struct probing *probing = &tracing->probing;

	if (probing->tasks.pids.count)
		printer->only_pid = process_of_thread((pid_t)probing->tasks.pids.items[0]);
	array_for_each(probe, &probing->probes)
		if (probe == probing->probes.items || !probe_same_event(probe, probe - 1))
			TRY(read_event(tracing, probe, probing->request.filter));
	return registry_refresh_counts(probing->tracefs, &probing->probes);
}

static struct error *read_through_program(struct tracing *tracing)
{
	struct hit_program *program = tracing->probing.program;

	array_for_each(group, &hit_program_tables(program)->groups)
		event_reader_name(tracing->reader, record_format_id(group->event.format),
				  &group->event);
	return event_reader_add_output(tracing->reader, hit_program_set_output, program);
}

static bool needs_program(const struct probing *probing)
{
	const struct session_filters *tasks = &probing->tasks;

	return probing->request.slower_ns || tasks->children || tasks->pids.count > 1 ||
	       tasks->tids.count || tasks->cpus.count || tasks->cgroups.count ||
	       array_any(probe, &probing->probes,
			 probe->is_tracepoint || probe->saves_arguments || probe->awaits_module);
}

/* Without one, a file stays an address, and the hits of other processes fill the buffers. */
static bool gains_from_program(const struct probing *probing)
{
	return array_any(probe, &probing->probes,
			 probe->kind == KPROBE && (probing->tasks.pids.count ||
						   meanings_have_path(probe->meanings)));
}

static struct error *choose_reader(struct probing *probing)
{
	struct error *err;

	if (needs_program(probing))
		return probing_load_program(probing);
	err = gains_from_program(probing) ? probing_load_program(probing) : NULL;
	if (err && err->code == ERROR_INTERRUPTED)
		return err;
	error_ignore(err);
	return NULL;
}

static struct error *prepare(struct tracing *tracing, const struct args *args,
			     struct hit_printer *printer)
{
	struct probing *probing = &tracing->probing;
	bool with_stacks = args_flag(args, "stack");
	uint64_t buffer_kib = DEFAULT_BUFFER_KIB;

	while (with_stacks && buffer_kib < STACK_BUFFER_KIB &&
	       2 * buffer_kib * sysconf(_SC_NPROCESSORS_ONLN) <= STACK_BUFFERS_KIB)
		buffer_kib *= 2;
	TRY(args_number(args, "buffer", &buffer_kib));
	if (buffer_kib > 1 << 20)
		return error_usage("--buffer takes at most %d KiB", 1 << 20);
	TRY(args_duration(args, "slower", &probing->request.slower_ns));
	TRY(probing_parse(probing, args));
	TRY(probing_place(probing, args));
	TRY(choose_reader(probing));
	TRY(event_reader_new(buffer_kib * 1024,
			     with_stacks ? hit_names_registers() : (struct sampled_registers){},
			     &tracing->reader));
	printer->names = tracing->names = hit_names_new(probing->kernel);
	if (with_stacks) {
		kernel_kallsyms(probing->kernel); /* now, not while hits pile up */
		TRY(hit_names_follow_programs(tracing->names, &probing->tasks,
					      &probing->request.paths));
	}
	return probing->program ? read_through_program(tracing)
				: read_through_tracefs(tracing, printer);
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

static void summarise_losses(uint64_t lost, struct text *line)
{
	text_printf(line, "Lost %" PRIu64 "%s", lost,
		    lost ? ": narrow it with --filter, or raise --buffer" : "");
}

static void summarise_tracefs(struct tracing *tracing, uint64_t own, struct text *line)
{
	struct probing *probing = &tracing->probing;
	_free_ char *cpus = event_reader_changed_cpus(tracing->reader);
	uint64_t lost = event_reader_lost(tracing->reader), hits, counted;
	struct profile before = sum_profile(&probing->probes), after;

	error_ignore(registry_refresh_counts(probing->tracefs, &probing->probes));
	after = sum_profile(&probing->probes);
	hits = after.hits - before.hits;
	counted = event_reader_counted(tracing->reader);
	summarise_losses(lost, line);
	if (cpus && hits > counted)
		text_printf(line, "%s up to %" PRIu64 " more while CPU %s went offline or online",
			    lost ? ". Lost" : ", and", hits - counted, cpus);
	text_add(line, ".");
	probing_summarise(subtract_capped(after.missed, before.missed), own, line);
}

static void summarise_program(const struct probing *probing, struct text *line)
{
	struct hit_counts counts = hit_program_counts(probing->program, SIZE_MAX);
	uint64_t ended = counts.ended, open = subtract_capped(counts.begun, ended);

	summarise_losses(counts.lost, line);
	text_add(line, ".");
	if (probing->request.slower_ns)
		text_printf(line, " Timed %" PRIu64 " call%s.", ended, plural(ended));
	if (probing->request.slower_ns && open)
		text_printf(line, " Did not see %" PRIu64 " more return.", open);
	probing_summarise(hit_program_missed(probing->program), counts.own, line);
}

/* What the last line says beyond the number of hits. */
static void summarise(struct tracing *tracing, const struct hit_printer *printer, struct text *line)
{
	if (tracing->probing.program)
		summarise_program(&tracing->probing, line);
	else
		summarise_tracefs(tracing, printer->own, line);
	if (printer->outside)
		text_printf(line,
			    " %" PRIu64 " came from outside this pid namespace, and have pid 0.",
			    printer->outside);
}

static void print_hits(struct tracing *tracing, struct hit_printer *printer)
{
	hit_names_update(tracing->names);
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
		probing_tick(&tracing->probing);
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

	if (tracing->probing.program)
		hit_program_stop(tracing->probing.program);
	event_reader_stop(tracing->reader);
	probing_tick(&tracing->probing);
	print_hits(tracing, printer);
	summarise(tracing, printer, &summary);
	probing_find_stale(&tracing->probing, &warnings);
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
	size_t events = 0;

	TRY(run_prepare(&run, args));
	TRY(prepare(&tracing, args, &printer));
	TRY(interrupt_check());
	printer.start_ns = clock_now_ns();
	event_reader_start(tracing.reader);
	if (tracing.probing.program)
		hit_program_start(tracing.probing.program);
	array_for_each(probe, &tracing.probing.probes)
		events += probe == tracing.probing.probes.items ||
			  !probe_same_event(probe, probe - 1);
	log_note("Tracing %zu event%s%s.", events, plural(events),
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
		"passed, COMMAND exits, or Ctrl-C. %SYSTEM:EVENT is a kernel tracepoint.",
	.examples = "lprobe trace 'do_sys_openat2 filename:ustring' -- ls\n"
		    "lprobe trace --filter 'count > 4096' --stack 'vfs_write count'\n"
		    "lprobe trace --slower 10ms 'vfs_read file count $retval:errno'\n"
		    "lprobe trace --children %sched:sched_process_exec -- make\n"
		    "lprobe trace --json --duration 10",
	.options = { trace_options, probing_options, run_options, plan_options, search_options },
	.takes_command = true,
	.run = run_trace,
};
