/* One run's kprobes on slow paths: placing them, arming them, and counting what they miss. */
#pragma once

#include "measure/source.h"
#include "probe/slow_paths.h"

/* Zeroed, it is ready. */
struct slow_probes {
	struct probe_list begins, returns;
	size_t armed, armed_returns; /* how many of those are */
	unsigned int rounds;	     /* of arming. Each has its own pair of events */
	struct descriptor_list fds;
	const struct slow_path_cpu *cpus;
	uint64_t excess; /* of the kernel's count of hits over the program's, when last looked at */
	uint64_t missed, missed_returns;
	bool has_ends;	    /* in this round */
	bool needs_signals; /* only a signal shows that a wait for a file lock is given up */
};

/* Before loading. */
void slow_probes_prepare(struct session *session);
/* Adds the ends that the runs on this machine have probed. */
struct error *slow_probes_list_ends(struct session *session, struct strings *locations);
struct error *slow_probes_place(struct session *session, struct slow_probes *probes,
				const struct slow_function *function, struct slow_path meaning);
/* Arms what was placed since the last call. */
struct error *slow_probes_arm(struct session *session, struct slow_probes *probes);
/* Brings @probes->missed up to date. */
void slow_probes_count_misses(struct session *session, struct slow_probes *probes);
void slow_probes_disarm(struct slow_probes *probes);
void slow_probes_free(struct slow_probes *probes);
