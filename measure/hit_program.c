#include "measure/hit_program.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/param.h>

#include "bpf/attach.h"
#include "bpf/memory_map.h"
#include "bpf/refusal.h"
#include "measure/hit_taps.h"
#include "measure/task_filters.h"
#include "probe/registry.h"
#include "util/log.h"

#define KERNEL_SLOTS 2
#define PREEMPTIBLE_SLOTS 16
#define CALLS 16384
#define TALLY_MEMORY (16 << 20)
#define HASH_ENTRY_OVERHEAD 64

struct hit_program {
	const struct hit_request *request;
	const struct tracefs *tracefs;
	struct hit_tables tables;
	struct aggregator *aggregator;
	struct lprobe *skeleton;
	struct cgroup_names *cgroups;
	struct link_list watchers;
	struct taps *taps; /* for each group */
	struct hit_layout *layouts;
	const struct hit_counts *counts;
	const struct awaited_module *modules;
	int64_t skipped_before;
	uint64_t missed;
};

static bool has_groups_in(const struct hit_tables *tables, bool program)
{
	return array_any(group, &tables->groups, group->layout.in_program == program);
}

static uint32_t tally_count(const struct hit_program *program, size_t value_size)
{
	const struct hit_tables *tables = &program->tables;

	if (!program->request->keys->count)
		return tables->groups.count * aggregator_settings(program->aggregator)->cpu_count;
	return TALLY_MEMORY / (value_size + HASH_ENTRY_OVERHEAD) *
	       MAX(program->request->map_scale, 1);
}

static void size_maps(struct hit_program *program)
{
	uint32_t cpus = aggregator_settings(program->aggregator)->cpu_count;
	const typeof(program->skeleton->maps) *maps = &program->skeleton->maps;
	struct hit_tables *tables = &program->tables;
	struct hit_settings *settings = &tables->settings;
	size_t tally_size = sizeof(struct hit_tally) + settings->key_size;

	settings->slots_per_cpu = has_groups_in(tables, true) ? PREEMPTIBLE_SLOTS : KERNEL_SLOTS;
	use_map(maps->hit_slots, cpus * settings->slots_per_cpu);
	use_map(maps->hit_fields, tables->fields.count);
	use_map(maps->hit_tests, HIT_TESTS);
	use_map(maps->hit_layouts, tables->groups.count);
	use_map(maps->hit_counts, cpus * tables->groups.count);
	use_map(maps->awaited_modules, tables->modules.count);
	use_map(maps->hit_output, cpus);
	use_map(maps->hit_calls, settings->call_size ? CALLS : 0);
	use_map(maps->hit_tallies, settings->key_size ? tally_count(program, tally_size) : 0);
	bpf_map__set_value_size(maps->hit_calls,
				MAX(settings->call_size, offsetof(struct hit_record, rest)));
	bpf_map__set_value_size(maps->hit_tallies, tally_size);
	/* Nothing removes a program's calls that never return, so the oldest make room. */
	if (settings->call_size && !has_groups_in(tables, false))
		bpf_map__set_type(maps->hit_calls, BPF_MAP_TYPE_LRU_HASH);
	memcpy(program->skeleton->rodata->hit_setting_words, settings, sizeof(*settings));
}

static struct error *fill_map(struct hit_program *program, const struct bpf_map *map,
			      const void *items, size_t count, const void **mapped)
{
	void *memory;

	TRY(aggregator_map_array(program->aggregator, map, &memory));
	if (count)
		memcpy(memory, items, count * bpf_map__value_size(map));
	if (mapped)
		*mapped = memory;
	return NULL;
}

static struct error *fill_maps(struct hit_program *program)
{
	const typeof(program->skeleton->maps) *maps = &program->skeleton->maps;
	const struct hit_tables *tables = &program->tables;

	TRY(fill_map(program, maps->hit_fields, tables->fields.items, tables->fields.count, NULL));
	TRY(fill_map(program, maps->hit_tests, tables->tests, HIT_TESTS, NULL));
	TRY(aggregator_map_array(program->aggregator, maps->hit_layouts,
				 (void **)&program->layouts));
	TRY(fill_map(program, maps->hit_counts, NULL, 0, (const void **)&program->counts));
	return fill_map(program, maps->awaited_modules, tables->modules.items,
			tables->modules.count, (const void **)&program->modules);
}

static struct error *load(struct hit_program *program, struct kernel *kernel)
{
	const struct session_filters *tasks = program->request->tasks;
	struct bpf_link *link;

	TRY(check_bpf_usable());
	TRY(aggregator_open(0, &program->aggregator));
	program->skeleton = aggregator_skeleton(program->aggregator);
	if (tasks->cgroups.count)
		program->cgroups = cgroup_names_new(program->skeleton);
	TRY(task_filters_prepare(tasks, program->aggregator));
	use_program(program->skeleton->progs.lp_hit);
	if (program->tables.modules.count)
		use_program(program->skeleton->progs.lp_awaited_module);
	size_maps(program);
	TRY(aggregator_load(program->aggregator, kernel_btf(kernel)));
	TRY(fill_maps(program));
	if (has_groups_in(&program->tables, false))
		layout_describe(program->aggregator, kernel);
	if (program->tables.modules.count) {
		TRY(program_attach(program->skeleton->progs.lp_awaited_module, &link));
		array_push(&program->watchers, link);
	}
	return task_filters_start(tasks, program->aggregator, program->cgroups, &program->watchers);
}

struct error *hit_program_open(const struct hit_request *request, struct kernel *kernel,
			       const struct tracefs *tracefs, struct temp_probes *temp_probes,
			       struct hit_program **opened)
{
	_cleanup_(hit_program_closep) struct hit_program *program = xcalloc(1, sizeof(*program));
	struct hit_tables *tables = &program->tables;

	program->request = request;
	program->tracefs = tracefs;
	TRY(hit_tables_make(request, kernel, tables));
	program->taps = xcalloc(tables->groups.count, sizeof(*program->taps));
	TRY(load(program, kernel));
	for (uint32_t id = 0; id < tables->groups.count; id++) {
		struct hit_group *group = &tables->groups.items[id];
		struct error *err = taps_attach(&(struct tapping){ request, program->aggregator,
								   kernel, tracefs, temp_probes },
						group, id, &program->taps[id]);

		if (err)
			return error_wrap(err, "cannot read %s", group->event.name);
		program->layouts[id] = group->layout;
		temp_probes_note_reader(temp_probes, group->items[0]);
	}
	*opened = take(program);
	return NULL;
}

void hit_program_close(struct hit_program *program)
{
	if (!program)
		return;
	for (size_t id = 0; program->taps && id < program->tables.groups.count; id++) {
		taps_close(&program->taps[id]);
		probe_list_free(&program->taps[id].kprobes);
	}
	array_for_each(link, &program->watchers)
		bpf_link__destroy(*link);
	array_free(&program->watchers);
	cgroup_names_free(program->cgroups);
	aggregator_close(program->aggregator);
	hit_tables_free(&program->tables);
	free(program->taps);
	free(program);
}

struct hit_tables *hit_program_tables(struct hit_program *program)
{
	return &program->tables;
}

void hit_program_set_output(int cpu, int fd, void *context)
{
	const struct hit_program *program = context;

	bpf_map_update_elem(bpf_map__fd(program->skeleton->maps.hit_output), &cpu, &fd, BPF_ANY);
}

int hit_program_tallies(const struct hit_program *program)
{
	return bpf_map__fd(program->skeleton->maps.hit_tallies);
}

struct hit_counts hit_program_counts(const struct hit_program *program, size_t layout)
{
	size_t cpus = aggregator_settings(program->aggregator)->cpu_count;
	size_t first = layout == SIZE_MAX ? 0 : layout * cpus;
	size_t end = layout == SIZE_MAX ? program->tables.groups.count * cpus : first + cpus;
	struct hit_counts sum = {};

	for (const struct hit_counts *each = program->counts + first; each < program->counts + end;
	     each++) {
		sum.runs += each->runs;
		sum.own += each->own;
		sum.begun += each->begun;
		sum.ended += each->ended;
		sum.lost += each->lost;
		sum.unkeyed += each->unkeyed;
	}
	return sum;
}

/* The kernel counts a kprobe's hit also where it runs no program, as within another program. */
static int64_t kprobe_hits(const struct hit_program *program)
{
	_cleanup_(probe_list_free) struct probe_list all = {};
	int64_t hits = 0;

	for (size_t id = 0; id < program->tables.groups.count; id++)
		array_for_each(probe, &program->taps[id].kprobes)
			array_push(&all, probe_copy(probe));
	if (all.count)
		error_ignore(registry_refresh_counts(program->tracefs, &all));
	array_for_each(probe, &all)
		hits += (int64_t)(probe->hits + probe->missed);
	return hits;
}

/* Newer kernels count that for each program, which is all there is for a tracepoint. */
static uint64_t recursion_misses(const struct hit_program *program)
{
	_array_ struct descriptor_list fds = {};
	struct bpf_prog_info info;
	uint64_t misses = 0;

	aggregator_program_fds(program->aggregator, &fds);
	array_for_each(fd, &fds)
		if (program_info(*fd, &info) && info.type == BPF_PROG_TYPE_TRACEPOINT)
			misses += info.recursion_misses;
	return misses;
}

static void set_counting(struct hit_program *program, bool counting)
{
	__atomic_store_n(&aggregator_memory(program->aggregator)->globals->counting, counting,
			 __ATOMIC_SEQ_CST);
}

/* The kernel's count is read last here, and first at the end, so that no race looks like a miss. */
void hit_program_start(struct hit_program *program)
{
	int64_t runs = (int64_t)hit_program_counts(program, SIZE_MAX).runs;

	program->skipped_before = kprobe_hits(program) - runs;
	program->missed = recursion_misses(program);
	set_counting(program, true);
}

void hit_program_stop(struct hit_program *program)
{
	int64_t skipped;

	set_counting(program, false);
	program->missed = recursion_misses(program) - program->missed;
	skipped = kprobe_hits(program) - program->skipped_before;
	skipped -= (int64_t)hit_program_counts(program, SIZE_MAX).runs;
	program->missed += MAX(skipped, 0);
	hit_program_tick(program);
}

uint64_t hit_program_missed(const struct hit_program *program)
{
	return program->missed;
}

void hit_program_tick(struct hit_program *program)
{
	for (size_t id = 0; id < program->tables.groups.count; id++) {
		const struct hit_group *group = &program->tables.groups.items[id];
		size_t module = group->layout.module;

		if (!module || !program->modules[module - 1].was_other ||
		    !program->taps[id].fds.count)
			continue;
		taps_close(&program->taps[id]);
		log_warning("%s is disarmed: %s was loaded as another build", group->event.name,
			    group->items[0]->module);
	}
}
