#include "probe/apply.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "probe/registry.h"
#include "util/file.h"
#include "util/interrupt.h"
#include "util/progress.h"

static bool holds_perf_event(const char *pid)
{
	_free_ char *folder = xasprintf("/proc/%s/fd", pid);
	_strings_ struct strings descriptors = {};

	error_ignore(file_list(folder, &descriptors));
	array_for_each(descriptor, &descriptors) {
		_free_ char *path = xasprintf("%s/%s", folder, *descriptor);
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
	_strings_ struct strings processes = {}, users = {};
	uint64_t pid;

	error_ignore(file_list("/proc", &processes));
	array_for_each(process, &processes) {
		_free_ char *command = NULL;

		if (users.count == 8 || !parse_u64(*process, 10, &pid) ||
		    !holds_perf_event(*process))
			continue;
		command = file_read_line("/proc/%s/comm", *process);
		array_push(&users, xasprintf("%s (pid %s)", command ?: "?", *process));
	}
	return users.count ? strings_join(&users, ", ") : NULL;
}

static struct error *being_read(const struct tracefs *tracefs, const struct probe *probe)
{
	_free_ char *event = xasprintf("%s/%s", probe->group, probe->event), *suspects = NULL;
	_cleanup_(reader_list_free) struct reader_list readers = {};
	_strings_ struct strings instances = {};

	lease_readers(&readers);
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

struct error *event_remove(const struct tracefs *tracefs, const struct notes *notes,
			   const struct probe *probe)
{
	_free_ char *file = notes_event_file(probe->group, probe->event);
	struct error *err = dynamic_remove(tracefs, probe->kind, probe->group, probe->event, NULL);

	if (!err) {
		notes_remove(notes, file);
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
	struct lease *lease; /* NULL for lasting probes */
	struct progress progress;
	size_t added;
};

static struct error *place(struct placing *placing, struct probe *probe)
{
	_free_ char *definition = probe_definition(probe);

	progress_step(&placing->progress);
	if (!definition)
		return error_failed("its address is not known");
	return placing->lease ? lease_place(placing->lease, probe)
			      : dynamic_define(placing->tracefs, probe->kind, definition);
}

/* The kernel also keeps probes off jump labels, static calls, traps and jumps through memory. */
static bool refuses_only_this_place(const struct error *err)
{
	return err->errnum == EILSEQ || err->errnum == EOPNOTSUPP ||
	       (err->errnum == EINVAL && strstr(err->message, "Failed to register"));
}

static struct error *place_bundle(struct placing *placing, struct bundle *bundle,
				  struct error **refusal)
{
	_cleanup_(probe_list_free) struct probe_list planned = bundle->probes;

	bundle->probes = (struct probe_list){};
	array_for_each(probe, &planned) {
		struct error *err = probe->state == PROBE_PLANNED ? place(placing, probe) : NULL;
		bool only_here = err && refuses_only_this_place(err);

		if (!err) {
			bundle->added += probe->state == PROBE_PLANNED;
			placing->added += probe->state == PROBE_PLANNED;
			probe->state = probe->state == PROBE_PLANNED ? PROBE_DORMANT : probe->state;
			array_push(&bundle->probes, probe_take(probe));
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
				"an instruction that it patches or cannot step over");
		}
		err = error_wrap(err, "cannot probe %s at %s", probe->spec ?: bundle->name,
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
	const struct bundle *end = placing->plan->bundles.items + placing->plan->bundles.count;
	_cleanup_(error_freep) struct error *refusal = NULL;
	size_t kept = 0;

	placing->progress.what = "Placing probes";
	array_for_each(bundle, &placing->plan->bundles)
		array_for_each(probe, &bundle->probes)
			placing->progress.total += probe->state == PROBE_PLANNED;
	array_for_each(bundle, &placing->plan->bundles) {
		TRY(place_bundle(placing, bundle, &refusal));
		kept += bundle->probes.count;
		if (bundle + 1 < end && bundle[1].request == bundle->request)
			continue;
		if (!kept && refusal)
			return take(refusal);
		error_free(take(refusal));
		kept = 0;
	}
	return NULL;
}

static struct error *write_journal(const struct plan *plan, const struct notes *notes)
{
	_array_ struct probe_list pending = {}; /* of borrowed probes */

	array_for_each(bundle, &plan->bundles)
		array_for_each(probe, &bundle->probes)
			if (probe->state == PROBE_PLANNED && probe->location)
				array_push(&pending, *probe);
	return notes_write(notes, NOTES_JOURNAL, pending.items, pending.count);
}

static struct error *write_notes(const struct bundle *bundle, const struct notes *notes)
{
	const struct probe *first = bundle->probes.items;
	_free_ char *file = notes_event_file(first->group, first->event);

	return notes_write(notes, file, first, bundle->probes.count);
}

struct error *plan_rehearse(struct plan *plan, const struct tracefs *tracefs, bool force)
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

	array_for_each(bundle, &plan->bundles) {
		registry_check_stale(kernel, &bundle->probes);
		array_for_each(probe, &bundle->probes)
			if (probe->stale_reason)
				return error_failed("cannot probe %s: %s", bundle->name,
						    probe->stale_reason);
	}
	return NULL;
}

static struct error *apply_journalled(struct placing *placing, const struct notes *notes)
{
	TRY(write_journal(placing->plan, notes));
	TRY(place_all(placing));
	TRY(check_still_current(placing->plan));
	array_for_each(bundle, &placing->plan->bundles)
		if (bundle->added)
			TRY(write_notes(bundle, notes));
	return NULL;
}

struct error *plan_apply(struct plan *plan, const struct tracefs *tracefs, bool force)
{
	struct placing placing = { .plan = plan, .tracefs = tracefs };
	_notes_ struct notes notes = NOTES_NONE;
	struct error *err;

	TRY(notes_open(&notes, true));
	TRY(notes_lock(&notes));
	TRY(lease_sweep_locked(tracefs, &notes));
	TRY(plan_rehearse(plan, tracefs, force));
	TRY(interrupt_check());
	array_for_each(probe, &plan->replaced)
		TRY(event_remove(tracefs, &notes, probe));
	err = apply_journalled(&placing, &notes);
	if (err) {
		error_ignore(journal_roll_back(tracefs, &notes));
		return placing.added ? error_hint(err, "nothing was added") : err;
	}
	notes_remove(&notes, NOTES_JOURNAL);
	return NULL;
}

struct error *plan_apply_leased(struct plan *plan, struct lease *lease)
{
	struct placing placing = { .plan = plan, .lease = lease };

	TRY(plan_name_events(plan, &(struct probe_list){}, true));
	TRY(place_all(&placing));
	return check_still_current(plan);
}
