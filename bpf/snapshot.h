/* What the aggregator has counted at one moment, as plain data. */
#pragma once

#include "bpf/aggregator.h"
#include "bpf/histogram.h"

struct snapshot_row {
	uint32_t id;
	struct row row;
};

struct snapshot_share {
	enum table table;
	uint32_t id;
	struct share share;
};

/* A wait that has not ended. */
struct snapshot_wait {
	struct wait wait;
	struct task_id task; /* zeroed for one that holds a CPU */
	uint32_t cpu;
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
};

/* @time_ns is now, or when counting stopped. */
void snapshot_take(struct aggregator *aggregator, uint64_t time_ns, struct snapshot *snapshot);
void snapshot_copy(const struct snapshot *from, struct snapshot *copy);
void snapshot_free(struct snapshot *snapshot);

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
/* As a recording has it: "spinlock", "pthread-mutex", ... */
const char *wait_type_name(enum wait_type type);
