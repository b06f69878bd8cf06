/* How the files that make rows gather them. */
#pragma once

#include "recording/rows.h"

struct grouping {
	struct rows *rows;
	const struct rec_lock *lock; /* the one being added */
	struct map places;	     /* a key's row, as its index */
	struct map tasks_seen;
	struct map votes; /* rows_stalls.c: a row's time in each function */
};

/* What tells two rows apart. Texts and stacks are shared, so their addresses serve. */
struct group_key {
	const void *pointers[6];
	uint64_t numbers[2];
};

/* Adds @waits to the row for @key, which starts as @first. */
struct rec_row *add_to_row(struct grouping *grouping, struct group_key key, struct rec_row first,
			   const char *label, const struct stats *waits);
void add_share(struct rec_row *row, const struct rec_lock *lock, uint64_t total_ns);
/* Counts @task among the row's, once. */
void count_task(struct grouping *grouping, struct rec_row *row, const struct rec_task *task);

/* In rows_stalls.c. With @whole, rows are told apart by their whole stacks. */
void add_cause(struct grouping *grouping, const struct rec_blame *blame, bool whole);
void add_other(struct grouping *grouping, const struct rec_other *other, bool whole);
void add_worst(struct grouping *grouping, const struct rec_worst *worst);
/* Gives the rows of the first two their places and labels. Call it before they are sorted. */
void describe_stalls(struct grouping *grouping);
