/* The parts of turning a snapshot into a recording. */
#pragma once

#include "analysis/row_info.h"

/* Where a row of the snapshot went. */
struct placed_row {
	const struct row *row;
	const struct row_info *info;
	struct rec_lock *lock;
	const struct rec_stack *stack;
};

/* One recording in the making. */
struct record_job {
	struct analysis *analysis;
	struct snapshot *snapshot;
	struct recording *recording;
	struct map rows; /* an id, to its struct placed_row; without those that are left out */
	/* It may add a row's waits to its lock itself, divided by their stacks in programs. */
	bool (*add_paths)(void *data, struct record_job *job, uint32_t row, struct rec_path path);
	void *data;
};

static inline const struct placed_row *placed_row(const struct record_job *job, uint32_t id)
{
	return map_get(&job->rows, &id, sizeof(id));
}

/* These need analysis_update() first. Free @job->rows with map_free_values() afterwards. */

/* The locks with their paths, instances, tasks and cgroups, and the waits beneath each scope. */
void record_rows(struct record_job *job);
/* After that. It sets each share's unrecorded_ns. */
void record_holders(struct record_job *job);

/* What the object of this id is, as a string of the recording's; or NULL. */
const char *record_what(struct record_job *job, uint32_t object);
struct rec_task record_task(struct recording *recording, const struct task_id *task);
/* Appends @timing to @stats. */
void stats_add_timing(struct stats *stats, const struct timing *timing);
