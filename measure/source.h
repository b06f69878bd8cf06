/*
 * How a source of waits or probes joins a session. Its programs go in bpf/programs/NAME.bpf.c, and
 * its operations in the table in sources.c.
 */
#pragma once

#include "analysis/record.h"
#include "bpf/banks.h"
#include "bpf/snapshot.h"
#include "measure/session.h"
#include "probe/temp_probes.h"

/* Any of the operations may be NULL. */
struct source_ops {
	/* Chooses programs and maps. A source that leaves *@state NULL takes no further part. */
	struct error *(*prepare)(struct session *session, void **state);
	/* The programs are loaded. It finds out what it can see, and arms nothing. */
	struct error *(*plan)(struct session *session, void *state);
	struct error *(*attach)(struct session *session, void *state);
	void (*tick)(struct session *session, void *state);
	/* Gives up the open waits that it knows to be over. */
	void (*before_snapshot)(struct session *session, void *state);
	/* Counting has stopped. It may be called without attach(), and after a failed one. */
	void (*detach)(struct session *session, void *state);
	/* For rows and holders' stacks whose `space` is not 0. */
	void (*describe_row)(struct session *session, void *state, const struct row *row,
			     struct row_info *info);
	void (*describe_stack)(struct session *session, void *state, uint32_t space, uint32_t stack,
			       struct frame_list *frames);
	/* Adds its types, notes and probes, after the rows. It may be called many times. */
	void (*record)(struct session *session, void *state, const struct snapshot *snapshot,
		       struct recording *recording);
	/*
	 * The tables are being renewed. The ids in @sweep will be given to other keys, and the
	 * strings of symbolizer_text() and of all row_info are no longer needed. Drop whatever
	 * else grows.
	 */
	void (*forget)(struct session *session, void *state, const struct sweep *sweep);
	void (*free)(void *state);
};

struct source {
	const struct source_ops *ops;
	void *state;
};

/* A placed probe's event, by the number that aggregator_add_scope() gave it. */
struct scope_events {
	ARRAY_OF(const char *);
};

struct session {
	const struct session_options *options;
	struct aggregator *aggregator;
	struct lprobe *skeleton; /* the aggregator's */
	struct symbolizer *symbolizer;
	/* The placed probes that --probes selects, stale ones too. The places of an event adjoin.
	 */
	struct probe_list probes;
	struct scope_events scope_events;
	/* What measures the kernel's waits: set by the source that does. */
	const char *wait_source;
	struct strings unseen; /* the waits that this machine hides, in words */
	uint32_t map_scale;
	uint64_t start_ns, stop_ns; /* 0 until then */
	uint64_t part_start_ns;	    /* the start, or the last session_collect() */
	uint64_t process_start_ns;  /* the CPU time that it took to start */

	/* The rest is the session's own. */
	struct tracefs *tracefs;
	struct temp_probes *temp_probes;
	struct uprobe_guard *uprobe_guard;
	struct {
		ARRAY_OF(struct source);
	} sources;
	struct link_list links, watchers;
	struct analysis analysis;
	struct map rows_seen, stacks_seen; /* the ids that reading ahead is done with */
	struct map tracepoints;
	struct snapshot last; /* taken when counting stopped */
	struct cgroup_names *cgroups;
	struct sampler *sampler;
	struct worst_waits *worst;
	struct timeline *timeline;
	struct recording *collected; /* what session_collect() has given out, but for the tables */
	uint64_t renewed_ns;
	bool tasks_gone[FILTER_TIDS + 1][FILTER_VALUES];
	bool detached;
};

/* Ends with NULL. */
extern const struct source_ops *const session_sources[];

/* As of now: it is replaced when modules come or go, so ask each time. */
struct kernel *session_kernel(struct session *session);
/* Catches up with the modules. Returns whether they had changed. */
bool session_follow_modules(struct session *session);
/* Opens tracefs on first use; then session->tracefs is set too. The probes are the session's. */
struct error *session_temp_probes(struct session *session, struct temp_probes **temp_probes);
/* Attaches a program to what its SEC() names, until counting stops. */
struct error *session_attach(struct session *session, const struct bpf_program *program);
/* Hands the session a link to destroy when counting stops. */
void session_keep_link(struct session *session, struct bpf_link *link);
/* Whether the running kernel has this tracepoint. */
bool session_has_tracepoint(struct session *session, const char *name);
/* Whether the filters leave out some tasks or CPUs. */
bool session_filters_tasks(const struct session *session);

/* Watches a count of hits for --max-rate. Zeroed, it is ready. */
struct rate_watch {
	uint64_t hits, time_ns;
};

/* Call it on each tick. Returns the rate if it was over the limit since the last call, else 0. */
uint64_t session_rate_exceeded(const struct session *session, struct rate_watch *watch,
			       uint64_t hits);
