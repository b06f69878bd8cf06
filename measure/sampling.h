/*
 * The thread that takes the samples, as often as the budget allows. It has one because the main
 * thread may be reading debug files for seconds. It names nothing, and only queues what it sees.
 */
#pragma once

#include <pthread.h>

#include "measure/close_looks.h"
#include "measure/watch_list.h"

/* Sampling may take one part in so many of --budget. Stacks have what it leaves. */
#define SAMPLING_BUDGET_SHARE 2

struct sampling_thread {
	/* Guards all of this, and the holders and the programs' stacks. It can be taken twice. */
	pthread_mutex_t lock;
	struct looks looks;
	struct close_looker looker;
	uint64_t cpu_ppm;    /* the millionths of one CPU that it may take; 0: no limit */
	uint64_t glances_ns; /* what the glances have cost, which is in no process's time */
	bool held_back;	     /* the budget has left samples too far apart */

	/* The rest is its own. */
	struct watch_list watched;
	struct sample_list queue;
	size_t queued_looks, task_count;
	uint64_t last_ns, paid_up_ns, pass_cost_ns, glance_cost_ns;
	pthread_t thread;
	int stop_fd;
	bool running;
};

/* Set @looks, @looker and @cpu_ppm first. The first sample stands for the time from now on. */
struct error *sampling_start(struct sampling_thread *sampling);
/* Ends the thread, and takes a last sample, for the time up to @end_ns. */
void sampling_stop(struct sampling_thread *sampling, uint64_t end_ns);
/* Moves the queued samples to the end of @samples. */
void sampling_take(struct sampling_thread *sampling, struct sample_list *samples);
/* Counts CPU time that another thread has spent on the samples against the budget. */
void sampling_charge(struct sampling_thread *sampling, uint64_t cost_ns);
void sampling_free(struct sampling_thread *sampling);
