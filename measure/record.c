#include "measure/record.h"

#include "measure/cgroups.h"
#include "measure/filters.h"
#include "measure/sampler.h"
#include "measure/timeline.h"
#include "measure/worst.h"
#include "recording/merge.h"
#include "util/clock.h"
#include "util/file.h"

#define RECORD_ATTEMPTS 3

static const struct {
	const char *kind, *what;
	bool full; /* a larger table would fix it */
} losses[COUNTER_COUNT] = {
	[LOST_CONTEXT] = { "contexts", "waits were not timed: too many tasks", true },
	[LOST_DEPTH] = { "depth", "waits were not timed: they nested too deep", false },
	[LOST_BEGIN] = { "begins", "waits began while another was being noted", false },
	[LOST_END] = { "ends", "waits were not timed: their end was not seen", false },
	[LOST_USER_ROW] = { "user-rows", "waits in processes found no row", true },
	[LOST_STACK] = { "stacks", "waits have no stack", true },
	[LOST_CACHE] = { "caches", "waits have no slab cache", true },
	[LOST_INSTANCE] = { "instances", "waits have no instance", true },
	[LOST_TASK] = { "tasks", "waits have no task", true },
	[LOST_CGROUP] = { "cgroups", "waits have no cgroup", true },
	[LOST_HOLDER] = { "holders", "holders were not kept", true },
	[LOST_SCOPE_PATH] = { "scopes", "calls have no waits beneath them", true },
};

static bool read_kernel(void *aggregator, uint64_t address, void *into, size_t size)
{
	return aggregator_read_kernel(aggregator, address, into, size);
}

static bool wants_row(void *data, const struct row_info *info)
{
	const struct session *session = data;

	return filters_pass_row(&session->options->filters, info);
}

static void describe_row(void *data, const struct row *row, struct row_info *info)
{
	struct session *session = data;

	array_for_each(source, &session->sources)
		if (source->ops->describe_row)
			source->ops->describe_row(session, source->state, row, info);
}

static void describe_stack(void *data, uint32_t space, uint32_t stack, struct frame_list *frames)
{
	struct session *session = data;

	array_for_each(source, &session->sources)
		if (source->ops->describe_stack)
			source->ops->describe_stack(session, source->state, space, stack, frames);
}

void session_prepare_analysis(struct session *session)
{
	static const struct analysis_ops ops = { wants_row, describe_row, describe_stack };
	struct kernel_reader reader = { "", read_kernel, program_code_list, session->aggregator };

	session->symbolizer = symbolizer_new(reader, &session->options->paths);
	session->analysis = (struct analysis){ session->symbolizer, &ops, session,
					       .selects_by_name = filters_need_names(
						       &session->options->filters) };
}

void session_snapshot(struct session *session, uint64_t time_ns, struct snapshot *snapshot)
{
	_array_ struct long_wait_list ended = {};

	array_for_each(source, &session->sources)
		if (source->ops->before_snapshot)
			source->ops->before_snapshot(session, source->state);
	snapshot->process_ns = clock_process_ns() - session->process_start_ns;
	/* First, so that each of them is in the snapshot. */
	worst_take(session, &ended);
	snapshot_take(session->aggregator, time_ns, snapshot);
	timeline_observe(session, snapshot, &ended);
	sampler_observe(session, snapshot);
	array_for_each(event, &session->scope_events)
		array_push(&snapshot->scope_events, *event ? xstrdup(*event) : NULL);
	array_for_each(entry, &snapshot->shares) {
		const struct share *share = &entry->share;
		const char *path = entry->table != TABLE_INSTANCES && share->id
					   ? cgroup_path(session->cgroups, share)
					   : NULL;

		if (path && map_add(&snapshot->cgroup_paths, &share->id, sizeof(share->id)))
			*map_slot(&snapshot->cgroup_paths, &share->id, sizeof(share->id)) =
				xstrdup(path);
	}
}

void session_analyse(struct session *session, struct snapshot *snapshot)
{
	session->analysis.offers_spin_holders =
		!session->options->spin_holders &&
		session_has_tracepoint(session, "contended_release");
	module_log_take(session->aggregator, &snapshot->modules);
	analysis_update(&session->analysis, snapshot);
	snapshot_reject_rows(session->aggregator, snapshot);
}

void session_forget_rows(struct session *session)
{
	analysis_forget(&session->analysis);
	map_free(&session->rows_seen);
	map_free(&session->stacks_seen);
	session->rows_seen = session->stacks_seen = (struct map){};
}

static void record_losses(const struct session *session, struct record_job *job)
{
	_free_ char *larger = xasprintf("try --map-scale %u", 4 * session->map_scale);
	const char *hint = 4 * session->map_scale <= SESSION_MAP_SCALE_MAX
				   ? larger
				   : "raise --map-scale, or narrow the run with a filter";

	recording_add_loss(job->recording,
			   (struct rec_loss){ "rows", "waits are in the total, but under no lock",
					      hint, timing_count(&job->snapshot->unlisted) });
	for (size_t i = 0; i < COUNTER_COUNT; i++)
		recording_add_loss(job->recording,
				   (struct rec_loss){ losses[i].kind, losses[i].what,
						      losses[i].full ? hint : NULL,
						      job->snapshot->counters[i] });
}

static void record_programs(const struct session *session, struct record_job *job)
{
	_free_ char *stats = file_read_line("/proc/sys/kernel/bpf_stats_enabled");
	_array_ struct descriptor_list fds = {};
	struct bpf_prog_info info;

	aggregator_program_fds(session->aggregator, &fds);
	array_for_each(fd, &fds) {
		_free_ char *tag = NULL;

		if (!program_info(*fd, &info))
			continue;
		tag = program_tag(info.tag);
		recording_add_program(job->recording,
				      (struct rec_program){
					      .name = info.name,
					      .tag = tag,
					      .type = libbpf_bpf_prog_type_str(info.type),
					      .id = info.id,
					      .xlated_bytes = info.xlated_prog_len,
					      .jited_bytes = info.jited_prog_len,
					      .verified_instructions = info.verified_insns,
					      .has_stats = info.run_cnt || str_equal(stats, "1"),
					      .run_count = info.run_cnt,
					      .run_time_ns = info.run_time_ns,
					      .recursion_misses = info.recursion_misses,
				      });
	}
}

static struct rec_cost cost_of(const struct session *session, const struct snapshot *snapshot)
{
	return (struct rec_cost){
		.known = true,
		.cpu_ns = snapshot->counting_ns + snapshot->stacks_ns + snapshot->process_ns,
		.counting_ns = snapshot->counting_ns,
		.stacks_ns = snapshot->stacks_ns,
		.budget_ppm = aggregator_settings(session->aggregator)->budget_ppm,
	};
}

static void record_caveats(struct session *session, struct recording *recording)
{
	if (kernel_kallsyms(session_kernel(session))->hidden)
		recording_add_note(
			recording, REC_NOTE_PLAIN,
			"kernel.kptr_restrict hides the kernel's symbols, so callers and most locks have no names. Set it to 1.");
	if (analysis_is_hasty(&session->analysis))
		recording_add_note(
			recording, REC_NOTE_PLAIN,
			"Naming did not finish: some locks have only an address, and some callers no line.");
	if (symbolizer_saw_modules_change(session->symbolizer))
		recording_add_note(
			recording, REC_NOTE_PLAIN,
			"Modules were loaded or unloaded during the run. Locks and callers in those that left may have only an address.");
}

static struct recording *make_recording(struct session *session, struct snapshot *snapshot)
{
	struct record_job job = { &session->analysis, snapshot, .recording = recording_new() };

	recording_set_origin(job.recording, session->part_start_ns, snapshot->time_ns,
			     session->options->argv);
	job.recording->origin.source = session->wait_source;
	job.recording->cost = cost_of(session, snapshot);
	filters_record(&session->options->filters, job.recording);
	session_analyse(session, snapshot);
	sampler_record_rows(session, &job);
	record_holders(&job);
	sampler_record(session, &job);
	record_losses(session, &job);
	array_for_each(text, &session->unseen)
		recording_add_note(job.recording, REC_NOTE_UNSEEN, *text);
	array_for_each(source, &session->sources)
		if (source->ops->record)
			source->ops->record(session, source->state, snapshot, job.recording);
	worst_record(session, &job);
	timeline_record(session, &job);
	record_programs(session, &job);
	record_caveats(session, job.recording);
	recording_finish(job.recording);
	map_free_values(&job.rows);
	return job.recording;
}

struct recording *record_snapshot(struct session *session, struct snapshot *snapshot)
{
	struct recording *recording = make_recording(session, snapshot);

	/* A module that changed while its files were being read may have given a wrong name. */
	for (int i = 1; i < RECORD_ATTEMPTS && session_follow_modules(session); i++) {
		recording_free(recording);
		session_forget_rows(session);
		recording = make_recording(session, snapshot);
	}
	return recording;
}

struct error *session_record(struct session *session, struct recording **recording)
{
	_cleanup_(snapshot_free) struct snapshot snapshot = {};
	_recording_ struct recording *all = NULL;

	if (!session->stop_ns)
		session_snapshot(session, clock_now_ns(), &snapshot);
	all = record_snapshot(session, session->stop_ns ? &session->last : &snapshot);
	symbolizer_hurry(session->symbolizer, false);
	*recording = session->collected ? recording_since(all, session->collected) : take(all);
	return NULL;
}

struct error *session_record_unnamed(struct session *session, struct recording **recording)
{
	symbolizer_hurry(session->symbolizer, true);
	return session_record(session, recording);
}
