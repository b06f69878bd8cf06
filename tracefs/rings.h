/*
 * perf's ring buffers, one for each CPU, and the events that write to them. The kernel drops a
 * CPU's events for good when it goes offline, so they are opened anew whenever one comes online.
 */
#pragma once

#include <linux/perf_event.h>
#include <poll.h>
#include <stdint.h>

#include "util/error.h"

struct rings;

/* @record is valid during the call. Its time is CLOCK_MONOTONIC. */
typedef void ring_record_handler(const struct perf_event_header *record, void *context);

/*
 * Each ring belongs to an event that counts nothing; @side_band says what that reports, and in
 * what form. @size is rounded up to a power of two. ENOBUFS means that it cannot be mapped.
 */
struct error *rings_open(const struct perf_event_attr *side_band, size_t size,
			 struct rings **opened);
void rings_close(struct rings *rings);
DEFINE_CLEANUP(struct rings *, rings_close)

/* Adds an event on every CPU, disabled. A @filter that the kernel rejects is ERROR_USAGE. */
struct error *rings_add_event(struct rings *rings, const struct perf_event_attr *attributes,
			      const char *filter);
/* The descriptor that the first event has on @cpu, or -1. False past the last CPU. */
bool rings_first_event(const struct rings *rings, int cpu, int *fd);
void rings_enable_events(struct rings *rings, bool enable);
/* How often those events have fired, whether or not their ring had room. */
uint64_t rings_event_count(const struct rings *rings);

/* Empties the rings, one after another. */
void rings_read(struct rings *rings, ring_record_handler *handle, void *context);
/* These are readable when a ring is a quarter full. Valid until rings_follow_cpus(). */
struct pollfd *rings_descriptors(struct rings *rings, size_t *count);
/*
 * Call it a few times a second. True if a CPU has come or gone since the last call: records may
 * then be missing, which no counter shows.
 */
bool rings_follow_cpus(struct rings *rings);
/* The CPUs that ever did, as "1, 3", or NULL. The caller frees it. */
char *rings_changed_cpus(const struct rings *rings);
