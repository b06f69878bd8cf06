/*
 * Reads events through perf descriptors, so that nothing stays armed if the reader is killed, and
 * ftrace's own buffers and settings are left alone.
 */
#pragma once

#include <poll.h>

#include "tracefs/tracefs.h"

struct event_reader;

/* Valid during the callback. */
struct hit {
	void *event;	  /* as given to event_reader_add() */
	uint64_t time_ns; /* CLOCK_MONOTONIC */
	uint32_t cpu, pid, tid;
	bool is_outside;  /* our pid namespace: then it has no ids and no name */
	const char *comm; /* NULL if unknown */
	const void *record;
	size_t record_size;
	const uint64_t *stack; /* the kernel's, with perf's PERF_CONTEXT_* marks */
	size_t stack_depth;
	const uint64_t
		*user_registers; /* in the order of their bits; NULL unless 64-bit code runs */
	const uint64_t *kernel_registers; /* likewise; NULL if none are asked for */
	const void *user_stack;
	size_t user_stack_size;
};

typedef void hit_handler(const struct hit *hit, void *context);

/* Is told the descriptor to which a BPF program writes on a CPU, and again when that changes. */
typedef void output_handler(int cpu, int fd, void *context);

/* Masks of perf's numbers for them. */
struct sampled_registers {
	uint64_t user, kernel;
};

/*
 * @buffer_size is for each CPU, in bytes, and is rounded up to a power of two. With some of a
 * program's @registers, each hit has all of those, its kernel stack and the top of its program's.
 */
struct error *event_reader_new(size_t buffer_size, struct sampled_registers registers,
			       struct event_reader **made);
void event_reader_free(struct event_reader *reader);
DEFINE_CLEANUP(struct event_reader *, event_reader_free)

/* @filter, which may be NULL, is in ftrace's syntax. One that the kernel rejects is ERROR_USAGE. */
struct error *event_reader_add(struct event_reader *reader, uint64_t id, const char *filter,
			       void *event);
/* In place of that: reads a BPF program's records, which start as an event's own do. */
struct error *event_reader_add_output(struct event_reader *reader, output_handler *handle,
				      void *context);
/* Says what the records with this id belong to. */
void event_reader_name(struct event_reader *reader, uint16_t id, void *event);
void event_reader_start(struct event_reader *reader);
/* Call it often, drained or not: it starts to read the CPUs that have come online. */
void event_reader_tick(struct event_reader *reader);
void event_reader_stop(struct event_reader *reader);
/* These are readable when a buffer is filling up. Valid until the next tick. */
struct pollfd *event_reader_descriptors(struct event_reader *reader, size_t *count);
/* Hands over the hits so far, in order of time. Until it is stopped, the very newest are held back.
 */
void event_reader_drain(struct event_reader *reader, hit_handler *handle, void *context);
/* After the last drain: how many hits the kernel counted and found no room for. */
uint64_t event_reader_lost(const struct event_reader *reader);
/* How many hits passed the filter on the CPUs that were being read. */
uint64_t event_reader_counted(const struct event_reader *reader);
/* The CPUs that came or went, and so were unread for a moment, or NULL. The caller frees it. */
char *event_reader_changed_cpus(const struct event_reader *reader);
