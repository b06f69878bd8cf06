/* Where the running kernel allows no kprobe, and which kprobes are armed. */
#pragma once

#include "tracefs/tracefs.h"
#include "util/map.h"

/* Names are "NAME", or "NAME [MODULE]". An empty map means that the kernel does not say. */
struct kprobe_limits {
	struct map traceable; /* a kprobe event needs a function that ftrace can hook */
	struct map forbidden_names;
	struct map forbidden_starts; /* addresses; empty under kptr_restrict */
};

void kprobe_limits_read_traceable(const struct tracefs *tracefs, struct kprobe_limits *limits);
void kprobe_limits_read_blacklist(struct kprobe_limits *limits);
void kprobe_limits_free(struct kprobe_limits *limits);
/* Adds the address of each kprobe that is being read. It needs debugfs. */
void kprobes_armed(struct map *addresses);
/* Whether a return probe can read its function's arguments, as $argN. */
bool return_probes_keep_arguments(const struct tracefs *tracefs);
