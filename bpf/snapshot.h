/* What the aggregator has counted at one moment, as plain data. No id in it leads outside it. */
#pragma once

#include "bpf/histogram.h"
#include "bpf/objects.h"
#include "util/map.h"
#include "util/text.h"

struct aggregator;

struct snapshot_row {
	uint32_t id;
	struct row row;
};

struct snapshot_share {
	enum table table;
	uint32_t id;
	struct share share;
	uint64_t unrecorded_ns; /* of its caused_ns: the waits that it stands for have not ended */
};

/* A wait that has not ended. */
struct snapshot_wait {
	struct wait wait;
	struct task_id task; /* zeroed for an interrupt's */
	uint32_t cpu;
	uint32_t object;  /* that its lock guards */
	uint64_t request; /* as in struct context */
};

/* The latest loads and unloads of modules, each at its epoch modulo the size. */
struct module_log {
	uint32_t epoch;
	struct module_event events[MODULE_LOG_SIZE];
};

/* Return addresses, innermost first. */
struct raw_stack {
	const __u64 *frames;
	size_t count;
	uint32_t epoch;
};

struct snapshot {
	uint64_t time_ns;
	struct timing unlisted; /* the waits that found no row */
	struct {
		ARRAY_OF(struct snapshot_row);
	} rows;
	struct {
		ARRAY_OF(struct snapshot_share);
	} shares;
	struct {
		ARRAY_OF(struct snapshot_wait);
	} waits;
	/* By scope, for all CPUs. A call that has not returned has its time so far. */
	struct {
		ARRAY_OF(struct scope_state);
	} scopes;
	uint64_t counters[COUNTER_COUNT];
	uint64_t counting_ns, stacks_ns;	/* what the programs have cost */
	struct map stacks, caches, scope_paths; /* an id, to its struct */
	struct map objects;			/* likewise */
	struct module_log modules;
	/* The programs know only numbers, so whoever takes the snapshot adds these. */
	struct strings scope_events; /* by scope; NULL for one that has none */
	struct map cgroup_paths;     /* by a cgroup's id */
	uint64_t process_ns;	     /* lprobe's own CPU time since the start */
};

/* @time_ns is now, or when counting stopped. */
void snapshot_take(struct aggregator *aggregator, uint64_t time_ns, struct snapshot *snapshot);
void snapshot_free(struct snapshot *snapshot);

/* Has no frames for NULL, or for a stack that is not complete. */
struct raw_stack stack_frames(const struct stack *stack);
/* These find nothing for the id 0. */
struct raw_stack snapshot_stack(const struct snapshot *snapshot, uint32_t id);
const struct cache *snapshot_cache(const struct snapshot *snapshot, uint32_t id);
const struct guarded_object *snapshot_object(const struct snapshot *snapshot, uint32_t id);
const struct scope_path *snapshot_scope_path(const struct snapshot *snapshot, uint32_t id);

void module_log_take(struct aggregator *aggregator, struct module_log *log);
/* Stops the counting of the rows that are marked as rejected in @snapshot. */
void snapshot_reject_rows(struct aggregator *aggregator, const struct snapshot *snapshot);
/* Takes what @snapshot has of the rows and shares out of the tables. What came since stays. */
void snapshot_deduct(struct aggregator *aggregator, const struct snapshot *snapshot);

typedef void context_visitor(const struct context *context, void *data);
/* Calls @visit with a copy of each context. */
void contexts_visit(struct aggregator *aggregator, context_visitor *visit, void *data);
/* The next id after @id that @table has given out, or 0. Start with 0. Rows include spare ones. */
uint32_t table_next_id(struct aggregator *aggregator, enum table table, uint32_t id);
/* One scope's counters, for all CPUs. */
struct scope_state scope_sum(struct aggregator *aggregator, uint32_t scope);

uint64_t timing_count(const struct timing *timing);
