/* What a recording says about its own measuring: what was dropped, and which programs ran. */
#include "analysis/record.h"
#include "bpf/attach.h"
#include "util/file.h"

static const struct {
	const char *kind, *what;
	bool full; /* a larger table would fix it */
} losses[COUNTER_COUNT] = {
	[LOST_CONTEXT] = { "contexts", "waits were not timed: too many tasks", true },
	[LOST_DEPTH] = { "depth", "waits were not timed: they nested too deep", false },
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

void record_losses(struct record_job *job)
{
	_free_ char *larger = xasprintf("try --map-scale %u", 4 * job->session->map_scale);
	const char *hint = 4 * job->session->map_scale <= SESSION_MAP_SCALE_MAX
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

void record_programs(struct record_job *job)
{
	_free_ char *stats = file_read_line("/proc/sys/kernel/bpf_stats_enabled");
	_array_ struct descriptor_list fds = {};
	struct bpf_prog_info info;

	aggregator_program_fds(job->session->aggregator, &fds);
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
