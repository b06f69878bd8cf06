/* The parts of turning a snapshot into a recording. */
#pragma once

#include "measure/source.h"

/* Where a row of the snapshot went. */
struct placed_row {
	const struct row *row;
	struct rec_lock *lock;
	const struct rec_stack *stack;
};

/* One recording in the making. */
struct record_job {
	struct session *session;
	struct snapshot *snapshot;
	struct recording *recording;
	struct map rows; /* an id, to its struct placed_row; without those that are left out */
};

static inline const struct placed_row *placed_row(const struct record_job *job, uint32_t id)
{
	return map_get(&job->rows, &id, sizeof(id));
}

/*
 * A finished recording of @snapshot, from the session's start. It leaves in @snapshot only that
 * part of each holder's time which it has recorded.
 */
struct recording *record_snapshot(struct session *session, struct snapshot *snapshot);
/* The locks with their paths, instances, tasks and cgroups, and the waits beneath each scope. */
void record_rows(struct record_job *job);
void record_holders(struct record_job *job);
/* What was lost, and the programs that measured. */
void record_losses(struct record_job *job);
void record_programs(struct record_job *job);

struct rec_task record_task(struct recording *recording, const struct task_id *task);
enum rec_mode record_mode(enum wait_mode mode);
