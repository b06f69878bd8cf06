#include "measure/timeline.h"

#include <sys/param.h>

#include "util/clock.h"

/* From 34 ms on, a wait is spread over the time before its end. */
#define FIRST_LONG_BUCKET (1 + (25 - HISTOGRAM_FIRST_POWER) * 4)
#define LONG_BUCKETS (HISTOGRAM_BUCKETS - FIRST_LONG_BUCKET)
#define CROWD (LONG_WAITS / 2)

struct row_line {
	struct rec_lock *steps;
	uint64_t total_ns; /* this and the counts are the row's, as last noted */
	uint32_t counts[LONG_BUCKETS];
};

struct timeline {
	struct recording *store; /* has a lock for each row, since rows get their names last */
	struct map rows;	 /* an id, to its struct row_line */
	uint64_t noted_ns;
};

/* What one row has gained between two times, and has no place yet. */
struct growth {
	const struct session *session;
	struct rec_lock *steps;
	uint64_t from_ns, to_ns, wait_ns;
	uint32_t counts[LONG_BUCKETS];
	uint64_t first_end_ns, last_end_ns; /* of its long waits */
};

static void place(struct growth *growth, uint64_t from_ns, uint64_t to_ns, uint64_t wait_ns)
{
	const struct session *session = growth->session;

	wait_ns = MIN(wait_ns, growth->wait_ns);
	growth->wait_ns -= wait_ns;
	recording_add_to_timeline(
		session->timeline->store, growth->steps,
		subtract_capped(from_ns, session->part_start_ns),
		subtract_capped(MIN(to_ns, growth->to_ns), session->part_start_ns), wait_ns);
}

/* A crowd that is let go ends together, so some of its waits tell when the others did. */
static void place_known_waits(struct growth *growth, uint32_t row,
			      const struct long_wait_list *ended)
{
	uint64_t placed = 0, first_ns = UINT64_MAX, last_ns = 0;

	array_for_each(wait, ended) {
		uint64_t bucket = MIN(histogram_bucket(wait->ns), HISTOGRAM_BUCKETS - 1);

		if (wait->row != row || bucket < FIRST_LONG_BUCKET ||
		    !growth->counts[bucket - FIRST_LONG_BUCKET])
			continue;
		growth->counts[bucket - FIRST_LONG_BUCKET]--;
		place(growth, wait->start_ns, wait->start_ns + wait->ns, wait->ns);
		first_ns = MIN(first_ns, wait->start_ns + wait->ns);
		last_ns = MAX(last_ns, wait->start_ns + wait->ns);
		placed++;
	}
	growth->first_end_ns = placed >= CROWD ? first_ns : growth->from_ns;
	growth->last_end_ns = placed >= CROWD ? last_ns : growth->to_ns;
}

static double middle_ns(size_t long_bucket)
{
	size_t bucket = FIRST_LONG_BUCKET + long_bucket;

	return (double)(bucket_low_ns(bucket) + bucket_low_ns(bucket + 1)) / 2;
}

/* A bucket's waits are within a ninth of its middle; those of the last may be any longer. */
static void place_long_waits(struct growth *growth)
{
	double estimate = 0, scale;

	for (size_t i = 0; i < LONG_BUCKETS; i++)
		estimate += growth->counts[i] * middle_ns(i);
	if (estimate <= 0)
		return;
	scale = (double)growth->wait_ns / estimate;
	/* Then they cannot explain it all, and the rest is short waits. */
	if (scale > 10.0 / 9 && !growth->counts[LONG_BUCKETS - 1])
		scale = 1;
	for (size_t i = 0; i < LONG_BUCKETS; i++) {
		uint64_t ns = (uint64_t)(middle_ns(i) * scale);

		place(growth, subtract_capped(growth->first_end_ns, ns), growth->last_end_ns,
		      ns * growth->counts[i]);
	}
}

static struct row_line *line_of(struct timeline *timeline, uint32_t id)
{
	struct row_line **line = (struct row_line **)map_slot(&timeline->rows, &id, sizeof(id));

	if (!*line) {
		_free_ char *name = xasprintf("%u", id);

		*line = xcalloc(1, sizeof(**line));
		(*line)->steps =
			recording_lock(timeline->store, (struct rec_lock_id){ .name = name });
	}
	return *line;
}

static void note_row(struct session *session, uint32_t id, const struct timing *timing,
		     uint64_t now, const struct long_wait_list *ended)
{
	uint64_t total_ns = __atomic_load_n(&timing->total_ns, __ATOMIC_RELAXED);
	struct row_line *line = total_ns ? line_of(session->timeline, id) : NULL;
	struct growth growth;
	bool any_long = false;

	if (!line || total_ns <= line->total_ns)
		return;
	growth = (struct growth){ session, line->steps, MIN(session->timeline->noted_ns, now), now,
				  .wait_ns = total_ns - line->total_ns };
	line->total_ns = total_ns;
	for (size_t i = 0; i < LONG_BUCKETS; i++) {
		growth.counts[i] = timing->buckets[FIRST_LONG_BUCKET + i] - line->counts[i];
		line->counts[i] += growth.counts[i];
		any_long |= growth.counts[i];
	}
	if (any_long) {
		place_known_waits(&growth, id, ended);
		place_long_waits(&growth);
	}
	place(&growth, growth.from_ns, now, growth.wait_ns);
}

static struct timeline *timeline_of(struct session *session)
{
	if (!session->timeline) {
		session->timeline = xcalloc(1, sizeof(*session->timeline));
		session->timeline->store = recording_new();
		session->timeline->store->timeline_step_ns = SESSION_TICK_MS * NS_PER_MS;
		session->timeline->noted_ns = session->part_start_ns;
	}
	return session->timeline;
}

void timeline_tick(struct session *session, const struct long_wait_list *ended)
{
	const struct row *rows = aggregator_memory(session->aggregator)->rows;
	struct timeline *timeline = timeline_of(session);
	uint64_t now = clock_now_ns();

	for (uint32_t id = 0; (id = table_next_id(session->aggregator, TABLE_ROWS, id));)
		if (!rows[id].rejected)
			note_row(session, id, &rows[id].waits, now, ended);
	timeline->noted_ns = now;
}

void timeline_observe(struct session *session, const struct snapshot *snapshot,
		      const struct long_wait_list *ended)
{
	struct timeline *timeline = timeline_of(session);

	array_for_each(entry, &snapshot->rows)
		if (!entry->row.rejected)
			note_row(session, entry->id, &entry->row.waits, snapshot->time_ns, ended);
	timeline->noted_ns = snapshot->time_ns;
}

void timeline_record(struct session *session, struct record_job *job)
{
	const struct timeline *timeline = timeline_of(session);
	uint64_t step_ns = timeline->store->timeline_step_ns;

	job->recording->timeline_step_ns = step_ns;
	array_for_each(entry, &job->snapshot->rows) {
		const struct row_line *line =
			map_get(&timeline->rows, &entry->id, sizeof(entry->id));
		const struct placed_row *row = placed_row(job, entry->id);

		for (size_t i = 0; line && row && i < line->steps->timeline.count; i++)
			recording_add_to_timeline(job->recording, row->lock, i * step_ns,
						  (i + 1) * step_ns,
						  line->steps->timeline.items[i]);
	}
}

void timeline_clear(struct session *session)
{
	if (!session->timeline)
		return;
	recording_free(session->timeline->store);
	map_free_values(&session->timeline->rows);
	free(take(session->timeline));
}
