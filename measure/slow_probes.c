#include "measure/slow_probes.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "bpf/attach.h"
#include "probe/describe.h"
#include "probe/registry.h"
#include "tracefs/settings.h"
#include "util/file.h"

#define BEGIN_EVENT "wait_begin"
#define END_EVENT "wait_end"
#define RETURN_EVENT "wait_return"

void slow_probes_prepare(struct session *session)
{
	use_program(session->skeleton->progs.lp_slow_begin);
	use_program(session->skeleton->progs.lp_slow_end);
	use_program(session->skeleton->progs.lp_queued_wait);
	use_map(session->skeleton->maps.slow_paths, 0);
	use_map(session->skeleton->maps.slow_path_cpus,
		aggregator_settings(session->aggregator)->cpu_count);
}

struct error *slow_probes_list_ends(struct session *session, struct strings *locations)
{
	_cleanup_(definitions_free) struct definition_list definitions = {};

	TRY(dynamic_list(session->tracefs, &definitions));
	array_for_each(definition, &definitions)
		if (temp_probes_group_pid(definition->group) &&
		    str_starts(definition->name, END_EVENT))
			strings_add_once(locations, definition->location);
	return NULL;
}

/* A module that comes back may lie where it lay, and an event takes a place only once. */
static char *event_name(const struct slow_probes *probes, const char *stem)
{
	return probes->rounds ? xasprintf("%s_%u", stem, probes->rounds) : xstrdup(stem);
}

static struct error *place(struct session *session, struct slow_probes *probes, const char *stem,
			   const struct slow_place *where)
{
	_cleanup_(probe_free) struct probe probe = { .event = event_name(probes, stem),
						     .location = xstrdup(where->location) };

	probe.is_return = str_equal(stem, RETURN_EVENT);
	probe.return_slots = probe.is_return ? RETURN_SLOTS_MAX : 0;
	TRY(temp_probes_place(session->temp_probes, &probe));
	if (str_equal(stem, END_EVENT))
		probes->has_ends = true;
	else
		array_push(probe.is_return ? &probes->returns : &probes->begins,
			   probe_take(&probe));
	return NULL;
}

static struct error *explain(struct session *session, const struct slow_place *where,
			     struct slow_path meaning)
{
	if (bpf_map_update_elem(bpf_map__fd(session->skeleton->maps.slow_paths),
				&where->address.value, &meaning, BPF_ANY))
		return error_errno(errno, "cannot describe its probe");
	return NULL;
}

static struct error *place_ends(struct session *session, struct slow_probes *probes,
				const struct slow_function *function, struct slow_path meaning)
{
	if (!function->ends.count)
		return error_hint(error_failed("its code cannot be read"),
				  "that needs /proc/kcore, or the kernel's debug file");
	array_for_each(end, &function->ends) {
		if (meaning.object == OBJECT_FILE_LOCK)
			TRY(explain(session, end, (struct slow_path){ .flags = HOOK_GIVES_UP }));
		TRY(place(session, probes, END_EVENT, end));
	}
	return NULL;
}

/*
 * Its entry comes last: an end alone does no harm. Where locks are inline, the kernel may refuse
 * all that closely follows one, since it takes that for the inside of an exclusive access.
 */
struct error *slow_probes_place(struct session *session, struct slow_probes *probes,
				const struct slow_function *function, struct slow_path meaning)
{
	struct error *err = place_ends(session, probes, function, meaning);

	if (err && (!arch_running()->kernel.inlines_spinlocks || !function->entry.location ||
		    return_probe_can_deadlock(function->name)))
		return err;
	if (error_ignore(err)) {
		if (meaning.object == OBJECT_FILE_LOCK)
			probes->needs_signals = true;
		else
			TRY(place(session, probes, RETURN_EVENT, &function->entry));
	}
	TRY(explain(session, &function->entry, meaning));
	return place(session, probes, BEGIN_EVENT, &function->entry);
}

static struct error *arm_event(struct session *session, struct slow_probes *probes,
			       const char *stem, const struct bpf_program *program)
{
	_free_ char *event = event_name(probes, stem);
	uint64_t id;
	int fd;

	TRY(tracefs_event_id(session->tracefs, temp_probes_group(session->temp_probes), event,
			     &id));
	TRY(program_attach_event(bpf_program__fd(program), id, &fd));
	array_push(&probes->fds, fd);
	return NULL;
}

static uint64_t hits_seen(struct session *session, const struct slow_probes *probes)
{
	uint64_t sum = 0;

	for (uint32_t cpu = 0; cpu < aggregator_settings(session->aggregator)->cpu_count; cpu++)
		sum += probes->cpus[cpu].hits;
	return sum;
}

static uint64_t hits_made(struct session *session, struct slow_probes *probes)
{
	uint64_t sum = 0;

	error_ignore(registry_refresh_counts(session->tracefs, &probes->begins));
	array_for_each(probe, &probes->begins)
		sum += probe->hits + probe->missed;
	return sum;
}

void slow_probes_count_misses(struct session *session, struct slow_probes *probes)
{
	uint64_t made, more;

	if (!probes->fds.count)
		return;
	made = hits_made(session, probes);
	more = subtract_capped(made, hits_seen(session, probes) + probes->excess);
	probes->missed += more;
	probes->excess += more;
	if (!probes->returns.count)
		return;
	/* A call that finds no slot has no end. */
	error_ignore(registry_refresh_counts(session->tracefs, &probes->returns));
	made = 0;
	array_for_each(probe, &probes->returns)
		made += probe->missed;
	probes->missed += subtract_capped(made, probes->missed_returns);
	probes->missed_returns = made;
}

struct error *slow_probes_arm(struct session *session, struct slow_probes *probes)
{
	const struct bpf_program *end = session->skeleton->progs.lp_slow_end;
	struct error *err = NULL;
	uint64_t seen;

	if (probes->armed == probes->begins.count)
		return NULL;
	TRY(switches_check());
	if (!probes->cpus)
		TRY(aggregator_map_array(session->aggregator,
					 session->skeleton->maps.slow_path_cpus,
					 (void **)&probes->cpus));
	slow_probes_count_misses(session, probes);
	if (probes->has_ends)
		err = arm_event(session, probes, END_EVENT, end);
	if (!err && probes->armed_returns < probes->returns.count)
		err = arm_event(session, probes, RETURN_EVENT, end);
	/* The last to be armed runs first, before a return probe has replaced the return address.
	 */
	err = err
		      ?: arm_event(session, probes, BEGIN_EVENT,
				   session->skeleton->progs.lp_slow_begin);
	probes->has_ends = false;
	probes->armed_returns = probes->returns.count;
	probes->armed = probes->begins.count;
	probes->rounds++;
	/* The kernel's count is read last here, and first later: no race looks like a miss. */
	seen = hits_seen(session, probes);
	probes->excess = subtract_capped(hits_made(session, probes), seen);
	return err;
}

void slow_probes_disarm(struct slow_probes *probes)
{
	while (probes->fds.count)
		close_descriptor(&probes->fds.items[--probes->fds.count]);
}

void slow_probes_free(struct slow_probes *probes)
{
	probe_list_free(&probes->begins);
	probe_list_free(&probes->returns);
	array_free(&probes->fds);
}
