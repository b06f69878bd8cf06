#include "measure/sampling.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/file.h"

/* The mean time between two passes, while some tasks are watched and while none is. */
#define BUSY_PAUSE_NS (30 * NS_PER_MS)
#define QUIET_PAUSE_NS (50 * NS_PER_MS)
#define LONG_PAUSE_NS NS_PER_S
/* No round number of milliseconds, so that it keeps in step with no timer. */
#define GLANCE_PERIOD_NS 3236068
/* What the ring has room for between two passes, with short chains. */
#define GLANCES_PER_PASS (GLANCE_RING_SIZE / WATCHED_TASKS / 2)
/* The glances get one part in so many of the budget. */
#define GLANCES_SHARE 3
/* It may spend in advance its budget for this long. */
#define CREDIT_NS (2 * NS_PER_S)
/* A stack that seems to cost more has paid for opening a program's file, which is done once. */
#define STACK_COST_MAX_NS NS_PER_MS
/*
 * With so few tasks, a round or a glance that seems to take longer has had its CPU taken away by a
 * hypervisor. A machine in that trouble needs its samples most.
 */
#define FEW_TASKS 400
#define ROUND_COST_MAX_NS (400 * NS_PER_US)
#define GLANCE_COST_MAX_NS (2 * NS_PER_US) /* for each task, and one more */
/* The main thread may be held up, as by a terminal that is stopped. */
#define QUEUED_LOOKS_MAX 250000

/* How long the budget takes to cover @cost_ns. */
static uint64_t price(const struct sampling_thread *sampling, uint64_t cost_ns)
{
	return sampling->cpu_ppm ? cost_ns * 1000000 / sampling->cpu_ppm : 0;
}

/* A CPU that is using its budget for stacks gives up its part of this. */
static void pay(struct sampling_thread *sampling, uint64_t cost_ns)
{
	struct aggregator *aggregator = sampling->looks.aggregator;
	struct cpu_state *cpus = aggregator_memory(aggregator)->cpus;
	uint64_t ns = price(sampling, cost_ns), now = clock_now_ns();

	sampling->paid_up_ns += ns;
	for (uint32_t cpu = 0; cpu < aggregator_settings(aggregator)->cpu_count; cpu++)
		if (__atomic_load_n(&cpus[cpu].paid_up_ns, __ATOMIC_RELAXED) > now)
			__atomic_fetch_add(&cpus[cpu].paid_up_ns, ns / SAMPLING_BUDGET_SHARE,
					   __ATOMIC_RELAXED);
}

static uint64_t believed(const struct sampling_thread *sampling, uint64_t cost_ns, uint64_t most_ns)
{
	return sampling->task_count <= FEW_TASKS ? MIN(cost_ns, most_ns) : cost_ns;
}

void sampling_charge(struct sampling_thread *sampling, uint64_t cost_ns)
{
	pthread_mutex_lock(&sampling->lock);
	pay(sampling, believed(sampling, cost_ns, ROUND_COST_MAX_NS));
	pthread_mutex_unlock(&sampling->lock);
}

static void take_glances(struct sampling_thread *sampling, struct sample *sample)
{
	uint64_t cost_ns, count = looks_take_glances(&sampling->looks, &sample->glances,
						     &sample->gaps_ns, &cost_ns);

	if (!count)
		return;
	sampling->glances_ns += cost_ns;
	cost_ns = believed(sampling, cost_ns,
			   count * (sampling->watched.count + 1) * GLANCE_COST_MAX_NS);
	sampling->glance_cost_ns = (3 * sampling->glance_cost_ns + cost_ns / count) / 4;
	pay(sampling, cost_ns);
}

static void watch(struct sampling_thread *sampling, const struct sample *sample)
{
	uint64_t period_ns = MAX(GLANCES_SHARE * price(sampling, sampling->glance_cost_ns),
				 price(sampling, sampling->pass_cost_ns) / GLANCES_PER_PASS);

	watch_list_update(&sampling->watched, sample);
	looks_watch(&sampling->looks, sampling->watched.tasks, sampling->watched.count,
		    MAX(period_ns, GLANCE_PERIOD_NS));
}

static size_t size_in_looks(const struct sample *sample)
{
	return sample->pass.looks.count + sample->glances.count +
	       (sample->pass.stacks.count * sizeof(struct task_stack) +
		(sample->holders.count + sample->suspects.count) * sizeof(struct close_look)) /
		       sizeof(struct look) +
	       1;
}

/* Returns the CPU time that is not to be charged. With @end_ns, it is the last. */
static uint64_t take_sample(struct sampling_thread *sampling, uint64_t end_ns)
{
	struct sample *sample = xcalloc(1, sizeof(*sample));
	uint64_t start_ns = clock_thread_ns(), passed_ns;
	size_t stacks;

	sample->time_ns = end_ns ?: clock_now_ns();
	sample->weight_ns = subtract_capped(sample->time_ns, sampling->last_ns ?: sample->time_ns);
	/* First, so that a wait which they saw and the pass does not has ended. */
	take_glances(sampling, sample);
	if (error_ignore(looks_pass(&sampling->looks, false, &sample->pass))) {
		sample_free(sample);
		return 0;
	}
	sampling->last_ns = sample->time_ns;
	sampling->task_count = sample->pass.task_count;
	if (sample->gaps_ns)
		watch_list_mark(&sampling->watched, &sample->pass.looks);
	passed_ns = clock_thread_ns();
	sampling->pass_cost_ns = believed(sampling, passed_ns - start_ns, ROUND_COST_MAX_NS);
	program_stacks_tick(sampling->looker.programs);
	holders_observe(sampling->looker.holders, sample->time_ns, sample->weight_ns,
			sample->pass.looks.items, sample->pass.looks.count);
	stacks = close_looks_take(&sampling->looker, sample, end_ns);
	watch(sampling, sample);
	array_push(&sampling->queue, sample);
	sampling->queued_looks += size_in_looks(sample);
	return subtract_capped(clock_thread_ns() - passed_ns,
			       (stacks + 1) * (STACK_COST_MAX_NS + sampling->pass_cost_ns));
}

/* From half to one and a half times, or the passes could keep in step with the workload. */
static uint64_t next_pause_ns(struct sampling_thread *sampling)
{
	uint64_t now = clock_now_ns(), pause_ns;

	sampling->paid_up_ns = MAX(sampling->paid_up_ns, subtract_capped(now, CREDIT_NS));
	pause_ns = subtract_capped(sampling->paid_up_ns + price(sampling, sampling->pass_cost_ns),
				   now);
	sampling->held_back |= price(sampling, sampling->pass_cost_ns) > LONG_PAUSE_NS;
	pause_ns = MAX(pause_ns, sampling->watched.count ? BUSY_PAUSE_NS : QUIET_PAUSE_NS);
	return pause_ns - BUSY_PAUSE_NS / 2 + random() % BUSY_PAUSE_NS;
}

static void *keep_sampling(void *data)
{
	struct sampling_thread *sampling = data;
	struct pollfd stop = { sampling->stop_fd, POLLIN, 0 };
	uint64_t charged_ns = clock_thread_ns();

	for (bool first = true;; first = false) {
		uint64_t pause_ns, free_ns = 0, used_ns;
		struct timespec pause;

		pthread_mutex_lock(&sampling->lock);
		if (!first && sampling->queued_looks < QUEUED_LOOKS_MAX)
			free_ns = take_sample(sampling, 0);
		used_ns = clock_thread_ns();
		sampling_charge(sampling, used_ns - charged_ns - free_ns);
		charged_ns = used_ns;
		pause_ns = next_pause_ns(sampling);
		pthread_mutex_unlock(&sampling->lock);
		pause = (struct timespec){ (time_t)(pause_ns / NS_PER_S),
					   (long)(pause_ns % NS_PER_S) };
		if (ppoll(&stop, 1, &pause, NULL) > 0)
			return NULL;
	}
}

struct error *sampling_start(struct sampling_thread *sampling)
{
	sigset_t all, usual;
	int failure;

	/* This one weighs nothing. It tells what a pass costs, and whom to watch. */
	take_sample(sampling, 0);
	sampling->last_ns = clock_now_ns();
	sampling->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (sampling->stop_fd < 0)
		return error_errno(errno, "cannot start sampling");
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &usual);
	failure = pthread_create(&sampling->thread, NULL, keep_sampling, sampling);
	pthread_sigmask(SIG_SETMASK, &usual, NULL);
	sampling->running = !failure;
	if (!failure)
		return NULL;
	close_descriptor(&sampling->stop_fd);
	return error_errno(failure, "cannot start sampling");
}

static void end_thread(struct sampling_thread *sampling)
{
	if (!sampling->running)
		return;
	eventfd_write(sampling->stop_fd, 1);
	pthread_join(sampling->thread, NULL);
	close_descriptor(&sampling->stop_fd);
	sampling->running = false;
}

void sampling_stop(struct sampling_thread *sampling, uint64_t end_ns)
{
	if (!sampling->running)
		return;
	end_thread(sampling);
	sampling->looks.shared->follows_chains = true;
	take_sample(sampling, end_ns);
	looks_watch(&sampling->looks, NULL, 0, 0);
}

void sampling_take(struct sampling_thread *sampling, struct sample_list *samples)
{
	pthread_mutex_lock(&sampling->lock);
	array_for_each(sample, &sampling->queue)
		array_push(samples, *sample);
	sampling->queue.count = sampling->queued_looks = 0;
	pthread_mutex_unlock(&sampling->lock);
}

void sampling_free(struct sampling_thread *sampling)
{
	end_thread(sampling);
	looks_close(&sampling->looks);
	array_for_each(sample, &sampling->queue)
		sample_free(*sample);
	array_free(&sampling->queue);
	array_free(&sampling->watched.candidates);
	array_free(&sampling->looker.previous);
}
