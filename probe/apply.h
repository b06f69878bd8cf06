/* Carrying a plan out, and removing probes. */
#pragma once

#include "probe/plan.h"
#include "probe/temp_probes.h"
#include "symbols/kernel/kernel.h"

/*
 * Names the plan's events and places them, all or nothing. A copy that the kernel refuses moves to
 * the plan's skipped list, unless it is its SPEC's last. A deferred signal rolls everything back.
 */
struct error *plan_apply(struct plan *plan, const struct tracefs *tracefs, bool force);
/* Names the events as plan_apply() would. @tracefs may be NULL. */
struct error *plan_dry_run(struct plan *plan, const struct tracefs *tracefs, bool force);
/* Places the plan for as long as @temp_probes lasts. */
struct error *plan_apply_temporary(struct plan *plan, struct temp_probes *temp_probes);

/* Removes the event that @probe is in. If it is being read, the error says by whom. */
struct error *event_remove(const struct tracefs *tracefs, const struct state_dir *state_dir,
			   const struct probe *probe);
