#include "tracefs/map_events.h"

#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "tracefs/rings.h"
#include "util/clock.h"

#define CPU_CHECK_INTERVAL_NS (200 * NS_PER_MS)

struct map_events {
	struct rings *rings;
	uint64_t cpus_checked_ns;
	struct map_event_list early; /* read, but newer than what another ring may still get */
};

/* Each is followed by its time. */
union record {
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		uint64_t start, size, file_offset;
		uint32_t major, minor;
		uint64_t inode, generation;
		uint32_t protection, flags;
		char path[PATH_MAX + 64];
	} mapped;
	struct {
		struct perf_event_header header;
		uint32_t pid, parent, tid;
	} task;
	struct perf_event_header header;
};

struct error *map_events_open(size_t ring_size, struct map_events **events)
{
	const struct perf_event_attr side_band = {
		.sample_type = PERF_SAMPLE_TIME,
		.mmap = true,
		.mmap2 = true,
		.comm = true,
		.comm_exec = true,
		.task = true,
	};
	struct error *err;

	*events = xcalloc(1, sizeof(**events));
	err = rings_open(&side_band, ring_size, &(*events)->rings);
	return err ? error_wrap(err, "cannot follow what processes map") : NULL;
}

void map_events_close(struct map_events *events)
{
	if (!events)
		return;
	rings_close(events->rings);
	array_for_each(event, &events->early)
		free(event->mapping.path);
	array_free(&events->early);
	free(events);
}

static bool decode(const union record *record, struct map_event *event)
{
	const typeof(record->mapped) *mapped = &record->mapped;
	bool is_process = record->task.pid == record->task.tid;

	event->pid = (pid_t)record->task.pid;
	switch (record->header.type) {
	case PERF_RECORD_MMAP2:
		event->kind = MAP_EVENT_MAPPED;
		event->mapping = (struct mapping){
			.start = mapped->start,
			.end = mapped->start + mapped->size,
			.file_offset = mapped->file_offset,
			.device = makedev(mapped->major, mapped->minor),
			.inode = mapped->inode,
			.executable = true,
			.path = xstrndup(mapped->path, sizeof(mapped->path)),
		};
		return true;
	case PERF_RECORD_COMM:
		event->kind = MAP_EVENT_EXEC;
		return record->header.misc & PERF_RECORD_MISC_COMM_EXEC;
	case PERF_RECORD_FORK:
		event->kind = MAP_EVENT_FORK;
		event->parent = (pid_t)record->task.parent;
		return is_process;
	case PERF_RECORD_EXIT:
		event->kind = MAP_EVENT_EXIT;
		return is_process;
	default:
		event->kind = MAP_EVENT_LOST;
		return record->header.type == PERF_RECORD_LOST;
	}
}

static void add_event(const struct perf_event_header *header, void *context)
{
	struct map_event_list *list = context;
	struct map_event event = {};
	union record record;

	memcpy(&record, header, MIN(header->size, sizeof(record)));
	memcpy(&event.time_ns, (const char *)header + header->size - sizeof(event.time_ns),
	       sizeof(event.time_ns));
	if (decode(&record, &event))
		array_push(list, event);
}

uint64_t map_events_read(struct map_events *events, struct map_event_list *list)
{
	_array_ struct map_event_list all = events->early;
	uint64_t now = clock_now_ns();

	events->early = (struct map_event_list){};
	if (now - events->cpus_checked_ns >= CPU_CHECK_INTERVAL_NS) {
		events->cpus_checked_ns = now;
		if (rings_follow_cpus(events->rings))
			array_push(&all,
				   (struct map_event){ .kind = MAP_EVENT_LOST, .time_ns = now });
	}
	rings_read(events->rings, add_event, &all);
	array_sort_by(&all, time_ns);
	array_for_each(event, &all)
		array_push(event->time_ns <= now ? list : &events->early, *event);
	return now;
}
