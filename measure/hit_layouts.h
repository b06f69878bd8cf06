/* From probes to the tables by which the BPF program records their hits. It changes nothing. */
#pragma once

#include "measure/hit_filter.h"
#include "measure/hit_values.h"
#include "measure/session.h"
#include "probe/probe.h"
#include "symbols/kernel/kernel.h"

enum key_kind {
	KEY_ARGUMENT,
	KEY_TASK,
	KEY_CALLER,
	KEY_STACK,
};

/* What hits are counted by. A record has it under @field, and the two suffixes after that. */
struct count_key {
	enum key_kind kind;
	char *word;  /* as the user gave it */
	char *field; /* a SPEC gets an ARG of this name; a placed probe's is called @word */
};

#define COMM_SUFFIX ".comm"
#define PROCESS_SUFFIX ".process"

struct count_keys {
	ARRAY_OF(struct count_key);
};

/* What it points to must outlive all that is made from it. */
struct hit_request {
	const struct probe_list *probes; /* the places of an event adjoin */
	const struct session_filters *tasks;
	const struct count_keys *keys; /* NULL to have each hit reported */
	const char *filter;
	const char *own_group; /* whose events are shown as lprobe's */
	struct search_paths paths;
	uint64_t slower_ns; /* 0 unless calls are timed */
	uint64_t map_scale; /* 0: 1 */
};

/* The places of one event whose values are fetched alike. */
struct hit_group {
	ARRAY_OF(const struct probe *);
	struct traced_event event;
	struct hit_layout layout;
	/* A program belongs to a whole event, so a group that is only a part of one does. */
	bool needs_own_event;
	bool reads_memory; /* a program's */
};

struct hit_tables {
	ARRAY(struct hit_group) groups; /* by the id of their layout */
	ARRAY(struct hit_field) fields;
	ARRAY(struct awaited_module) modules;
	struct hit_test tests[HIT_TESTS];
	struct hit_settings settings;
};

/* Free @tables also on failure. */
struct error *hit_tables_make(const struct hit_request *request, struct kernel *kernel,
			      struct hit_tables *tables);
void hit_tables_free(struct hit_tables *tables);
/* An event's name as a script sees it, without this run's process id. The caller frees it. */
char *shown_event_name(const struct probe *probe, const char *own_group);
