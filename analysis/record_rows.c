#include <string.h>

#include "analysis/record.h"
#include "analysis/what.h"

void stats_add_timing(struct stats *stats, const struct timing *timing)
{
	_stats_ struct stats more = {
		.count = timing_count(timing),
		.total_ns = timing->total_ns,
		.spin_ns = timing->spin_ns,
		.max_ns = timing->max_ns,
	};

	for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
		uint64_t high = bucket_low_ns(i + 1);

		if (i == HISTOGRAM_BUCKETS - 1 && timing->max_ns >= high)
			high = timing->max_ns + 1;
		stats_add_bucket(&more, bucket_low_ns(i), high, timing->buckets[i]);
	}
	stats_add(stats, &more);
}

struct rec_task record_task(struct recording *recording, const struct task_id *task)
{
	_free_ char *comm = xstrndup(task->comm, strnlen(task->comm, sizeof(task->comm)));
	struct rec_task shown = { *comm ? comm : NULL, task->pid, task->tid, NULL };

	if ((task->pid | task->tid) & PID_OUTSIDE)
		shown.pid = shown.tid = 0;
	return recording_task(recording, shown);
}

const char *record_what(struct record_job *job, uint32_t object)
{
	_free_ char *what = what_text(snapshot_object(job->snapshot, object));

	return recording_text(job->recording, what);
}

/* For these the programs do not count the spinning apart. */
static bool only_spins(const struct row *row)
{
	return wait_type_has(row->key.type, TRAIT_SPINS);
}

/* Adds @waits to every scope that they were beneath, and returns the innermost one's event. */
static const char *charge_scopes(struct record_job *job, uint32_t id, const struct stats *waits)
{
	const struct strings *events = &job->snapshot->scope_events;
	const struct scope_path *path;
	const char *innermost = NULL;

	for (int depth = 0; depth < SCOPE_DEPTH && (path = snapshot_scope_path(job->snapshot, id));
	     depth++, id = path->outer) {
		const char *event = path->scope < events->count ? events->items[path->scope] : NULL;

		if (event)
			stats_add(&recording_probe(job->recording, event, NULL)->waits, waits);
		innermost = innermost ?: event;
	}
	return innermost;
}

static void add_path(struct record_job *job, uint32_t row, struct rec_path path)
{
	if (!job->add_paths || !job->add_paths(job->data, job, row, path))
		recording_add_waits(job->recording, placed_row(job, row)->lock, path.stack,
				    path.mode, path.probe, &path.waits);
}

static void add_row(struct record_job *job, const struct snapshot_row *entry)
{
	const struct row_info *info = analysis_row(job->analysis, entry->id);
	const struct row *row = &entry->row;
	_stats_ struct stats waits = {};
	struct placed_row placed = { .row = row, .info = info };

	if (!info)
		return;
	placed.stack = recording_stack(job->recording, info->frames.items, info->frames.count);
	stats_add_timing(&waits, &row->waits);
	if (only_spins(row))
		waits.spin_ns = waits.total_ns;
	placed.lock = recording_lock(job->recording, info->lock);
	*map_slot(&job->rows, &entry->id, sizeof(entry->id)) = xmemdup(&placed, sizeof(placed));
	/* A wait that ends during a snapshot may have its count in it, and its time in the next. */
	if (!waits.count && !waits.total_ns)
		return;
	if (row->key.guessed)
		placed.lock->sampled_waits += waits.count;
	if (info->holder_hint && !placed.lock->holder_hint)
		placed.lock->holder_hint = recording_text(job->recording, info->holder_hint);
	add_path(job, entry->id,
		 (struct rec_path){ placed.stack, mode_without_part(row->key.mode) ?: info->mode,
				    charge_scopes(job, row->key.scope_path, &waits), waits });
	if (row->key.class == CLASS_ADDRESS)
		recording_add_instance(job->recording, placed.lock, info->lock.name,
				       info->has_address ? info->address
							 : row->key.where - info->lock_offset,
				       info->what, &waits);
}

static void add_share(struct record_job *job, const struct snapshot_share *entry,
		      bool unlisted_count)
{
	const struct share *share = &entry->share;
	const struct placed_row *row = placed_row(job, share->row);
	struct rec_lock *lock = row ? row->lock : NULL;
	struct stats waits = { .count = share->waits,
			       .total_ns = share->wait_ns,
			       .spin_ns = row && only_spins(row->row) ? share->wait_ns
								      : share->spin_ns,
			       .max_ns = share->max_ns };
	const char *cgroup;

	if (!(waits.count || waits.total_ns) || !(row || (!share->row && unlisted_count)))
		return;
	if (entry->table == TABLE_INSTANCES) {
		if (lock)
			recording_add_instance(job->recording, lock, row->info->lock.name,
					       share->id - row->info->lock_offset,
					       record_what(job, share->object), &waits);
		if (lock && share->object == OBJECT_LOST && !only_spins(row->row))
			recording_add_note(
				job->recording, REC_NOTE_PLAIN,
				"There were too many files and sockets to say for each lock which one it guards. Raise --map-scale.");
		return;
	}
	if (entry->table == TABLE_TASKS)
		recording_add_task(job->recording, lock, record_task(job->recording, &share->task),
				   &waits);
	cgroup = map_get(&job->snapshot->cgroup_paths, &share->id, sizeof(share->id));
	if (cgroup)
		recording_add_cgroup(job->recording, lock, cgroup, &waits);
}

void record_rows(struct record_job *job)
{
	/* Nobody can say whether a wait without a row has the name or caller that is wanted. */
	bool unlisted_count = !job->analysis->selects_by_name;

	array_for_each(row, &job->snapshot->rows)
		add_row(job, row);
	if (unlisted_count)
		stats_add_timing(&job->recording->unlisted, &job->snapshot->unlisted);
	array_for_each(share, &job->snapshot->shares)
		add_share(job, share, unlisted_count);
}
