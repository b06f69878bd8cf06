/* Attaches the program of `trace` and `count` to a group's places, and to its calls' ends. */
#pragma once

#include "bpf/aggregator.h"
#include "measure/hit_layouts.h"
#include "probe/temp_probes.h"

/* What one group has armed. Zeroed, it has nothing. */
struct taps {
	struct descriptor_list fds;
	struct probe_list kprobes; /* those that run the program */
};

struct tapping {
	const struct hit_request *request;
	struct aggregator *aggregator;
	struct kernel *kernel;
	const struct tracefs *tracefs;
	struct temp_probes *temp_probes;
};

/* @id is that of the group's layout, in which it may set in_go and syscall. Close @taps also on
 * failure. */
struct error *taps_attach(const struct tapping *tapping, struct hit_group *group, uint32_t id,
			  struct taps *taps);
/* Disarms them. The list of kprobes stays, for the caller to free. */
void taps_close(struct taps *taps);
