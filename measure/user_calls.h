/* The time inside a scope in a program: the probes that it takes, and what their counts mean. */
#pragma once

#include "bpf/user_calls.h"
#include "measure/source.h"
#include "probe/user_file.h"

struct user_calls;

/* Before the load, once all scopes are added. */
struct user_calls *user_calls_new(struct session *session);
void user_calls_free(struct user_calls *calls);

/* A probe to place, for a copy of the program lp_user_call. */
struct call_probe {
	char *location; /* valid until the next user_calls_plan() */
	uint32_t events;
};

struct call_probe_list {
	ARRAY_OF(struct call_probe);
};

void call_probes_free(struct call_probe_list *probes);
/* Adds the probes that time the calls which begin at @entry. Those with equal events adjoin. */
struct error *user_calls_plan(struct user_calls *calls, uint32_t scope, const struct probe *entry,
			      struct call_probe_list *probes);
/* After the last plan: an open file would keep its mount busy. */
void user_calls_close_file(struct user_calls *calls);
/* How often a scope's probes were hit for the calls of other functions. */
uint64_t user_calls_stray_hits(const struct user_calls *calls, uint32_t scope);
/* When the run ends, before the probes go: counts the calls that are still going on. */
void user_calls_stop(struct user_calls *calls);

struct call_times {
	bool known;
	struct stats inside; /* for the caller to free */
	uint64_t untimed;
};

/* Adds to @notes what a reader should know of them. */
struct call_times user_calls_times(const struct user_calls *calls, uint32_t scope,
				   struct strings *notes);
