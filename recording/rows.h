/* A recording's waits, grouped one way: what tables, CSV and `top` list. */
#pragma once

#include "recording/recording.h"
#include "util/text.h"

enum group_by {
	GROUP_BY_LOCK,
	GROUP_BY_CALLER,
	GROUP_BY_HOLDER,
	GROUP_BY_TASK,
	GROUP_BY_CGROUP,
	GROUP_BY_PROBE,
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
	ROWS_BY_HOLDER, /* the place of release; the task where that is unknown */
	ROWS_BY_HOLDER_STACK,
	ROWS_BY_TASK,
	ROWS_BY_CGROUP,
	ROWS_BY_PROBE,
	ROWS_BY_MODE,
	ROWS_BY_INSTANCE,
};

/* One lock's part in a row. */
struct row_share {
	const struct rec_lock *lock;
	uint64_t total_ns;
};

/* Its pointers, but for @label, are into the recording. Fields that its key lacks are unknown. */
struct rec_row {
	char *label; /* not yet safe to print */
	struct stats waits;
	const struct rec_lock *lock;
	const struct rec_stack *stack; /* the heaviest of those it groups */
	struct rec_task task;	       /* likewise */
	size_t task_count;
	bool mixed_comms;
	enum wait_mode mode;
	struct {
		ARRAY_OF(struct row_share); /* the largest first */
	} shares;
	size_t rank; /* its place when sorted by wait time */
};

struct rows {
	ARRAY_OF(struct rec_row);
};

/* With @stacks, callers and holders are told apart by their whole stacks. */
enum rows_by rows_key(enum group_by by, bool stacks);
/* Groups the waits for @lock, or for every lock if it is NULL. The longest total comes first. */
void rows_collect(struct rows *rows, const struct recording *recording, const struct rec_lock *lock,
		  enum rows_by key);
void rows_sort(struct rows *rows, enum row_order sort);
/* How many of @count rows a view with that limit shows. */
size_t rows_shown(size_t count, size_t limit);
void rows_free(struct rows *rows);
#define _rows_ _cleanup_(rows_free)

/* The wait time of @lock that no holder accounts for. */
uint64_t lock_unknown_holder_ns(const struct rec_lock *lock);
/* The one mode that @lock was waited for in, or none. */
enum wait_mode lock_only_mode(const struct rec_lock *lock);
/* "rwsem, write". The caller frees these. */
char *lock_kind_label(const struct rec_lock *lock);
/* "rsync (2210)" */
char *task_label(const struct rec_task *task);
/* "fs/namei.c:4521", or NULL. */
char *frame_source(const struct rec_frame *frame);
/* What to call a lock or a row so that the name holds after a reboot: no index, pid or address. */
char *lock_lasting_name(const struct rec_lock *lock);
char *row_lasting_name(const struct rec_row *row);
