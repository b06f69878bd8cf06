#include "tracefs/rings.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "util/log.h"
#include "util/text.h"

/* Longer than a tick, by which the scheduler's clock moves on a machine that has no better one. */
#define CLOCK_STEP_US 11000

struct ring {
	int fd;				      /* -1 while the CPU is not read */
	struct perf_event_mmap_page *control; /* the data follow this page */
	ARRAY(int) events;
	bool changed, failing;
};

struct ring_event {
	struct perf_event_attr attributes;
	char *filter;
};

struct rings {
	struct perf_event_attr side_band;
	size_t page_size, size;
	ARRAY(struct ring) cpus;
	ARRAY(struct ring_event) events;
	ARRAY(struct pollfd) polls;
	ARRAY(struct perf_event_mmap_page *) closed; /* rings that may still hold records */
	uint64_t closed_count;			     /* of their events */
	bool enabled;
};

static int open_event(const struct rings *rings, struct perf_event_attr attributes, int cpu)
{
	attributes.size = sizeof(attributes);
	attributes.sample_id_all = 1;
	attributes.use_clockid = 1;
	attributes.clockid = CLOCK_MONOTONIC;
	attributes.watermark = 1;
	attributes.wakeup_watermark = rings->size / 4;
	return (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

/* ENODEV says that the CPU is offline. */
static struct error *open_failure(void)
{
	return errno == ENODEV ? NULL : error_errno(errno, "cannot open a perf event");
}

static struct error *add_to_ring(struct rings *rings, int cpu, const struct ring_event *event)
{
	struct ring *ring = &rings->cpus.items[cpu];
	_close_ int fd = open_event(rings, event->attributes, cpu);

	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd))
		return open_failure();
	if (event->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, event->filter))
		return error_usage("the kernel does not take the filter '%s'", event->filter);
	if (rings->enabled)
		ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
	array_push(&ring->events, take_fd(fd));
	return NULL;
}

static struct error *open_ring(struct rings *rings, int cpu)
{
	_close_ int fd = open_event(rings, rings->side_band, cpu);
	struct ring *ring = &rings->cpus.items[cpu];
	void *memory;

	if (fd < 0)
		return open_failure();
	memory = mmap(NULL, rings->page_size + rings->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
		      0);
	if (memory == MAP_FAILED) {
		struct error *err = error_errno(errno, "cannot map an event buffer");

		err->errnum = ENOBUFS;
		return err;
	}
	ring->fd = take_fd(fd);
	ring->control = memory;
	array_for_each(event, &rings->events)
		TRY(add_to_ring(rings, cpu, event));
	return NULL;
}

static uint64_t ring_event_count(const struct ring *ring)
{
	uint64_t sum = 0, count;

	array_for_each(fd, &ring->events)
		if (read(*fd, &count, sizeof(count)) == sizeof(count))
			sum += count;
	return sum;
}

static void close_ring(struct rings *rings, struct ring *ring)
{
	if (ring->fd < 0)
		return;
	rings->closed_count += ring_event_count(ring);
	array_for_each(fd, &ring->events)
		close(*fd);
	array_free(&ring->events);
	array_push(&rings->closed, take(ring->control));
	close(take_fd(ring->fd));
}

static void unmap_closed(struct rings *rings)
{
	array_for_each(control, &rings->closed)
		munmap(*control, rings->page_size + rings->size);
	array_free(&rings->closed);
}

/* Older C libraries count the CPUs that are present, and more can be plugged in. */
static void count_cpus(struct rings *rings)
{
	for (long count = sysconf(_SC_NPROCESSORS_CONF); (long)rings->cpus.count < count;)
		array_push(&rings->cpus, (struct ring){ .fd = -1 });
}

struct error *rings_open(const struct perf_event_attr *side_band, size_t size,
			 struct rings **opened)
{
	_cleanup_(rings_closep) struct rings *rings = xcalloc(1, sizeof(*rings));

	rings->side_band = *side_band;
	rings->side_band.type = PERF_TYPE_SOFTWARE;
	rings->side_band.config = PERF_COUNT_SW_DUMMY;
	rings->side_band.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	rings->page_size = rings->size = sysconf(_SC_PAGESIZE);
	while (rings->size < size)
		rings->size *= 2;
	count_cpus(rings);
	for (int cpu = 0; cpu < (int)rings->cpus.count; cpu++)
		TRY(open_ring(rings, cpu));
	*opened = take(rings);
	return NULL;
}

void rings_close(struct rings *rings)
{
	if (!rings)
		return;
	array_for_each(ring, &rings->cpus)
		close_ring(rings, ring);
	unmap_closed(rings);
	array_for_each(event, &rings->events)
		free(event->filter);
	array_free(&rings->events);
	array_free(&rings->cpus);
	array_free(&rings->polls);
	free(rings);
}

struct error *rings_add_event(struct rings *rings, const struct perf_event_attr *attributes,
			      const char *filter)
{
	struct ring_event event = { *attributes, (char *)filter };

	event.attributes.disabled = 1;
	for (int cpu = 0; cpu < (int)rings->cpus.count; cpu++)
		if (rings->cpus.items[cpu].fd >= 0)
			TRY(add_to_ring(rings, cpu, &event));
	event.filter = xstrdup(filter);
	array_push(&rings->events, event);
	return NULL;
}

bool rings_first_event(const struct rings *rings, int cpu, int *fd)
{
	if ((size_t)cpu >= rings->cpus.count)
		return false;
	*fd = rings->cpus.items[cpu].events.count ? rings->cpus.items[cpu].events.items[0] : -1;
	return true;
}

void rings_enable_events(struct rings *rings, bool enable)
{
	array_for_each(ring, &rings->cpus)
		array_for_each(fd, &ring->events)
			ioctl(*fd, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
	rings->enabled = enable;
}

uint64_t rings_event_count(const struct rings *rings)
{
	uint64_t sum = rings->closed_count;

	array_for_each(ring, &rings->cpus)
		sum += ring_event_count(ring);
	return sum;
}

static void read_ring(const struct rings *rings, struct perf_event_mmap_page *control,
		      ring_record_handler *handle, void *context)
{
	const char *data = (const char *)control + rings->page_size;
	uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE);

	for (uint64_t tail = control->data_tail; tail < head;) {
		size_t at = tail % rings->size, before_end = rings->size - at;
		const struct perf_event_header *record = (const void *)(data + at);
		_free_ char *joined = NULL;

		if (record->size < sizeof(*record))
			break;
		if (record->size > before_end) {
			joined = memcpy(xrealloc(NULL, 1, record->size), record, before_end);
			memcpy(joined + before_end, data, record->size - before_end);
		}
		handle(joined ? (const void *)joined : record, context);
		tail += record->size;
	}
	__atomic_store_n(&control->data_tail, head, __ATOMIC_RELEASE);
}

void rings_read(struct rings *rings, ring_record_handler *handle, void *context)
{
	array_for_each(control, &rings->closed)
		read_ring(rings, *control, handle, context);
	unmap_closed(rings);
	array_for_each(ring, &rings->cpus)
		if (ring->fd >= 0)
			read_ring(rings, ring->control, handle, context);
}

struct pollfd *rings_descriptors(struct rings *rings, size_t *count)
{
	rings->polls.count = 0;
	array_for_each(ring, &rings->cpus)
		if (ring->fd >= 0)
			array_push(&rings->polls, (struct pollfd){ ring->fd, POLLIN, 0 });
	*count = rings->polls.count;
	return rings->polls.items;
}

static uint64_t time_enabled(const struct ring *ring)
{
	uint64_t count_and_time[2];

	return read(ring->fd, count_and_time, sizeof(count_and_time)) > 0 ? count_and_time[1] : 0;
}

/* The only sign that an event was dropped, even if its CPU is back, is that its time stands still.
 */
static bool was_dropped(const struct ring *ring)
{
	uint64_t time = time_enabled(ring);

	if (time_enabled(ring) != time)
		return false;
	usleep(CLOCK_STEP_US);
	return time_enabled(ring) == time;
}

static bool reopen_ring(struct rings *rings, int cpu)
{
	_cleanup_(error_freep) struct error *err = open_ring(rings, cpu);
	struct ring *ring = &rings->cpus.items[cpu];
	bool is_news = err ? !ring->failing : ring->fd >= 0;

	/* With some of its events it is better than nothing, and is kept. */
	if (err && is_news)
		log_warning("CPU %d has come online, and is not read in full: %s", cpu,
			    err->message);
	ring->failing = err;
	ring->changed |= is_news;
	return is_news;
}

bool rings_follow_cpus(struct rings *rings)
{
	bool changed = false;
	long open = 0;

	array_for_each(ring, &rings->cpus) {
		if (ring->fd >= 0 && was_dropped(ring)) {
			close_ring(rings, ring);
			changed = ring->changed = true;
		}
		open += ring->fd >= 0;
	}
	if (!changed && open == sysconf(_SC_NPROCESSORS_ONLN))
		return false;
	count_cpus(rings);
	for (int cpu = 0; cpu < (int)rings->cpus.count; cpu++)
		if (rings->cpus.items[cpu].fd < 0)
			changed |= reopen_ring(rings, cpu);
	return changed;
}

char *rings_changed_cpus(const struct rings *rings)
{
	struct text list = {};

	for (size_t cpu = 0; cpu < rings->cpus.count; cpu++)
		if (rings->cpus.items[cpu].changed)
			text_printf(&list, "%s%zu", list.length ? ", " : "", cpu);
	return list.data;
}
