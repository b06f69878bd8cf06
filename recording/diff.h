/* Two recordings compared, by wait time per second of each. */
#pragma once

#include "recording/rows.h"

struct diff_side {
	bool present;
	struct stats waits;
	double rate; /* nanoseconds of waiting a second */
};

struct diff_row {
	char *name;
	struct strings types;
	struct diff_side before, after;
	bool regressed;
};

struct diff {
	const struct recording *before, *after;
	struct diff_row total;
	struct {
		ARRAY_OF(struct diff_row); /* the largest change first */
	} rows;
	bool judged, failed;
	double fail_over;
};

/* The recordings must have a duration, and outlive @diff. */
void diff_compute(struct diff *diff, const struct recording *before, const struct recording *after,
		  enum group_by by);
/*
 * Marks what grew by more than @percent. Growth of under @noise_ns a second does not count, nor
 * does a row's if it is under a hundredth of all waiting.
 */
void diff_judge(struct diff *diff, double percent, uint64_t noise_ns);
void diff_free(struct diff *diff);
