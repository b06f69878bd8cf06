#include <unistd.h>

#include "measure/sampler_private.h"
#include "measure/waiter_stacks.h"
#include "util/clock.h"

/* How long a sample may wait for the release that will show who held a lock. */
#define VERDICT_PATIENCE_NS (2 * NS_PER_S)

void sampler_lock(struct session *session)
{
	pthread_mutex_lock(&session->sampler->sampling.lock);
}

void sampler_unlock(struct session *session)
{
	pthread_mutex_unlock(&session->sampler->sampling.lock);
}

struct holders *sampler_holders(struct session *session)
{
	return session->sampler->sampling.looker.holders;
}

struct program_stacks *sampler_program_stacks(struct session *session)
{
	return session->sampler->sampling.looker.programs;
}

void sampler_prepare(struct session *session)
{
	struct sampler *sampler = session->sampler = xcalloc(1, sizeof(*sampler));
	struct sampling_thread *sampling = &sampler->sampling;

	sampler->session = session;
	sampler->found = (struct found_waits){ session, .sampling = sampling };
	sampling->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	sampling->cpu_ppm = (session->options->budget_ppm * sysconf(_SC_NPROCESSORS_ONLN) +
			     SAMPLING_BUDGET_SHARE - 1) /
			    SAMPLING_BUDGET_SHARE;
	looks_prepare(&sampling->looks, session->aggregator, session->options->user);
	sampling->looker.looks = &sampling->looks;
	sampling->looker.programs = program_stacks_new(session);
	sampling->looker.holders = holders_new(session, sampling->looker.programs);
}

static struct error *start(struct sampler *sampler)
{
	struct sampling_thread *sampling = &sampler->sampling;

	program_stacks_start(sampling->looker.programs);
	TRY(holders_start(sampling->looker.holders));
	TRY(looks_open(&sampling->looks));
	sampling->looks.shared->follows_chains = true;
	TRY(found_waits_start(&sampler->found));
	sampling->looks.shared->follows_chains = !sampler->session->options->no_holders;
	return sampling_start(sampling);
}

void sampler_start(struct session *session)
{
	struct error *err = start(session->sampler);

	session->sampler->failure = err ? error_into_message(err) : NULL;
}

/* Returns whether every verdict is in. */
static bool judge(struct sampler *sampler, struct sample *sample, bool last_chance)
{
	bool complete = true;

	array_for_each(inquiry, &sample->inquiries) {
		struct holder_suspect suspects[HOLDER_SUSPECTS];

		if (inquiry->verdict.kind != HOLDER_NOT_YET)
			continue;
		for (size_t i = 0; i < inquiry->count; i++) {
			const struct close_look *close =
				&sample->suspects.items[inquiry->first + i];

			suspects[i] = (struct holder_suspect){ close->chain,
							       task_stack_frames(&close->stack),
							       &close->stack.witness };
		}
		sampler_lock(sampler->session);
		inquiry->verdict =
			holders_judge(sampler->sampling.looker.holders, &inquiry->waiter,
				      sample->time_ns, suspects, inquiry->count, last_chance);
		sampler_unlock(sampler->session);
		complete &= inquiry->verdict.kind != HOLDER_NOT_YET;
	}
	return complete || last_chance;
}

/* Tallies the samples in their order, as far as their verdicts are in; with @all, to the last. */
static void catch_up(struct sampler *sampler, bool all)
{
	uint64_t now = clock_now_ns();
	bool in_order = true;

	histories_tidy(&sampler->causes, now);
	sampling_take(&sampler->sampling, &sampler->waiting);
	array_for_each(each, &sampler->waiting) {
		struct sample *sample = *each;

		in_order &=
			judge(sampler, sample, all || sample->time_ns + VERDICT_PATIENCE_NS < now);
		if (!in_order)
			continue;
		found_waits_follow(&sampler->found, sample);
		tally_chains(sampler, sample);
		other_waits_tally(sampler, sample);
		deadlocks_follow(&sampler->deadlocks, sample);
		sample_free(sampler->latest);
		sampler->latest = take(*each);
	}
	array_keep_if(each, &sampler->waiting, *each);
}

/* Work that seems to cost more than this for each look has read a file, which is done once. */
#define LOOK_COST_MAX_NS (20 * NS_PER_US)

void sampler_tick(struct session *session)
{
	struct sampler *sampler = session->sampler;
	uint64_t start_ns = clock_thread_ns(), most_ns = NS_PER_MS, used_ns;

	catch_up(sampler, false);
	if (sampler->latest)
		most_ns += sampler->latest->pass.looks.count * LOOK_COST_MAX_NS;
	used_ns = clock_thread_ns() - start_ns;
	sampling_charge(&sampler->sampling, used_ns < most_ns ? used_ns : most_ns);
}

struct open_starts {
	struct map starts;
	uint64_t time_ns;
};

static bool may_be_open(const struct wait_history *history, const void *data)
{
	const struct open_starts *open = data;

	return !history->row || history->start >= open->time_ns ||
	       map_find(&open->starts, &history->start, sizeof(history->start));
}

/* Their time is in the snapshot's rows, so their samples must be in the totals. */
static void end_histories(struct sampler *sampler, const struct snapshot *snapshot)
{
	struct open_starts open = { .time_ns = snapshot->time_ns };

	array_for_each(each, &snapshot->waits)
		map_add(&open.starts, &each->wait.start_ns, sizeof(each->wait.start_ns));
	histories_end(&sampler->causes, may_be_open, &open);
	map_free(&open.starts);
}

void sampler_observe(struct session *session, struct snapshot *snapshot)
{
	struct sampler *sampler = session->sampler;

	if (session->stop_ns)
		sampling_stop(&sampler->sampling, session->stop_ns);
	open_waits_observe(sampler, snapshot);
	catch_up(sampler, true);
	end_histories(sampler, snapshot);
	sampler_lock(session);
	snapshot->process_ns += sampler->sampling.glances_ns;
	waiter_stacks_settle(holders_waiter_stacks(sampler_holders(session)), snapshot);
	sampler_unlock(session);
}

static void record_limits(struct sampler *sampler, struct recording *recording)
{
	struct session *session = sampler->session;
	_free_ char *failure = sampler->failure ? xasprintf("what tasks do or are blocked on: %s",
							    sampler->failure)
						: NULL;

	if (failure)
		recording_add_note(recording, REC_NOTE_UNSEEN, failure);
	if (failure || kernel_kallsyms(session_kernel(session))->hidden)
		recording_add_note(recording, REC_NOTE_UNSEEN,
				   "tasks that were blocked before the start");
	/* The kernel's iterator gives only the tasks of its reader's namespace. */
	else if (aggregator_memory(session->aggregator)->globals->self.pid_level)
		recording_add_note(
			recording, REC_NOTE_UNSEEN,
			"tasks outside this pid namespace that were blocked before the start");
	sampler_lock(session);
	if (sampler->sampling.held_back)
		recording_add_note(
			recording, REC_NOTE_PLAIN,
			"To stay within --budget, the tasks were sampled less than once a second. Causes and other waits are rough.");
	program_stacks_record(sampler->sampling.looker.programs, recording);
	sampler_unlock(session);
}

static bool add_paths(void *session, struct record_job *job, uint32_t row, struct rec_path path)
{
	bool added;

	sampler_lock(session);
	added = waiter_stacks_record(holders_waiter_stacks(sampler_holders(session)), job, row,
				     path);
	sampler_unlock(session);
	return added;
}

void sampler_record_rows(struct session *session, struct record_job *job)
{
	job->add_paths = add_paths;
	job->data = session;
	record_rows(job);
}

const struct rec_stack *sampler_waiter_stack(struct session *session, struct recording *recording,
					     const struct frame_list *kernel, uint32_t tid,
					     uint64_t start_ns)
{
	const struct rec_stack *stack;
	uint32_t id;

	sampler_lock(session);
	id = waiter_stack_of(holders_waiter_stacks(sampler_holders(session)), tid, start_ns);
	stack = program_stacks_join(sampler_program_stacks(session), recording, kernel,
				    kernel->count ? id : 0);
	sampler_unlock(session);
	return stack;
}

void sampler_record(struct session *session, struct record_job *job)
{
	struct sampler *sampler = session->sampler;

	found_waits_forget_names(&sampler->found);
	open_waits_record(sampler, job);
	record_causes(sampler, job);
	deadlocks_record(sampler, job);
	if (!sampler->failure)
		other_waits_record(sampler, job);
	record_limits(sampler, job->recording);
}

struct naming {
	struct sampler *sampler;
	struct record_job job;
};

static const char *name_link(const struct cause_link *link, void *data)
{
	struct naming *naming = data;

	return link_lock_name(naming->sampler, &naming->job, link);
}

void sampler_restart(struct session *session, struct snapshot *snapshot)
{
	struct sampler *sampler = session->sampler;
	struct program_stacks *programs = sampler_program_stacks(session);

	cause_tally_restart(
		&sampler->causes, name_link,
		&(struct naming){ sampler, { &session->analysis, .snapshot = snapshot } });
	other_waits_clear(&sampler->others);
	sampler_lock(session);
	found_waits_restart(&sampler->found);
	deadlocks_restart(&sampler->deadlocks, programs);
	for_each_sampled_stack(entry, &sampler->causes)
		program_stacks_keep(programs, ((const struct sampled_stack *)entry->key)->program);
	waiter_stacks_clear(holders_waiter_stacks(sampler_holders(session)));
	program_stacks_forget(programs);
	sampler->sampling.held_back = false;
	sampler_unlock(session);
}

struct wait_history *sampler_keep_wait(struct session *session, uint32_t tid, uint64_t start_ns)
{
	return history_keep(&session->sampler->causes, tid, start_ns);
}

bool sampler_wait_cause(struct session *session, struct record_job *job,
			const struct wait_history *history, struct rec_cause *cause)
{
	*cause = record_history(session->sampler, job, history, session->sampler->links);
	return cause->state != REC_UNKNOWN || rec_task_is_known(&cause->task);
}

void wait_history_release(struct wait_history *history)
{
	if (history)
		history->keepers--;
}

void sampler_free(struct sampler *sampler)
{
	if (!sampler)
		return;
	sampling_free(&sampler->sampling);
	holders_free(sampler->sampling.looker.holders);
	program_stacks_free(sampler->sampling.looker.programs);
	array_for_each(sample, &sampler->waiting)
		sample_free(*sample);
	array_free(&sampler->waiting);
	sample_free(sampler->latest);
	found_waits_free(&sampler->found);
	cause_tally_free(&sampler->causes);
	other_waits_clear(&sampler->others);
	deadlocks_free(&sampler->deadlocks);
	array_free(&sampler->open);
	free(sampler->failure);
	free(sampler);
}
