/* The kernel's running account of which process maps which code, through perf's side band. */
#pragma once

#include <sys/types.h>

#include "util/array.h"
#include "util/error.h"
#include "util/mapping.h"

enum map_event_kind {
	MAP_EVENT_MAPPED,
	MAP_EVENT_EXEC,
	MAP_EVENT_FORK,
	MAP_EVENT_EXIT,
	MAP_EVENT_LOST,
};

struct map_event {
	enum map_event_kind kind;
	uint64_t time_ns;
	pid_t pid, parent;
	struct mapping mapping; /* the reader frees its path */
};

struct map_event_list {
	ARRAY_OF(struct map_event);
};

struct map_events;

/* Each CPU gets @ring_size bytes. */
struct error *map_events_open(size_t ring_size, struct map_events **events);
void map_events_close(struct map_events *events);
/* Adds, in order of time, what has happened since the last call and up to the time it returns. */
uint64_t map_events_read(struct map_events *events, struct map_event_list *list);
