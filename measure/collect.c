/* Taking the counts out of a running session, and emptying its tables. */
#include <malloc.h>

#include "measure/cgroups.h"
#include "measure/record.h"
#include "measure/sampler.h"
#include "measure/timeline.h"
#include "measure/worst.h"
#include "recording/merge.h"
#include "util/clock.h"
#include "util/log.h"

/* Every lock must be named anew after a renewal, so tables that are always full get a rest. */
#define FULL_TABLES_PAUSE_NS (5 * NS_PER_S)

bool session_wants_renewal(const struct session *session)
{
	return bank_is_full(session->aggregator) &&
	       clock_now_ns() - (session->renewed_ns ?: session->start_ns) >= FULL_TABLES_PAUSE_NS;
}

/* The figures of @all that come from no table, and so go on growing from the session's start. */
static struct recording *lasting_figures(const struct recording *all)
{
	struct recording *lasting = recording_new();
	_cleanup_(copy_free) struct recording_copy copy = { .into = lasting };

	copy_header(&copy, all);
	lasting->origin.duration_ns = 0; /* each part has a clock of its own */
	stats_add(&lasting->unlisted, &all->unlisted);
	array_for_each(entry, &all->probes) {
		struct rec_probe probe = **entry;

		if (!probe.is_site)
			probe.waits = (struct stats){};
		recording_add_probe(lasting, &probe);
	}
	return lasting;
}

/* What is remembered by id is about to be wrong, and the rest would grow for ever. */
static void forget(struct session *session, const struct sweep *sweep)
{
	array_for_each(source, &session->sources)
		if (source->ops->forget)
			source->ops->forget(session, source->state, sweep);
	session_forget_rows(session);
	/* Its symbols may not have been read yet, and must be while its modules are there. */
	kernel_kallsyms(session_kernel(session));
	symbolizer_forget(
		session->symbolizer,
		__atomic_load_n(&session->skeleton->bss->globals.epoch, __ATOMIC_ACQUIRE));
	cgroup_names_forget(session->cgroups);
}

struct error *session_collect(struct session *session, bool renew, struct recording **recording)
{
	_cleanup_(snapshot_free) struct snapshot snapshot = {};
	_cleanup_(sweep_free) struct sweep sweep = {};
	_recording_ struct recording *all = NULL;

	if (session->stop_ns)
		return session_record(session, recording);
	if (renew)
		TRY(bank_switch(session->aggregator, &sweep));
	session_snapshot(session, clock_now_ns(), &snapshot);
	all = record_snapshot(session, &snapshot);
	snapshot_deduct(session->aggregator, &snapshot);
	session->part_start_ns = snapshot.time_ns;
	worst_clear(session);
	timeline_clear(session);
	sampler_restart(session, &snapshot);
	*recording = recording_since(all, session->collected);
	recording_free(session->collected);
	session->collected = lasting_figures(all);
	if (!renew)
		return NULL;
	forget(session, &sweep);
	bank_sweep(session->aggregator, &sweep);
	session->renewed_ns = clock_now_ns();
	malloc_trim(0);
	log_debug("the tables have been emptied");
	return NULL;
}
