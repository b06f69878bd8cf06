/* What each row means: its lock's name and its callers. Worked out once, and remembered. */
#pragma once

#include "analysis/callers.h"

/* The strings must live until analysis_forget(): see symbolizer_text(). */
struct row_info {
	struct rec_lock_id lock;
	struct frame_list frames; /* from the caller outwards */
	const char *holder_hint;
	uint32_t lock_offset; /* of the address that is waited on, in its lock */
	enum wait_mode mode;  /* for a row whose key has none */
	/* For a declared wait, whose row has a hash where others have an address. */
	bool has_address;
	uint64_t address;
	const char *what;
	bool idle;  /* no contention at all: it is left out, and no longer counted */
	bool final; /* nothing that is learnt later can change this */
};

/* What only the measuring side knows. The last two are for rows whose `space` is not 0. */
struct analysis_ops {
	bool (*wants_row)(void *data, const struct row_info *info);
	void (*describe_row)(void *data, const struct row *row, struct row_info *info);
	void (*describe_stack)(void *data, uint32_t space, uint32_t stack,
			       struct frame_list *frames);
};

/* What has been learnt from the snapshots of one run. */
struct analysis {
	struct symbolizer *symbolizer;
	const struct analysis_ops *ops;
	void *data;
	bool selects_by_name;	  /* wants_row() may refuse a row for its name or callers */
	bool offers_spin_holders; /* --spin-holders would work, and is off */
	bool ended;		  /* no more waits will come, so Ctrl-C hurries the naming */

	/* The rest is its own, by id. */
	struct map rows, callers, hasty_callers;
	struct map analysed_rows; /* those that the namer has learnt from */
	uint32_t epoch;		  /* in which it did */
};

/*
 * Describes the rows that have no description yet, or whose name may improve. Those that will never
 * be wanted, it marks as rejected in @snapshot.
 */
void analysis_update(struct analysis *analysis, struct snapshot *snapshot);
/* The slow part of that for one row, which may be done early. It decides nothing. */
void analysis_learn_row(struct analysis *analysis, uint32_t id, const struct lock_sample *lock);
/* NULL for a row that has not been described, is idle or is not wanted. */
const struct row_info *analysis_row(const struct analysis *analysis, uint32_t id);
/* The callers in the kernel stack that has this @id. They live until analysis_forget(). */
const struct callers *analysis_callers(struct analysis *analysis, uint32_t id,
				       struct raw_stack stack);
/* Whether some rows were described in a hurry: see symbolizer_hurry(). */
bool analysis_is_hasty(const struct analysis *analysis);
/* Frees all that it remembers by id. It stays usable. */
void analysis_forget(struct analysis *analysis);

/* Describes one lock sample of a kernel lock whose @callers are known. */
void analysis_describe_lock(struct analysis *analysis, const struct lock_sample *lock,
			    const struct callers *callers, struct row_info *info);
