/* The kernel's waits, from kprobes on the locks' slow paths: --source kprobe. */
#include <string.h>
#include <unistd.h>

#include "bpf/attach.h"
#include "bpf/slow_paths.h"
#include "measure/source.h"
#include "probe/registry.h"
#include "probe/slow_paths.h"
#include "util/file.h"
#include "util/log.h"

#define BEGIN_EVENT "wait_begin"
#define END_EVENT "wait_end"

struct slow_source {
	struct slow_function_list functions;
	struct probe_list begins;
	struct strings types, unseen;
	const struct slow_path_hits *hits;
	int begin_fd, end_fd;
	uint64_t missed_before, missed;
};

static struct error *place(struct session *session, const char *event, const char *location,
			   struct probe_list *placed)
{
	_cleanup_(probe_free) struct probe probe = { .event = xstrdup(event),
						     .location = xstrdup(location) };

	TRY(temp_probes_place(session->temp_probes, &probe));
	if (placed)
		array_push(placed, probe_take(&probe));
	return NULL;
}

/* Its entry comes last: an exit alone does no harm. */
static struct error *place_function(struct session *session, struct slow_source *source,
				    const struct slow_function *function)
{
	if (!function->exits.count)
		return error_hint(error_failed("its code cannot be read"),
				  "that needs /proc/kcore, or the kernel's debug file");
	if (source->begins.count == SLOW_PATHS_MAX)
		return error_failed("there are too many slow paths");
	array_for_each(location, &function->exits)
		TRY(place(session, END_EVENT, *location, NULL));
	return place(session, BEGIN_EVENT, function->entry, &source->begins);
}

static struct slow_path describe(const struct slow_function *function)
{
	return (struct slow_path){
		.address = function->address.value,
		.type = function->what->type,
		.mode = function->what->flags & READER_ARGUMENT ? MODE_FROM_ARGUMENT
								: function->what->mode,
	};
}

static struct error *find_functions(struct session *session, struct slow_source *source)
{
	_cleanup_(definitions_free) struct definition_list definitions = {};
	_strings_ struct strings exits = {};
	struct temp_probes *temp_probes;

	TRY(session_temp_probes(session, &temp_probes));
	TRY(dynamic_check(session->tracefs, KPROBE));
	TRY(dynamic_list(session->tracefs, &definitions));
	array_for_each(definition, &definitions)
		if (temp_probes_group_pid(definition->group) &&
		    str_equal(definition->name, END_EVENT))
			strings_add_once(&exits, definition->location);
	return slow_functions_find(session_kernel(session), &exits, &source->functions);
}

static struct error *place_functions(struct session *session, struct slow_source *source)
{
	struct slow_path *paths = session->skeleton->rodata->slow_paths;
	_cleanup_(error_freep) struct error *last = NULL;

	TRY(find_functions(session, source));
	array_for_each(function, &source->functions) {
		struct error *err = place_function(session, source, function);

		if (!err) {
			paths[source->begins.count - 1] = describe(function);
			strings_add_once(&source->types, wait_type_name(function->what->type));
			continue;
		}
		array_push(&source->unseen,
			   xasprintf("%s waits in %s, which cannot be probed",
				     wait_type_name(function->what->type), function->name));
		log_debug("%s: %s", function->name, err->message);
		error_free(last);
		last = error_wrap(err, "%s", function->name);
	}
	if (!source->begins.count)
		return take(last) ?: error_new(ERROR_UNSUPPORTED, "this kernel names none of them");
	return NULL;
}

static struct error *prepare(struct session *session, void **state)
{
	struct slow_source *source;
	struct error *err;

	if (session->wait_source || session->options->source == SESSION_SOURCE_TRACEPOINT)
		return NULL;
	*state = source = xcalloc(1, sizeof(*source));
	source->begin_fd = source->end_fd = -1;
	err = place_functions(session, source);
	if (err)
		return error_wrap(err, "%scannot probe the locks' slow paths",
				  session->options->source == SESSION_SOURCE_AUTO
					  ? "this kernel has no lock tracepoints, and lprobe "
					  : "");
	use_program(session->skeleton->progs.lp_slow_begin);
	use_program(session->skeleton->progs.lp_slow_end);
	use_map(session->skeleton->maps.slow_path_hits,
		aggregator_settings(session->aggregator)->cpu_count);
	session->wait_source = "kprobe";
	return NULL;
}

static struct error *attach_event(struct session *session, const char *event,
				  const struct bpf_program *program, int *fd)
{
	uint64_t id;

	TRY(tracefs_event_id(session->tracefs, temp_probes_group(session->temp_probes), event,
			     &id));
	return program_attach_event(bpf_program__fd(program), id, fd);
}

static uint64_t hits_seen(struct session *session, const struct slow_source *source)
{
	uint64_t sum = 0;

	for (uint32_t cpu = 0; cpu < aggregator_settings(session->aggregator)->cpu_count; cpu++)
		sum += source->hits[cpu].count;
	return sum;
}

static uint64_t hits_made(struct session *session, struct slow_source *source)
{
	uint64_t sum = 0;

	error_ignore(registry_refresh_counts(session->tracefs, &source->begins));
	array_for_each(probe, &source->begins)
		sum += probe->hits + probe->missed;
	return sum;
}

static struct error *attach(struct session *session, void *state)
{
	struct slow_source *source = state;
	uint64_t seen;

	TRY(aggregator_map_array(session->aggregator, session->skeleton->maps.slow_path_hits,
				 (void **)&source->hits));
	TRY(attach_event(session, END_EVENT, session->skeleton->progs.lp_slow_end,
			 &source->end_fd));
	TRY(attach_event(session, BEGIN_EVENT, session->skeleton->progs.lp_slow_begin,
			 &source->begin_fd));
	/* The kernel's count is read last here, and first later: no race looks like a miss. */
	seen = hits_seen(session, source);
	source->missed_before = subtract_capped(hits_made(session, source), seen);
	return NULL;
}

static void update_misses(struct session *session, struct slow_source *source)
{
	uint64_t made = hits_made(session, source);

	source->missed = subtract_capped(made, hits_seen(session, source) + source->missed_before);
}

static void detach(struct session *session, void *state)
{
	struct slow_source *source = state;

	if (session->stop_ns && source->begin_fd >= 0)
		update_misses(session, source);
	close_descriptor(&source->begin_fd);
	close_descriptor(&source->end_fd);
}

static void record(struct session *session, void *state, _unused_ const struct snapshot *snapshot,
		   struct recording *recording)
{
	struct slow_source *source = state;

	if (!session->stop_ns)
		update_misses(session, source);
	array_for_each(type, &source->types)
		recording_add_type(recording, *type);
	array_for_each(text, &source->unseen)
		recording_add_note(recording, REC_NOTE_UNSEEN, *text);
	if (kernel_is_realtime(session_kernel(session)))
		recording_add_note(recording, REC_NOTE_UNSEEN,
				   "a writer's wait for readers to leave");
	recording_add_note(recording, REC_NOTE_PLAIN,
			   "With kprobes, spinning on a lock that can sleep counts as sleeping.");
	recording_add_loss(recording,
			   (struct rec_loss){ "begins",
					      "waits began while another probe or BPF program ran",
					      NULL, source->missed });
}

static void free_source(void *state)
{
	struct slow_source *source = state;

	slow_functions_free(&source->functions);
	probe_list_free(&source->begins);
	strings_free(&source->types);
	strings_free(&source->unseen);
	free(source);
}

const struct source_ops slow_path_source = {
	.prepare = prepare,
	.attach = attach,
	.detach = detach,
	.record = record,
	.free = free_source,
};
