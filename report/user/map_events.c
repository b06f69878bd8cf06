#include "report/user/map_events.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "util/clock.h"

#define PAGE_SIZE 4096UL
#define RING_SIZE (64 * PAGE_SIZE)

struct ring {
	int fd;
	struct perf_event_mmap_page *control;
};

struct map_events {
	struct {
		ARRAY_OF(struct ring);
	} rings;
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

static struct error *open_ring(struct map_events *events, int cpu)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
		.mmap = true,
		.mmap2 = true,
		.comm = true,
		.comm_exec = true,
		.task = true,
	};
	_close_ int fd =
		(int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	void *memory;

	if (fd < 0)
		return errno == ENODEV ? NULL /* it is offline */
				       : error_errno(errno, "cannot follow what processes map");
	memory = mmap(NULL, PAGE_SIZE + RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return error_errno(errno, "cannot map a buffer to follow what processes map");
	array_push(&events->rings, (struct ring){ take_fd(fd), memory });
	return NULL;
}

struct error *map_events_open(struct map_events **events)
{
	*events = xcalloc(1, sizeof(**events));
	for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++)
		TRY(open_ring(*events, cpu));
	return NULL;
}

void map_events_close(struct map_events *events)
{
	if (!events)
		return;
	array_for_each(ring, &events->rings) {
		munmap(ring->control, PAGE_SIZE + RING_SIZE);
		close(ring->fd);
	}
	array_for_each(event, &events->early)
		free(event->mapping.path);
	array_free(&events->early);
	array_free(&events->rings);
	free(events);
}

static void copy_out(const struct ring *ring, uint64_t position, void *into, size_t size)
{
	const char *data = (const char *)ring->control + PAGE_SIZE;
	size_t start = position % RING_SIZE, first = MIN(size, RING_SIZE - start);

	memcpy(into, data + start, first);
	memcpy((char *)into + first, data, size - first);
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

static void drain(const struct ring *ring, struct map_event_list *list)
{
	uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	union record record;

	for (uint64_t at = ring->control->data_tail; at < head; at += record.header.size) {
		struct map_event event = {};

		copy_out(ring, at, &record.header, sizeof(record.header));
		copy_out(ring, at, &record, MIN(record.header.size, sizeof(record)));
		copy_out(ring, at + record.header.size - sizeof(event.time_ns), &event.time_ns,
			 sizeof(event.time_ns));
		if (decode(&record, &event))
			array_push(list, event);
	}
	__atomic_store_n(&ring->control->data_tail, head, __ATOMIC_RELEASE);
}

static int compare_times(const void *a, const void *b)
{
	return compare_numbers(((const struct map_event *)a)->time_ns,
			       ((const struct map_event *)b)->time_ns);
}

uint64_t map_events_read(struct map_events *events, struct map_event_list *list)
{
	_array_ struct map_event_list all = events->early;
	uint64_t now = clock_now_ns();

	events->early = (struct map_event_list){};
	array_for_each(ring, &events->rings)
		drain(ring, &all);
	array_sort(&all, compare_times);
	array_for_each(event, &all)
		array_push(event->time_ns <= now ? list : &events->early, *event);
	return now;
}
