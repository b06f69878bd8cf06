/*
 * A measuring session: open it, start it, take any number of recordings, close it. Everything that
 * it arms hangs on a descriptor, so a killed process leaves nothing running.
 */
#pragma once

#include "recording/recording.h"
#include "symbols/elf/search.h"
#include "util/error.h"
#include "util/text.h"

/* session_tick() wants to be called about this often. */
#define SESSION_TICK_MS 250
#define SESSION_DEFAULT_MAX_RATE 1000000
#define SESSION_DEFAULT_BUDGET_PERCENT 1
#define SESSION_MAP_SCALE_MAX 64

enum session_source {
	SESSION_SOURCE_AUTO,
	SESSION_SOURCE_TRACEPOINT,
	SESSION_SOURCE_KPROBE,
};

struct session_numbers {
	ARRAY_OF(uint64_t);
};

/* A wait counts if it matches one value of every list that is not empty. */
struct session_filters {
	struct session_numbers pids, tids, cpus;
	bool children; /* the descendants of @pids too; or with none, the command and its own */
	struct strings cgroups; /* paths in the cgroup2 hierarchy, each with all that is below it */
	struct strings types;
	struct strings locks;	/* names, globs or addresses */
	struct strings callers; /* globs, for any function in the stack */
};

/* Zeroed, it measures every kernel lock, and no probes. */
struct session_options {
	enum session_source source;
	struct strings probes; /* globs for the placed probes to count */
	bool probes_required;  /* a glob that matches nothing is an error */
	bool user;
	struct strings waits;			/* each --wait */
	const char *wait_program, *wait_module; /* where they are: -x and -m; or NULL */
	char *const *command;			/* the words of what is about to be run; or NULL */
	bool renews; /* its tables can be emptied as it runs, and take twice the memory for it */
	bool no_holders, spin_holders;
	uint64_t max_rate;   /* hits a second at which a probe is detached; 0: no limit */
	uint32_t budget_ppm; /* the millionths of all CPU time that stacks may take; 0: no limit */
	uint64_t map_scale;  /* multiplies the size of every table; 0: 1 */
	struct session_filters filters;
	struct search_paths paths;
	char *const *argv; /* for the recording's header */
};

struct session;

void session_options_free(struct session_options *options);
/* Refuses the filters that are wrong on any machine, such as an unknown type. */
struct error *session_check_filters(const struct session_filters *filters);

/* Loads the programs. @options must outlive the session. */
struct error *session_open(const struct session_options *options, struct session **opened);
/* The kinds of wait that it cannot see on this machine, in words. */
const struct strings *session_unseen(const struct session *session);
/* Attaches everything, then starts counting. */
struct error *session_start(struct session *session);
/* Housekeeping while it runs: enforces the rate limit, follows modules, refines the filters. */
void session_tick(struct session *session);
/* The totals so far. Cheap: it names nothing. */
void session_progress(struct session *session, uint64_t *waits, uint64_t *wait_ns);
/* Stops counting and the clock. It is quick. */
void session_freeze(struct session *session);
/* Does that, and detaches everything. */
void session_stop(struct session *session);
/*
 * A finished recording of everything since the start or the last session_collect(), for the caller
 * to free. It can be taken while the session runs; names are remembered, so that a repeat is cheap
 * and memory stays bounded. Once the session is frozen, Ctrl-C makes it do the rest as
 * session_record_unnamed() does.
 */
struct error *session_record(struct session *session, struct recording **recording);
/* The same figures, quickly: the kernel's locks and frames that have no name yet get kallsyms'
 * alone. */
struct error *session_record_unnamed(struct session *session, struct recording **recording);
/*
 * As session_record(), but takes the counts out of the session: each wait is in exactly one result.
 * With @renew, which needs the option `renews`, it also empties the tables. Counting never stops.
 */
struct error *session_collect(struct session *session, bool renew, struct recording **recording);
/* Whether the tables have been found full, and were not renewed just now. */
bool session_wants_renewal(const struct session *session);
void session_close(struct session *session);
DEFINE_CLEANUP(struct session *, session_close)
