#include <bpf/btf.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "bpf/cpu_counters.h"
#include "bpf/memory_map.h"
#include "bpf/refusal.h"
#include "measure/cgroups.h"
#include "measure/filters.h"
#include "measure/read_ahead.h"
#include "measure/record.h"
#include "measure/sampler.h"
#include "measure/task_filters.h"
#include "measure/timeline.h"
#include "measure/uprobe_guard.h"
#include "measure/worst.h"
#include "probe/registry.h"
#include "util/clock.h"
#include "util/interrupt.h"
#include "util/log.h"

/* The tables double for each doubling of the CPUs beyond this. */
#define CPUS_PER_SCALE 16
#define DEFAULT_SCALE_MAX 8
/* Each process has stacks and locks of its own. */
#define USER_SCALE 4

void session_options_free(struct session_options *options)
{
	strings_free(&options->probes);
	strings_free(&options->waits);
	task_filters_free(&options->filters);
	strings_free(&options->filters.types);
	strings_free(&options->filters.locks);
	strings_free(&options->filters.callers);
}

struct kernel *session_kernel(struct session *session)
{
	return symbolizer_kernel(session->symbolizer);
}

bool session_follow_modules(struct session *session)
{
	struct module_log modules;

	module_log_take(session->aggregator, &modules);
	return symbolizer_follow_modules(session->symbolizer, &modules);
}

struct error *session_temp_probes(struct session *session, struct temp_probes **temp_probes)
{
	if (!session->tracefs)
		TRY(tracefs_open(&session->tracefs));
	if (!session->temp_probes)
		TRY(temp_probes_new(session->tracefs, &session->temp_probes));
	*temp_probes = session->temp_probes;
	return NULL;
}

void session_keep_link(struct session *session, struct bpf_link *link)
{
	array_push(&session->links, link);
}

struct error *session_attach(struct session *session, const struct bpf_program *program)
{
	struct bpf_link *link;

	TRY(program_attach(program, &link));
	session_keep_link(session, link);
	return NULL;
}

bool session_has_tracepoint(struct session *session, const char *name)
{
	_free_ char *type = xasprintf("btf_trace_%s", name);
	struct map_entry *known = map_find(&session->tracepoints, name, strlen(name));
	const struct btf *btf;
	bool found;

	if (known)
		return known->value;
	btf = kernel_btf(session_kernel(session));
	found = btf && btf__find_by_name_kind(btf, type, BTF_KIND_TYPEDEF) > 0;
	*map_slot(&session->tracepoints, name, strlen(name)) = found ? session : NULL;
	return found;
}

uint64_t session_rate_exceeded(const struct session *session, struct rate_watch *watch,
			       uint64_t hits)
{
	uint64_t now = clock_now_ns(), since = watch->time_ns ?: session->start_ns, rate;

	if (!session->options->max_rate || now - since < SESSION_TICK_MS * NS_PER_MS / 2)
		return 0;
	rate = (uint64_t)((double)(hits - watch->hits) * NS_PER_S / (double)(now - since));
	*watch = (struct rate_watch){ hits, now };
	return rate > session->options->max_rate ? rate : 0;
}

static uint32_t choose_scale(uint64_t asked)
{
	long cpus = sysconf(_SC_NPROCESSORS_ONLN);
	uint32_t scale = 1;

	while (asked ? scale < asked
		     : scale < DEFAULT_SCALE_MAX && (long)scale * CPUS_PER_SCALE < cpus)
		scale *= 2;
	return scale;
}

static bool matches_any(const struct probe *probe, const struct strings *patterns)
{
	array_for_each(pattern, patterns)
		if (probe_matches(probe, *pattern))
			return true;
	return false;
}

static struct error *check_patterns_match(const struct session *session)
{
	array_for_each(pattern, &session->options->probes) {
		bool found = false;

		array_for_each(probe, &session->probes)
			found |= probe_matches(probe, *pattern);
		if (!found)
			return error_hint(
				error_new(ERROR_NOT_FOUND, "no placed probe matches %s", *pattern),
				"`lprobe list` shows them, and `lprobe add` places one");
	}
	return NULL;
}

/* Waits can be measured without tracefs; then there are no probes either. */
static struct error *select_probes(struct session *session)
{
	const struct session_options *options = session->options;
	_cleanup_(probe_list_free) struct probe_list all = {};
	struct temp_probes *temp_probes;
	struct error *err = session_temp_probes(session, &temp_probes);

	if (!err && options->probes.count)
		err = registry_list(session->tracefs, session_kernel(session), false, &all);
	if (err && options->probes_required)
		return err;
	if (err && options->probes.count)
		log_note("counting no probes: %s", err->message);
	error_ignore(err);
	array_for_each(probe, &all)
		if (matches_any(probe, &options->probes))
			array_push(&session->probes, probe_copy(probe));
	return options->probes_required ? check_patterns_match(session) : NULL;
}

static struct error *prepare_sources(struct session *session)
{
	for (const struct source_ops *const *ops = session_sources; *ops; ops++) {
		void *state = NULL;
		struct error *err = (*ops)->prepare(session, &state);

		if (state)
			array_push(&session->sources, (struct source){ *ops, state });
		if (err)
			return err;
	}
	if (!session->wait_source)
		return error_hint(error_new(ERROR_UNSUPPORTED,
					    "this kernel has no lock contention tracepoints"),
				  "they came with Linux 5.19; --source kprobe does without them");
	return NULL;
}

static void *read_symbols(void *kernel)
{
	kallsyms_at(kernel_kallsyms(kernel), (struct address){}, NULL);
	kallsyms_unique(kernel_kallsyms(kernel), NULL, "_stext");
	return NULL;
}

/* Both take the kernel a while, and the loading does not touch the kernel object. */
static struct error *load_beside_symbols(struct session *session)
{
	const struct btf *types = kernel_btf(session_kernel(session));
	pthread_t reader;
	bool started = !pthread_create(&reader, NULL, read_symbols, session_kernel(session));
	struct error *err = aggregator_load(session->aggregator, types);

	symbolizer_prepare(session->symbolizer, types);
	if (started)
		pthread_join(reader, NULL);
	return err;
}

struct program_list {
	ARRAY_OF(struct bpf_program *);
};

/* The programs that stay attached until the session is closed. */
static void choose_watchers(struct session *session, struct program_list *watchers)
{
	array_push(watchers, session->skeleton->progs.lp_task_free);
	if (session_has_tracepoint(session, "module_load")) {
		array_push(watchers, session->skeleton->progs.lp_module_load);
		array_push(watchers, session->skeleton->progs.lp_module_free);
	}
	array_for_each(program, watchers)
		use_program(*program);
}

static struct error *load(struct session *session)
{
	_array_ struct program_list watchers = {};
	struct module_log modules;

	TRY(check_bpf_usable());
	TRY(aggregator_open(session->map_scale, &session->aggregator));
	session->skeleton = aggregator_skeleton(session->aggregator);
	session_prepare_analysis(session);
	session->cgroups = cgroup_names_new(session->skeleton);
	if (session->options->renews)
		aggregator_settings(session->aggregator)->bank_count = BANKS;
	/* Which waits count must never rest on an estimate. */
	if (!session->options->filters.callers.count)
		aggregator_settings(session->aggregator)->budget_ppm = session->options->budget_ppm;
	TRY(filters_configure(session));
	TRY(select_probes(session));
	module_preload(kernel_module(session_kernel(session), NULL));
	TRY(interrupt_check());
	TRY(prepare_sources(session));
	sampler_prepare(session);
	layout_choose_functions(session->aggregator, kernel_btf(session_kernel(session)));
	choose_watchers(session, &watchers);
	TRY(interrupt_check());
	TRY(load_beside_symbols(session));
	TRY(interrupt_check());
	array_for_each(program, &watchers) {
		struct bpf_link *link;

		TRY(program_attach(*program, &link));
		array_push(&session->watchers, link);
	}
	module_log_take(session->aggregator, &modules);
	symbolizer_start(session->symbolizer, &modules);
	layout_describe(session->aggregator, session_kernel(session));
	return task_filters_start(&session->options->filters, session->aggregator, session->cgroups,
				  &session->watchers);
}

struct error *session_open(const struct session_options *options, struct session **opened)
{
	_cleanup_(session_closep) struct session *session = xcalloc(1, sizeof(*session));

	session->options = options;
	session->map_scale = choose_scale(options->map_scale) *
			     (options->user && !options->map_scale ? USER_SCALE : 1);
	TRY(load(session));
	array_for_each(source, &session->sources)
		if (source->ops->plan)
			TRY(source->ops->plan(session, source->state));
	*opened = take(session);
	return NULL;
}

const struct strings *session_unseen(const struct session *session)
{
	return &session->unseen;
}

static void set_counting(struct session *session, bool counting)
{
	__atomic_store_n(&aggregator_memory(session->aggregator)->globals->counting, counting,
			 __ATOMIC_SEQ_CST);
}

struct error *session_start(struct session *session)
{
	array_for_each(source, &session->sources) {
		TRY(interrupt_check());
		if (source->ops->attach)
			TRY(source->ops->attach(session, source->state));
	}
	TRY(interrupt_check());
	sampler_start(session);
	session->process_start_ns = clock_process_ns();
	session->part_start_ns = session->start_ns = clock_now_ns();
	set_counting(session, true);
	return NULL;
}

void session_tick(struct session *session)
{
	_cleanup_(snapshot_free) struct snapshot snapshot = {};
	_array_ struct long_wait_list ended = {};

	if (session->stop_ns)
		return;
	array_for_each(source, &session->sources)
		if (source->ops->tick)
			source->ops->tick(session, source->state);
	worst_take(session, &ended);
	cpu_counters_collect(session->aggregator);
	timeline_tick(session, &ended);
	sampler_tick(session);
	if (session->options->renews)
		filters_tick(session);
	read_cgroups_ahead(session);
	if (!session->analysis.selects_by_name) {
		read_rows_ahead(session);
		return;
	}
	snapshot_take(session->aggregator, clock_now_ns(), &snapshot);
	session_analyse(session, &snapshot);
}

void session_progress(struct session *session, uint64_t *waits, uint64_t *wait_ns)
{
	const struct row *rows = aggregator_memory(session->aggregator)->rows;
	uint32_t id = 0;

	cpu_counters_collect(session->aggregator);
	*waits = *wait_ns = 0;
	do {
		/* Until they are described, a process's waits may be idleness. */
		if (rows[id].rejected ||
		    (rows[id].key.space && !analysis_row(&session->analysis, id)))
			continue;
		*waits += timing_count(&rows[id].waits);
		*wait_ns += rows[id].waits.total_ns;
	} while ((id = table_next_id(session->aggregator, TABLE_ROWS, id)));
}

static void detach(struct session *session)
{
	if (session->detached)
		return;
	session->detached = true;
	uprobe_guard_end(session->uprobe_guard);
	array_for_each(source, &session->sources)
		if (source->ops->detach)
			source->ops->detach(session, source->state);
	array_for_each(link, &session->links)
		bpf_link__destroy(*link);
}

void session_freeze(struct session *session)
{
	if (session->stop_ns)
		return;
	set_counting(session, false);
	session->stop_ns = clock_now_ns();
	session->analysis.ended = true;
	session_snapshot(session, session->stop_ns, &session->last);
}

void session_stop(struct session *session)
{
	session_freeze(session);
	detach(session);
}

void session_close(struct session *session)
{
	if (!session)
		return;
	worst_clear(session);
	sampler_free(session->sampler);
	detach(session);
	array_for_each(source, &session->sources)
		if (source->ops->free)
			source->ops->free(source->state);
	uprobe_guard_free(session->uprobe_guard);
	array_for_each(link, &session->watchers)
		bpf_link__destroy(*link);
	strings_free(&session->unseen);
	array_free(&session->sources);
	array_free(&session->links);
	array_free(&session->watchers);
	array_free(&session->scope_events);
	probe_list_free(&session->probes);
	snapshot_free(&session->last);
	timeline_clear(session);
	recording_free(session->collected);
	map_free(&session->tracepoints);
	session_forget_rows(session);
	cgroup_names_free(session->cgroups);
	if (session->temp_probes)
		temp_probes_free(session->temp_probes);
	if (session->tracefs)
		tracefs_close(session->tracefs);
	symbolizer_free(session->symbolizer);
	aggregator_close(session->aggregator);
	free(session);
}
