#include "probe/apply.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "arch/arch.h"
#include "probe/registry.h"
#include "symbols/user/process.h"
#include "util/file.h"
#include "util/interrupt.h"
#include "util/progress.h"

static bool holds_perf_event(pid_t pid)
{
	_free_ char *directory = xasprintf("/proc/%d/fd", pid);
	_strings_ struct strings descriptors = {};

	error_ignore(file_list(directory, &descriptors));
	array_for_each(descriptor, &descriptors) {
		_free_ char *path = xasprintf("%s/%s", directory, *descriptor);
		char target[64] = "";

		if (readlink(path, target, sizeof(target) - 1) > 0 &&
		    strstr(target, "[perf_event]"))
			return true;
	}
	return false;
}

/* The kernel does not say which event a perf descriptor is for, so these are only suspects. */
static char *perf_users(void)
{
	_strings_ struct strings users = {};
	_array_ struct pid_list all = {};

	process_list(&all);
	array_for_each(pid, &all) {
		_free_ char *command = NULL;

		if (users.count == 8 || !holds_perf_event(*pid))
			continue;
		command = file_read_line("/proc/%d/comm", *pid);
		array_push(&users, xasprintf("%s (pid %d)", command ?: "?", *pid));
	}
	return users.count ? strings_join(&users, ", ") : NULL;
}

static struct error *being_read(const struct tracefs *tracefs, const struct probe *probe)
{
	_free_ char *event = xasprintf("%s/%s", probe->group, probe->event), *suspects = NULL;
	_cleanup_(reader_list_free) struct reader_list readers = {};
	_strings_ struct strings instances = {};

	temp_probes_readers(&readers);
	array_for_each(reader, &readers)
		if (str_equal(reader->event, event))
			return error_hint(
				reader->pid
					? error_failed("lprobe (pid %d) is reading it", reader->pid)
					: error_failed(
						  "an lprobe outside this pid namespace is reading it"),
				"end that command first");
	tracefs_event_instances(tracefs, probe->group, probe->event, &instances);
	array_for_each(instance, &instances)
		return error_hint(error_failed("it is enabled in ftrace%s%s",
					       **instance ? ", in the instance " : "", *instance),
				  "first run: echo 0 >%s%s%s/events/%s/enable",
				  tracefs_path(tracefs), **instance ? "/instances/" : "", *instance,
				  event);
	suspects = perf_users();
	if (!suspects)
		return error_failed(
			"something is reading it, or has one of its tracefs files open");
	return error_hint(
		error_failed("it is being read through perf events, which %s has open", suspects),
		"end the reader first");
}

struct error *event_remove(const struct tracefs *tracefs, const struct state_dir *state_dir,
			   const struct probe *probe)
{
	_free_ char *file = state_dir_event_file(probe->group, probe->event);
	struct error *err = dynamic_remove(tracefs, probe->kind, probe->group, probe->event, NULL);

	if (!err) {
		state_dir_remove(state_dir, file);
		return NULL;
	}
	if (err->errnum == EBUSY) {
		error_free(err);
		err = being_read(tracefs, probe);
	}
	return error_wrap(err, "cannot delete %s/%s", probe->group, probe->event);
}

struct placing {
	struct plan *plan;
	const struct tracefs *tracefs;
	struct temp_probes *temp_probes; /* NULL for lasting probes */
	struct progress progress;
	size_t added;
};

static struct error *place(struct placing *placing, struct probe *probe)
{
	_free_ char *definition = probe_definition(probe);

	progress_step(&placing->progress);
	if (!definition)
		return error_failed("its address is not known");
	return placing->temp_probes ? temp_probes_place(placing->temp_probes, probe)
				    : dynamic_define(placing->tracefs, probe->kind, definition);
}

/* The kernel also keeps probes off jump labels, static calls, traps and jumps through memory. */
static bool refuses_only_this_place(const struct error *err)
{
	return err->errnum == EILSEQ || err->errnum == EOPNOTSUPP ||
	       (err->errnum == EINVAL && strstr(err->message, "Failed to register"));
}

static struct error *place_event(struct placing *placing, struct planned_event *event,
				 struct error **refusal)
{
	_cleanup_(probe_list_free) struct probe_list planned = event->probes;

	event->probes = (struct probe_list){};
	array_for_each(probe, &planned) {
		struct error *err = probe->state == PROBE_PLANNED ? place(placing, probe) : NULL;
		bool only_here = err && refuses_only_this_place(err);

		if (!err) {
			event->added += probe->state == PROBE_PLANNED;
			placing->added += probe->state == PROBE_PLANNED;
			probe->state = probe->state == PROBE_PLANNED ? PROBE_DORMANT : probe->state;
			array_push(&event->probes, probe_take(probe));
			continue;
		}
		if (err->code == ERROR_INTERRUPTED)
			return err;
		if (only_here) {
			array_push(&placing->plan->skipped,
				   (struct skip){ xstrdup(probe->symbol), probe->offset,
						  xstrdup(probe->module), xstrdup(err->message),
						  false });
			err = error_hint(
				err,
				"it allows no probe in blacklisted or notrace functions, nor on "
				"an instruction that it patches or cannot step over%s",
				arch_running()->kernel.also_refused ?: "");
		}
		err = error_wrap(err, "cannot probe %s at %s", probe->spec ?: event->name,
				 probe->location ?: probe->symbol);
		if (!only_here)
			return err;
		error_free(*refusal);
		*refusal = err;
	}
	return NULL;
}

static struct error *place_all(struct placing *placing)
{
	const struct planned_event *end = placing->plan->events.items + placing->plan->events.count;
	_cleanup_(error_freep) struct error *refusal = NULL;
	size_t kept = 0;

	placing->progress.what = "Placing probes";
	array_for_each(event, &placing->plan->events)
		array_for_each(probe, &event->probes)
			placing->progress.total += probe->state == PROBE_PLANNED;
	array_for_each(event, &placing->plan->events) {
		TRY(place_event(placing, event, &refusal));
		kept += event->probes.count;
		if (event + 1 < end && event[1].request == event->request)
			continue;
		if (!kept && refusal)
			return take(refusal);
		error_free(take(refusal));
		kept = 0;
	}
	return NULL;
}

static struct error *write_journal(const struct plan *plan, const struct state_dir *state_dir)
{
	_array_ struct probe_list pending = {}; /* of borrowed probes */

	array_for_each(event, &plan->events)
		array_for_each(probe, &event->probes)
			if (probe->state == PROBE_PLANNED && probe->location)
				array_push(&pending, *probe);
	return state_dir_write(state_dir, STATE_DIR_JOURNAL, pending.items, pending.count);
}

static struct error *write_state(const struct planned_event *event,
				 const struct state_dir *state_dir)
{
	const struct probe *first = event->probes.items;
	_free_ char *file = state_dir_event_file(first->group, first->event);

	return state_dir_write(state_dir, file, first, event->probes.count);
}

struct error *plan_dry_run(struct plan *plan, const struct tracefs *tracefs, bool force)
{
	_cleanup_(probe_list_free) struct probe_list existing = {};
	_cleanup_(kernel_freep) struct kernel *kernel = kernel_new(NULL);

	if (tracefs)
		TRY(registry_list(tracefs, NULL, true, &existing));
	registry_check_stale(kernel, &existing);
	return plan_name_events(plan, &existing, force);
}

/* Planning takes a while, in which a module can be replaced. */
static struct error *check_still_current(struct plan *plan)
{
	_cleanup_(kernel_freep) struct kernel *kernel = kernel_new(NULL);

	array_for_each(event, &plan->events) {
		registry_check_stale(kernel, &event->probes);
		array_for_each(probe, &event->probes)
			if (probe->stale_reason)
				return error_failed("cannot probe %s: %s", event->name,
						    probe->stale_reason);
	}
	return NULL;
}

static struct error *apply_journalled(struct placing *placing, const struct state_dir *state_dir)
{
	TRY(write_journal(placing->plan, state_dir));
	TRY(place_all(placing));
	TRY(check_still_current(placing->plan));
	array_for_each(event, &placing->plan->events)
		if (event->added)
			TRY(write_state(event, state_dir));
	return NULL;
}

struct error *plan_apply(struct plan *plan, const struct tracefs *tracefs, bool force)
{
	struct placing placing = { .plan = plan, .tracefs = tracefs };
	_state_dir_ struct state_dir state_dir = STATE_DIR_NONE;
	struct error *err;

	TRY(state_dir_open(&state_dir, true));
	TRY(state_dir_lock(&state_dir));
	TRY(temp_probes_sweep_locked(tracefs, &state_dir));
	TRY(plan_dry_run(plan, tracefs, force));
	TRY(interrupt_check());
	array_for_each(probe, &plan->replaced)
		TRY(event_remove(tracefs, &state_dir, probe));
	err = apply_journalled(&placing, &state_dir);
	if (err) {
		error_ignore(journal_roll_back(tracefs, &state_dir));
		return placing.added ? error_hint(err, "nothing was added") : err;
	}
	state_dir_remove(&state_dir, STATE_DIR_JOURNAL);
	return NULL;
}

struct error *plan_apply_temporary(struct plan *plan, struct temp_probes *temp_probes)
{
	struct placing placing = { .plan = plan, .temp_probes = temp_probes };

	TRY(plan_name_events(plan, &(struct probe_list){}, true));
	TRY(place_all(&placing));
	return check_still_current(plan);
}
