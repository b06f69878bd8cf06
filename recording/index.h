/* How the files that build a recording find its rows. */
#pragma once

#include "recording/recording.h"

/*
 * The index owns every row. Texts and stacks are shared, so their addresses identify them, and a
 * key is a few words: the kind of row, then what tells two of that kind apart.
 */
enum row_kind {
	ROW_STACK,
	ROW_LOCK,
	ROW_PATH,
	ROW_INSTANCE,
	ROW_HOLDER,
	ROW_TASK,
	ROW_CGROUP,
	ROW_PROBE,
	ROW_LOSS,
	ROW_NOTE,
	ROW_FILTER,
	ROW_TYPE,
	ROW_SOURCE,
	ROW_UNSEEN_TYPE,
	ROW_CHAIN,
	ROW_CAUSE,
	ROW_DEADLOCK,
	ROW_OTHER,
};

#define WORD(pointer) ((uint64_t)(uintptr_t)(pointer))
#define KEY(...) (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ })

/* The row with that key. A new one is zeroed, and joins @list. */
#define find_row(recording, list, ...)                                          \
	({                                                                      \
		void **slot_ = map_slot(&(recording)->index, KEY(__VA_ARGS__)); \
                                                                                \
		if (!*slot_) {                                                  \
			*slot_ = xcalloc(1, sizeof(**(list)->items));           \
			array_push(list, *slot_);                               \
		}                                                               \
		(typeof(*(list)->items))*slot_;                                 \
	})

/* A copy whose texts and links live as long as the recording. */
struct rec_cause keep_cause(struct recording *recording, struct rec_cause cause);
/* The row for a cause, or for such other waits. Its figures stay as they are. */
struct rec_blame *find_blame(struct recording *recording, struct rec_lock *lock,
			     const struct rec_cause *given);
struct rec_other *find_other(struct recording *recording, struct rec_other other);
