/* The probes that exist: tracefs says which, and the state directory says what they mean. */
#pragma once

#include "probe/probe.h"
#include "symbols/kernel/kernel.h"

/*
 * Adds lprobe's lasting probes, and with @everyones all others too. The places of one event are
 * adjacent. A probe without saved state is looked up in @kernel, unless that is NULL.
 */
struct error *registry_list(const struct tracefs *tracefs, struct kernel *kernel, bool everyones,
			    struct probe_list *probes);
/* Reads the hits and misses of @probes again. One that is gone keeps its counts. */
struct error *registry_refresh_counts(const struct tracefs *tracefs, struct probe_list *probes);
/* Marks those whose module or binary has changed since they were placed. */
void registry_check_stale(struct kernel *kernel, struct probe_list *probes);
/* Marks those that somebody is reading. */
void registry_check_active(const struct tracefs *tracefs, struct probe_list *probes);
/* Whether a user's PATTERN (EVENT, GROUP/EVENT, a set's name, or a glob for them) means @probe. */
bool probe_matches(const struct probe *probe, const char *pattern);
