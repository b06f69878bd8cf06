/* A recording's waits, grouped one way: what tables, CSV and `top` list. */
#pragma once

#include "recording/labels.h"
#include "util/text.h"

enum group_by {
	GROUP_BY_LOCK,
	GROUP_BY_CALLER,
	GROUP_BY_HOLDER,
	GROUP_BY_TASK,
	GROUP_BY_CGROUP,
	GROUP_BY_PROBE,
	GROUP_BY_CAUSE,
	GROUP_BY_WHAT,
	GROUP_BY_OTHER,
	GROUP_BY_WORST,
	GROUP_BY_COUNT,
};

enum row_order {
	SORT_BY_WAIT,
	SORT_BY_WAITS,
	SORT_BY_MAX,
	SORT_BY_AVG,
	SORT_BY_P50,
	SORT_BY_P99,
	SORT_BY_NAME,
	ROW_ORDER_COUNT,
};

/* The words for these on the command line, each list ended by NULL. */
extern const char *const group_by_names[], *const row_order_names[];

enum rows_by {
	ROWS_BY_LOCK,
	ROWS_BY_CALLER,
	ROWS_BY_CALLER_STACK,
	ROWS_BY_HOLDER, /* the name, the cgroup and the place of release, or else the task */
	ROWS_BY_HOLDER_STACK,
	ROWS_BY_TASK,
	ROWS_BY_CGROUP,
	ROWS_BY_PROBE,
	ROWS_BY_MODE,
	ROWS_BY_PROGRAM, /* the function of a program that a kernel path was reached from */
	ROWS_BY_CAUSE,
	ROWS_BY_CAUSE_STACK,
	ROWS_BY_WHAT,
	ROWS_BY_OTHER, /* these three ignore the lock */
	ROWS_BY_OTHER_STACK,
	ROWS_BY_WORST,
};

/* One lock's part in a row. */
struct row_share {
	const struct rec_lock *lock;
	uint64_t total_ns;
};

/* Its pointers, but for @label, are into the recording. Fields that its key lacks are unknown. */
struct rec_row {
	char *label;	    /* not yet safe to print */
	struct stats waits; /* for causes and other waits, only the time */
	uint64_t whole_ns;  /* what it is a share of */
	const struct rec_lock *lock;
	const struct rec_stack *stack; /* the heaviest of those it groups */
	struct rec_task task;	       /* likewise */
	size_t task_count;
	const struct rec_cause *cause; /* likewise */
	struct rec_place place;	       /* where most of a cause's or other wait's time was spent */
	const struct rec_other *other;
	const struct rec_worst *worst;
	enum wait_mode mode;
	struct {
		ARRAY_OF(struct row_share); /* the largest first */
	} shares;
	size_t rank; /* its place when sorted by wait time */
};

struct rows {
	ARRAY_OF(struct rec_row);
};

/* With @stacks, callers, holders, causes and other waits are told apart by their whole stacks. */
enum rows_by rows_key(enum group_by by, bool stacks);
/* Groups the waits for @lock, or for every lock if it is NULL. The longest total comes first; futex
 * sleeps and the unknown cause come last. */
void rows_collect(struct rows *rows, const struct recording *recording, const struct rec_lock *lock,
		  enum rows_by key);
void rows_sort(struct rows *rows, enum row_order sort);
/* How many of @count rows a view with that limit shows. */
size_t rows_shown(size_t count, size_t limit);
void rows_free(struct rows *rows);
#define _rows_ _cleanup_(rows_free)

/* What to call a row so that the name holds after a reboot: no index, pid or address. */
char *row_lasting_name(const struct rec_row *row);
/* Whether it is asleep in a futex, which may be idleness and so is in no total. */
bool row_is_futex(const struct rec_row *row);
