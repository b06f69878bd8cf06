#include "cli/probing.h"

#include <inttypes.h>
#include <string.h>

#include "cli/target.h"
#include "cli/task_options.h"
#include "measure/task_filters.h"
#include "probe/apply.h"
#include "probe/fetch.h"
#include "probe/registry.h"
#include "probe/tracepoints.h"
#include "symbols/user/process_tree.h"
#include "util/file.h"
#include "util/interrupt.h"
#include "util/log.h"
#include "util/namespaces.h"

const struct option_info probing_options[] = {
	{ "probes", 0, "PATTERN", "the placed probes to read (all, unless a SPEC is given)" },
	{ "filter", 0, "TEST", "only the hits that pass, such as 'count > 4096'" },
	FILE_OPTIONS,
	{ "pid", 'p', "PID,...",
	  "only the hits of these processes, by number or name; a SPEC is looked for in their "
	  "files, and then in the kernel" },
	TASK_OPTIONS("only the hits"),
	{},
};

void probing_free(struct probing *probing)
{
	hit_program_close(probing->program);
	switch_watch_free(probing->switches);
	temp_probes_free(probing->temp_probes);
	probe_list_free(&probing->probes);
	array_for_each(target, &probing->targets)
		target_free(*target);
	array_free(&probing->targets);
	kernel_free(probing->own_kernel);
	tracefs_close(probing->tracefs);
	specs_free(&probing->specs);
	task_filters_free(&probing->tasks);
	*probing = (struct probing){};
}

static struct error *check_filter(const char *filter)
{
	if (!filter || !strstr(filter, "common_pid") || !in_pid_namespace())
		return NULL;
	return error_hint(
		error_usage("--filter: common_pid is a task's number outside this pid namespace"),
		"-p PID keeps the hits of one process");
}

struct error *probing_parse(struct probing *probing, const struct args *args)
{
	struct hit_request *request = &probing->request;

	request->probes = &probing->probes;
	request->tasks = &probing->tasks;
	request->filter = args_value(args, "filter");
	request->paths = search_paths_from_args(args);
	probing->specs.timed = request->slower_ns;
	TRY(check_filter(request->filter));
	TRY(specs_parse(&args->words, &probing->specs));
	return task_filters_parse(args, &probing->tasks);
}

static bool is_wanted(const struct probe *probe, const struct strings *patterns)
{
	return array_any(pattern, patterns, probe_matches(probe, *pattern)) || !patterns->count;
}

static struct error *choose_placed(struct probing *probing, const struct args *args)
{
	_cleanup_(probe_list_free) struct probe_list placed = {};
	_strings_ struct strings patterns = {}, stale = {};
	size_t before = probing->probes.count;

	args_values(args, "probes", ",", &patterns);
	if (args->words.count && !patterns.count)
		return NULL;
	TRY(registry_list(probing->tracefs, probing->kernel, patterns.count, &placed));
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
			array_push(&probing->probes, probe_take(probe));
	if (probing->probes.count > before)
		return NULL;
	return error_hint(error_failed("there is no probe to %s%s",
				       probing->request.keys ? "count" : "trace",
				       patterns.count ? " that matches --probes" : ""),
			  "give a SPEC, or place one with `lprobe add`");
}

/* The SPECs while they are being planned. */
struct planner {
	struct probing *probing;
	const struct args *args;
	struct plan plan;
	size_t programs;       /* the first targets */
	struct target *kernel; /* opened when a SPEC needs it */
	bool found_in_program;
};

static void planner_free(struct planner *planner)
{
	plan_free(&planner->plan);
}

/* A kernel thread has no files, and with -m or -k a process's are not meant. */
static struct error *open_programs(struct planner *planner)
{
	const struct args *args = planner->args;
	struct probing *probing = planner->probing;
	bool named = args_value(args, "exec");
	struct target *target;

	if (named && !probing->tasks.pids.count) {
		TRY(program_target_from_args(args, 0, &target));
		array_push(&probing->targets, target);
	}
	array_for_each(pid, &probing->tasks.pids) {
		if (!named && (args_value(args, "module") || args_value(args, "vmlinux") || !*pid ||
			       process_is_kernel_thread((pid_t)*pid)))
			continue;
		TRY(program_target_from_args(args, (pid_t)*pid, &target));
		array_push(&probing->targets, target);
	}
	planner->programs = probing->targets.count;
	return NULL;
}

static struct error *plan_in_kernel(struct planner *planner, const struct spec *spec)
{
	struct probing *probing = planner->probing;

	if (spec->provider)
		return tracepoints_find(probing->tracefs, spec, &probing->probes);
	if (!planner->kernel) {
		TRY(kernel_target_from_args(planner->args, NEED_RUNNING, &planner->kernel));
		array_push(&probing->targets, planner->kernel);
		probing->kernel = kernel_of_target(planner->kernel);
	}
	return plan_spec(&planner->plan, planner->args, planner->kernel, &probing->specs, spec);
}

static struct error *plan_anywhere(struct planner *planner, const struct spec *spec)
{
	_cleanup_(error_freep) struct error *missing = NULL;
	struct probing *probing = planner->probing;
	struct error *err;
	bool found = false;

	for (size_t i = 0; i < planner->programs; i++) {
		err = plan_spec(&planner->plan, planner->args, probing->targets.items[i],
				&probing->specs, spec);
		if (err && err->code != ERROR_NOT_FOUND)
			return err;
		found |= !err;
		error_keep_first(&missing, err);
	}
	planner->found_in_program |= found;
	if (found || args_value(planner->args, "exec"))
		return found ? NULL : take(missing);
	err = plan_in_kernel(planner, spec);
	if (!err || !missing || err->code != ERROR_NOT_FOUND)
		return err;
	error_free(err);
	return error_hint(take(missing), "the kernel does not have it either");
}

static struct error *plan_all(struct planner *planner)
{
	TRY(open_programs(planner));
	array_for_each(spec, &planner->probing->specs)
		TRY(plan_anywhere(planner, spec));
	return NULL;
}

/* It can take long, and there is nothing to clear up yet: Ctrl-C may simply end the process. */
static struct error *make_plan(struct planner *planner)
{
	const struct probing *probing = planner->probing;
	struct error *err;

	if (array_any(spec, &probing->specs, !spec->provider))
		TRY(dynamic_check(probing->tracefs, probe_kind_from_args(planner->args)));
	/* A wait for another command is told at once. temp_probes_new() deals with any failure. */
	error_ignore(temp_probes_sweep(probing->tracefs));
	TRY(interrupt_check());
	interrupt_allow();
	err = plan_all(planner);
	interrupt_defer();
	return err;
}

static struct error *place_plan(struct probing *probing, struct plan *plan)
{
	array_for_each(event, &plan->events)
		array_for_each(probe, &event->probes)
			probe_fetch_for_filter(probe, probing->request.filter);
	TRY(plan_apply_temporary(plan, probing->temp_probes));
	plan_print_notes(plan, true);
	array_for_each(event, &plan->events)
		array_for_each(probe, &event->probes)
			array_push(&probing->probes, probe_take(probe));
	return NULL;
}

static void tell_choice(const struct probing *probing, bool chose_files)
{
	const struct session_filters *tasks = &probing->tasks;
	_text_ struct text who = {};

	array_for_each(pid, &tasks->pids) {
		_free_ char *comm = file_read_line("/proc/%" PRIu64 "/comm", *pid);

		text_printf(&who, "%s%s (%" PRIu64 ")", who.length ? ", " : "", comm ?: "?", *pid);
	}
	if (who.length)
		log_note("-p chose %s: only the hits of %s%s count.",
			 chose_files ? "both the file to probe and the process"
				     : "the process, and no file",
			 who.data, tasks->children ? " and its descendants" : "");
}

struct error *probing_place(struct probing *probing, const struct args *args)
{
	_cleanup_(planner_free) struct planner planner = { .probing = probing, .args = args };

	probing->kernel = probing->own_kernel = kernel_new(&probing->request.paths);
	TRY(tracefs_open(&probing->tracefs));
	if (probing->specs.count)
		TRY(make_plan(&planner));
	TRY(temp_probes_new(probing->tracefs, &probing->temp_probes));
	probing->request.own_group = temp_probes_group(probing->temp_probes);
	TRY(choose_placed(probing, args));
	if (planner.plan.events.count)
		TRY(place_plan(probing, &planner.plan));
	TRY(namespaces_check_proc());
	tell_choice(probing, planner.found_in_program);
	if (!array_any(probe, &probing->probes, probe->kind == KPROBE && !probe->is_tracepoint))
		return NULL;
	probing->switches = switch_watch_new();
	return switches_check();
}

struct error *probing_load_program(struct probing *probing)
{
	return hit_program_open(&probing->request, probing->kernel, probing->tracefs,
				probing->temp_probes, &probing->program);
}

void probing_tick(struct probing *probing)
{
	switch_watch_poll(probing->switches);
	if (probing->program)
		hit_program_tick(probing->program);
}

void probing_find_stale(struct probing *probing, struct strings *warnings)
{
	_cleanup_(kernel_freep) struct kernel *now = kernel_new(NULL);

	registry_check_stale(now, &probing->probes);
	array_for_each(probe, &probing->probes)
		if (probe->stale_reason && !probe->awaits_module)
			array_push(warnings, xasprintf("%s changed while it was traced: %s",
						       probe->event, probe->stale_reason));
}

void probing_summarise(uint64_t missed, uint64_t own, struct text *line)
{
	if (missed)
		text_printf(line, " The kernel missed %" PRIu64 " more.", missed);
	if (own)
		text_printf(line, " Left out %" PRIu64 " of lprobe's own.", own);
}
