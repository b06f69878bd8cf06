#include "measure/worst.h"

#include "measure/sampler.h"

/* Until its row is described, a wait may be idleness or fail a filter. So many more are kept. */
#define DOUBTFUL_KEPT 256

struct worst_wait {
	struct long_wait wait;
	struct task_id task, holder;
	uint32_t object;
	struct wait_history *history;
};

struct worst_waits {
	ARRAY_OF(struct worst_wait); /* the longest first */
	uint64_t floor_ns;	     /* no wait that is as short can be among the worst */
};

static int longest_first(const void *a, const void *b)
{
	return compare_numbers(((const struct worst_wait *)b)->wait.ns,
			       ((const struct worst_wait *)a)->wait.ns);
}

static bool is_surely_wanted(const struct session *session, uint32_t id)
{
	return analysis_row(&session->analysis, id) ||
	       (!session->analysis.selects_by_name &&
		!aggregator_memory(session->aggregator)->rows[id].key.space);
}

static size_t count_of_row(const struct worst_wait *waits, size_t count, uint32_t row)
{
	size_t found = 0;

	for (size_t i = 0; i < count; i++)
		found += waits[i].wait.row == row;
	return found;
}

static void trim(struct session *session, struct worst_waits *worst)
{
	const struct row *rows = aggregator_memory(session->aggregator)->rows;
	size_t kept = 0, sure = 0;

	array_sort(worst, longest_first);
	array_for_each(entry, worst) {
		uint32_t row = entry->wait.row;
		bool wanted = is_surely_wanted(session, row);

		if (sure == LONG_WAITS || rows[row].rejected ||
		    (!wanted && (kept - sure == DOUBTFUL_KEPT ||
				 count_of_row(worst->items, kept, row) == LONG_WAITS))) {
			wait_history_release(entry->history);
			continue;
		}
		if (!entry->history && entry->task.tid)
			entry->history =
				sampler_keep_wait(session, entry->task.tid, entry->wait.start_ns);
		worst->items[kept++] = *entry;
		if (wanted && ++sure == LONG_WAITS)
			worst->floor_ns = entry->wait.ns;
	}
	worst->count = kept;
}

void worst_take(struct session *session, struct long_wait_list *ended)
{
	const struct share *shares = aggregator_memory(session->aggregator)->shares;
	struct worst_waits *worst = session->worst = session->worst ?: xcalloc(1, sizeof(*worst));

	long_waits_take(session->aggregator, worst->floor_ns, ended);
	array_for_each(wait, ended)
		array_push(worst, (struct worst_wait){ *wait, shares[wait->task].task,
						       shares[wait->holder].task,
						       .object = shares[wait->instance].object });
	if (ended->count)
		trim(session, worst);
}

uint64_t worst_longest_ns(const struct session *session, uint64_t since_ns)
{
	if (session->worst)
		array_for_each(entry, session->worst)
			if (entry->wait.start_ns + entry->wait.ns > since_ns)
				return entry->wait.ns;
	return 0;
}

/* A wait that no sample met may still have a holder. */
static struct rec_cause cause_of(struct session *session, struct record_job *job,
				 const struct worst_wait *entry)
{
	struct rec_cause cause;

	if (entry->history && sampler_wait_cause(session, job, entry->history, &cause))
		return cause;
	cause = (struct rec_cause){};
	if (entry->holder.comm[0])
		cause.task = record_task(job->recording, &entry->holder);
	return cause;
}

/* False if its row is left out. */
static bool record_wait(struct session *session, struct record_job *job,
			const struct worst_wait *entry)
{
	const struct long_wait *wait = &entry->wait;
	const struct placed_row *row = placed_row(job, wait->row);
	struct rec_worst worst = {
		.start_ns = (int64_t)(wait->start_ns - session->part_start_ns),
		.wait_ns = wait->ns,
	};

	/* With the table full, a wait has no lock. It is still one of the worst. */
	if (!row && (wait->row || job->analysis->selects_by_name))
		return false;
	if (row) {
		worst.lock = row->lock->id.name;
		worst.type = row->lock->id.type;
		worst.what = record_what(job, entry->object);
		worst.mode = mode_without_part(row->row->key.mode) ?: row->info->mode;
		/* For one wait, an estimate is of no use. */
		if (!row->row->key.guessed)
			worst.stack =
				sampler_waiter_stack(session, job->recording, &row->info->frames,
						     entry->task.tid, wait->start_ns);
	}
	worst.task = record_task(job->recording, &entry->task);
	worst.cause = cause_of(session, job, entry);
	recording_add_worst(job->recording, worst);
	return true;
}

void worst_record(struct session *session, struct record_job *job)
{
	size_t recorded = 0;

	array_for_each(entry, session->worst)
		if (recorded < LONG_WAITS)
			recorded += record_wait(session, job, entry);
}

void worst_clear(struct session *session)
{
	if (!session->worst)
		return;
	array_for_each(entry, session->worst)
		wait_history_release(entry->history);
	array_free(session->worst);
	free(take(session->worst));
}
