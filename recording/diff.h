/* Two recordings compared, by wait time per second of each. */
#pragma once

#include "recording/rows.h"

struct diff_side {
	bool present;
	struct stats waits;
	double rate; /* nanoseconds of waiting a second */
	/* For a lock, the largest known cause. */
	char *cause;
	enum rec_state state;
	uint64_t cause_ns;
};

struct diff_row {
	char *name;
	struct strings types;
	struct diff_side before, after;
	bool regressed;
};

/* A lock whose type the two recordings did not see alike. */
struct diff_gap {
	char *name;
	const char *type;
	bool after_saw_less;
	struct diff_side before, after;
};

struct diff {
	const struct recording *before, *after;
	struct diff_row total;
	struct {
		ARRAY_OF(struct diff_row); /* the largest change first */
	} rows;
	struct {
		ARRAY_OF(struct diff_gap);
	} gaps; /* they are in no row and no total */
	struct strings
		uncompared;   /* the types that only one side covers in whole, or covers at all */
	struct strings blind; /* those of them that BEFORE has waits of, and AFTER saw less of */
	bool judged, failed;
	double fail_over;
};

/* The recordings must have a duration, and outlive @diff. */
void diff_compute(struct diff *diff, const struct recording *before, const struct recording *after,
		  enum group_by by);
/*
 * Marks what grew by more than @percent. Growth of under @noise_ns a second does not count, nor
 * does a row's if it is under a hundredth of all waiting. It fails for a blind type too.
 */
void diff_judge(struct diff *diff, double percent, uint64_t noise_ns);
void diff_free(struct diff *diff);
