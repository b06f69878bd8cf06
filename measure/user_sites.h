/* The stacks that the programs take in processes: what each means, and the rules to walk it by. */
#pragma once

#include "analysis/managed.h"
#include "measure/source.h"

/* Zeroed but for @session, it is ready. */
struct user_sites {
	struct session *session;
	struct spaces *spaces;
	struct managed_processes managed;
	struct user_site *shared; /* with the programs, by a stack's id */
	struct map stacks;	  /* an id, to its struct user_stack */
	struct map ruled;	  /* the stacks whose rules are in the kernel */
	uint64_t judged_ns;
};

void user_sites_prepare(struct user_sites *sites);
struct error *user_sites_start(struct user_sites *sites);
/* Learns of new runtimes, new stacks, and the locks that have shown themselves since. */
void user_sites_tick(struct user_sites *sites);
/* Its purpose is as of the last moments. NULL if it is not complete yet. */
const struct user_stack *user_sites_stack(struct user_sites *sites, uint32_t id);
/* Whether the futex programs count in this row. */
bool row_counts_futexes(const struct row *row);
void user_sites_forget(struct user_sites *sites, const struct sweep *sweep);
void user_sites_free(struct user_sites *sites);
