#include "measure/task_filters.h"

#include <inttypes.h>
#include <unistd.h>

#include "symbols/user/process.h"
#include "symbols/user/process_tree.h"
#include "util/file.h"

struct error *number_filter_add(struct number_filter *filter, const char *option, uint64_t value)
{
	if (filter->count == FILTER_VALUES)
		return error_hint(
			error_usage("--%s takes at most %d values", option, FILTER_VALUES),
			"--cgroup selects any number of tasks");
	filter->values[filter->count++] = value;
	return NULL;
}

static struct error *add_tasks(struct number_filter *filter, const char *option,
			       const struct session_numbers *ids, bool processes)
{
	array_for_each(id, ids) {
		if (*id && !file_exists("/proc/%" PRIu64, *id))
			return error_hint(error_new(ERROR_NOT_FOUND,
						    "--%s %" PRIu64 ": there is no such task",
						    option, *id),
					  "`ps -eL` lists them");
		TRY(number_filter_add(filter, option,
				      processes && *id ? (uint64_t)process_of_thread((pid_t)*id)
						       : *id));
	}
	return NULL;
}

bool task_filters_given(const struct session_filters *filters)
{
	return filters->pids.count || filters->children || filters->tids.count ||
	       filters->cpus.count || filters->cgroups.count;
}

void task_filters_free(struct session_filters *filters)
{
	array_free(&filters->pids);
	array_free(&filters->tids);
	array_free(&filters->cpus);
	strings_free(&filters->cgroups);
}

struct error *task_filters_prepare(const struct session_filters *filters,
				   struct aggregator *aggregator)
{
	struct settings *settings = aggregator_settings(aggregator);
	const struct lprobe *skeleton = aggregator_skeleton(aggregator);

	TRY(add_tasks(&settings->filters[FILTER_PIDS], "pid", &filters->pids, true));
	TRY(add_tasks(&settings->filters[FILTER_TIDS], "tid", &filters->tids, false));
	if (filters->cgroups.count > FILTER_VALUES)
		return error_usage("--cgroup takes at most %d values", FILTER_VALUES);
	settings->cgroup_count = filters->cgroups.count;
	if (filters->cgroups.count)
		use_program(skeleton->progs.lp_cgroup_made);
	use_map(skeleton->maps.descendants,
		filters->children ? PID_LIMIT / DESCENDANTS_PER_PAGE : 0);
	if (filters->children) {
		settings->ancestors = filters->pids.count ? ANCESTORS_LISTED : ANCESTORS_COMMAND;
		use_program(skeleton->progs.lp_process_fork);
	}
	array_for_each(cpu, &filters->cpus)
		if (*cpu >= settings->cpu_count)
			return error_usage("--cpu %" PRIu64 ": this machine's CPUs are 0-%u", *cpu,
					   settings->cpu_count - 1);
	return NULL;
}

static struct error *watch(const struct bpf_program *program, struct link_list *watchers)
{
	struct bpf_link *link;

	TRY(program_attach(program, &link));
	array_push(watchers, link);
	return NULL;
}

/* Marks the children of those that are marked. Returns whether there were any. */
static bool mark_children(uint8_t *marks)
{
	_array_ struct pid_list all = {};
	bool found = false;

	process_list(&all);
	array_for_each(pid, &all) {
		if (!marks[*pid] && *pid != getpid() && marks[process_parent(*pid)]) {
			marks[*pid] = true;
			found = true;
		}
	}
	return found;
}

/* Forks are watched by now, so a pass that finds nothing new has left nobody out. */
static struct error *mark_descendants(struct aggregator *aggregator)
{
	const struct number_filter *pids = &aggregator_settings(aggregator)->filters[FILTER_PIDS];
	uint8_t *marks;

	TRY(aggregator_map_array(aggregator, aggregator_skeleton(aggregator)->maps.descendants,
				 (void **)&marks));
	for (size_t i = 0; i < pids->count; i++)
		marks[pids->values[i]] = pids->values[i] != 0;
	while (pids->count && mark_children(marks))
		continue;
	return NULL;
}

struct error *task_filters_start(const struct session_filters *filters,
				 struct aggregator *aggregator, struct cgroup_names *cgroups,
				 struct link_list *watchers)
{
	const struct aggregator_memory *memory = aggregator_memory(aggregator);
	const struct lprobe *skeleton = aggregator_skeleton(aggregator);
	struct wanted_cgroup *wanted = memory->globals->cgroups;

	for (uint32_t cpu = 0; cpu < aggregator_settings(aggregator)->cpu_count; cpu++)
		memory->cpus[cpu].selected = !filters->cpus.count;
	array_for_each(cpu, &filters->cpus)
		memory->cpus[*cpu].selected = true;
	if (filters->cgroups.count)
		TRY(watch(skeleton->progs.lp_cgroup_made, watchers));
	array_for_each(path, &filters->cgroups)
		TRY(cgroup_find(cgroups, *path, wanted++));
	if (!filters->children)
		return NULL;
	TRY(watch(skeleton->progs.lp_process_fork, watchers));
	return mark_descendants(aggregator);
}
