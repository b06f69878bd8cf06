#include "util/errand.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

#include "util/clock.h"

#define THREAD_STACK_SIZE (256 << 10)

struct errand {
	struct errand_plan plan;
	uint64_t due_ns;
	struct errand *next; /* that is running */
	bool started, done, dropped;
};

/* Abandoned threads outlive whatever started them, so their list can belong to nothing else. */
static struct {
	pthread_mutex_t lock;
	pthread_cond_t some_done;
	struct errand *running;
} all = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL };

static void errand_free(struct errand *errand)
{
	errand->plan.release(errand->plan.data);
	free(errand);
}

static void *work(void *argument)
{
	struct errand *errand = argument, **link = &all.running;
	bool dropped;

	errand->plan.run(errand->plan.data);
	pthread_mutex_lock(&all.lock);
	while (*link != errand)
		link = &(*link)->next;
	*link = errand->next;
	errand->done = true;
	dropped = errand->dropped;
	pthread_cond_broadcast(&all.some_done);
	pthread_mutex_unlock(&all.lock);
	if (dropped)
		errand_free(errand);
	return NULL;
}

static bool subject_is_overdue(const struct errand_plan *plan, uint64_t now)
{
	for (const struct errand *other = all.running; other; other = other->next)
		if (other->plan.run == plan->run && other->plan.subject == plan->subject &&
		    other->due_ns <= now)
			return true;
	return false;
}

static bool start_thread(struct errand *errand)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t signals;
	bool started;

	sigfillset(&signals);
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	pthread_attr_setsigmask_np(&attributes, &signals);
	started = !pthread_create(&thread, &attributes, work, errand);
	pthread_attr_destroy(&attributes);
	return started;
}

struct errand *errand_start(struct errand_plan plan)
{
	struct errand *errand = xcalloc(1, sizeof(*errand));
	uint64_t now = clock_now_ns();

	*errand = (struct errand){ plan, .due_ns = now + plan.patience_ns };
	pthread_mutex_lock(&all.lock);
	errand->started = !subject_is_overdue(&plan, now) && start_thread(errand);
	if (errand->started) {
		errand->next = all.running;
		all.running = errand;
	}
	pthread_mutex_unlock(&all.lock);
	return errand;
}

void *errand_wait_for(struct errand *errand, uint64_t ns)
{
	uint64_t now = clock_now_ns(), left = errand->due_ns > now ? errand->due_ns - now : 0;
	uint64_t end_ns = now + clock_offset_ns + MIN(ns, left);
	struct timespec end = { (time_t)(end_ns / NS_PER_S), (long)(end_ns % NS_PER_S) };
	bool done;

	pthread_mutex_lock(&all.lock);
	while (errand->started && !errand->done && ns && left &&
	       !pthread_cond_clockwait(&all.some_done, &all.lock, CLOCK_MONOTONIC, &end))
		;
	done = errand->done;
	pthread_mutex_unlock(&all.lock);
	return done ? errand->plan.data : NULL;
}

bool errand_was_refused(const struct errand *errand)
{
	return !errand->started;
}

void errand_drop(struct errand *errand)
{
	bool running;

	if (!errand)
		return;
	pthread_mutex_lock(&all.lock);
	errand->dropped = true;
	running = errand->started && !errand->done;
	pthread_mutex_unlock(&all.lock);
	if (!running)
		errand_free(errand);
}
