/* The part of `add` that is --locks. */
#pragma once

#include "cli/args.h"
#include "probe/plan.h"

/* --locks */
extern const struct option_info locks_options[];

/* Plans a set for each of @texts, or with none for the whole module. */
struct error *plan_locks(struct plan *plan, const struct args *args, struct target *target,
			 const struct strings *texts);
/* Lists the lock and unlock calls of the set that starts with @first. */
void print_lock_set(const struct plan *plan, const struct planned_event *first, bool dry_run);
