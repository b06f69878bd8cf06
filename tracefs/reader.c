#include "tracefs/reader.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/map.h"

/* A hit can take this long from its timestamp into its CPU's buffer. */
#define REORDER_WINDOW_NS (20 * NS_PER_MS)
#define COMM_SIZE 16

struct ring {
	int cpu, fd;
	struct perf_event_mmap_page *control; /* the data follow this page */
};

struct pending {
	uint64_t time_ns, order;
	struct perf_event_header *record;
};

struct event_reader {
	size_t page_size, buffer_size;
	bool with_stacks, stopped;
	struct {
		ARRAY_OF(struct ring);
	} rings;
	struct {
		ARRAY_OF(int);
	} counters;
	struct {
		ARRAY_OF(struct pollfd);
	} polls;
	struct {
		ARRAY_OF(struct pending);
	} pending;
	struct map events; /* by id */
	struct map comms;  /* by thread id */
	uint64_t records, samples;
};

/* What PERF_SAMPLE_TID, _TIME and _CPU add: at the start of a sample, and the end of other records.
 */
struct identity {
	uint32_t pid, tid;
	uint64_t time_ns;
	uint32_t cpu, reserved;
};

static int open_event(const struct event_reader *reader, struct perf_event_attr *attributes,
		      int cpu)
{
	attributes->size = sizeof(*attributes);
	attributes->sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
	attributes->sample_id_all = 1;
	attributes->use_clockid = 1;
	attributes->clockid = CLOCK_MONOTONIC;
	attributes->watermark = 1;
	attributes->wakeup_watermark = reader->buffer_size / 4;
	return (int)syscall(SYS_perf_event_open, attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static struct error *open_failure(int errnum)
{
	struct error *err = error_errno(errnum, "cannot open a perf event");

	if (errnum == EINTR) /* a uprobe serves ftrace or perf, not both */
		return error_hint(err, "it is enabled in ftrace; disable it there first");
	if (errnum == EMFILE)
		return error_hint(
			err,
			"each event takes a descriptor on each CPU; trace fewer, or raise ulimit -n");
	if (errnum == EACCES && !geteuid())
		return error_hint(err,
				  "it needs CAP_PERFMON, or a lower kernel.perf_event_paranoid");
	return tracefs_explain_denial(err);
}

/* Each CPU's buffer belongs to an event that only reports forks and new names. */
static struct error *add_ring(struct event_reader *reader, int cpu)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .comm = 1, .task = 1
	};
	_close_ int fd = open_event(reader, &attributes, cpu);
	void *memory;

	if (fd < 0)
		return errno == ENODEV ? NULL : open_failure(errno); /* ENODEV: it is offline */
	memory = mmap(NULL, reader->page_size + reader->buffer_size, PROT_READ | PROT_WRITE,
		      MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return error_hint(error_errno(errno, "cannot map an event buffer"),
				  "try a smaller --buffer");
	array_push(&reader->polls, (struct pollfd){ fd, POLLIN, 0 });
	array_push(&reader->rings, (struct ring){ cpu, take_fd(fd), memory });
	return NULL;
}

static void set_comm(struct event_reader *reader, uint32_t tid, const char *comm)
{
	char *copy = comm ? xstrndup(comm, COMM_SIZE) : NULL;
	void **slot = map_slot(&reader->comms, &tid, sizeof(tid));

	free(*slot);
	*slot = copy;
}

/* A task may be gone by the time its hit is read, so take the names now and follow their changes.
 */
static void read_comms(struct event_reader *reader)
{
	_strings_ struct strings processes = {};
	uint64_t id;

	error_ignore(file_list("/proc", &processes));
	array_for_each(process, &processes) {
		_free_ char *folder = xasprintf("/proc/%s/task", *process);
		_strings_ struct strings threads = {};

		if (parse_u64(*process, 10, &id))
			error_ignore(file_list(folder, &threads));
		array_for_each(thread, &threads) {
			_free_ char *comm = file_read_line("%s/%s/comm", folder, *thread);

			if (parse_u64(*thread, 10, &id))
				set_comm(reader, id, comm);
		}
	}
}

struct error *event_reader_new(size_t buffer_size, bool with_stacks, struct event_reader **made)
{
	_cleanup_(event_reader_freep) struct event_reader *reader = xcalloc(1, sizeof(*reader));

	reader->page_size = reader->buffer_size = sysconf(_SC_PAGESIZE);
	while (reader->buffer_size < buffer_size)
		reader->buffer_size *= 2;
	reader->with_stacks = with_stacks;
	for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++)
		TRY(add_ring(reader, cpu));
	read_comms(reader);
	*made = take(reader);
	return NULL;
}

void event_reader_free(struct event_reader *reader)
{
	if (!reader)
		return;
	array_for_each(fd, &reader->counters)
		close(*fd);
	array_for_each(ring, &reader->rings) {
		munmap(ring->control, reader->page_size + reader->buffer_size);
		close(ring->fd);
	}
	array_for_each(pending, &reader->pending)
		free(pending->record);
	array_free(&reader->pending);
	array_free(&reader->counters);
	array_free(&reader->rings);
	array_free(&reader->polls);
	map_free(&reader->events);
	map_free_values(&reader->comms);
	free(reader);
}

struct error *event_reader_add(struct event_reader *reader, uint64_t id, const char *filter,
			       void *event)
{
	uint16_t type = id;

	array_for_each(ring, &reader->rings) {
		struct perf_event_attr attributes = {
			.type = PERF_TYPE_TRACEPOINT,
			.config = id,
			.sample_period = 1,
			.sample_type =
				PERF_SAMPLE_RAW | (reader->with_stacks ? PERF_SAMPLE_CALLCHAIN : 0),
			.disabled = 1,
		};
		_close_ int fd = open_event(reader, &attributes, ring->cpu);

		if (fd < 0 && errno == ENODEV)
			continue;
		if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd))
			return open_failure(errno);
		if (filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter))
			return error_usage("the kernel does not take the filter '%s'", filter);
		array_push(&reader->counters, take_fd(fd));
	}
	*map_slot(&reader->events, &type, sizeof(type)) = event;
	return NULL;
}

void event_reader_start(struct event_reader *reader)
{
	array_for_each(fd, &reader->counters)
		ioctl(*fd, PERF_EVENT_IOC_ENABLE, 0);
}

void event_reader_stop(struct event_reader *reader)
{
	array_for_each(fd, &reader->counters)
		ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
	reader->stopped = true;
}

struct pollfd *event_reader_descriptors(struct event_reader *reader, size_t *count)
{
	*count = reader->polls.count;
	return reader->polls.items;
}

static const struct identity *identity_of(const struct perf_event_header *record)
{
	const char *start = (const char *)record;

	return (const void *)(record->type == PERF_RECORD_SAMPLE
				      ? start + sizeof(*record)
				      : start + record->size - sizeof(struct identity));
}

static void empty_ring(struct event_reader *reader, const struct ring *ring)
{
	const char *data = (const char *)ring->control + reader->page_size;
	uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);

	for (uint64_t tail = ring->control->data_tail; tail < head;) {
		size_t at = tail % reader->buffer_size;
		size_t size = ((const struct perf_event_header *)(data + at))->size;
		size_t first = MIN(size, reader->buffer_size - at); /* a record can wrap around */
		struct perf_event_header *record;

		if (size < sizeof(*record) + sizeof(struct identity))
			break;
		record = memcpy(xcalloc(1, size), data + at, first);
		memcpy((char *)record + first, data, size - first);
		array_push(&reader->pending, (struct pending){ identity_of(record)->time_ns,
							       reader->records++, record });
		tail += size;
	}
	__atomic_store_n(&ring->control->data_tail, head, __ATOMIC_RELEASE);
}

static void deliver(struct event_reader *reader, const struct perf_event_header *record,
		    hit_handler *handle, void *context)
{
	const struct identity *who = identity_of(record);
	const uint64_t *rest = (const uint64_t *)(who + 1);
	struct hit hit = {
		.time_ns = who->time_ns, .cpu = who->cpu, .pid = who->pid, .tid = who->tid
	};

	if (reader->with_stacks) {
		hit.stack_depth = *rest++;
		hit.stack = rest;
		rest += hit.stack_depth;
	}
	hit.record_size = *(const uint32_t *)rest;
	hit.record = (const uint32_t *)rest + 1;
	hit.event =
		map_get(&reader->events, hit.record, sizeof(uint16_t)); /* it starts with its id */
	hit.comm = hit.tid ? map_get(&reader->comms, &hit.tid, sizeof(hit.tid)) : "swapper";
	reader->samples++;
	if (hit.event)
		handle(&hit, context);
}

static void follow_task(struct event_reader *reader, const struct perf_event_header *record)
{
	const uint32_t *ids = (const uint32_t *)(record + 1);

	if (record->type == PERF_RECORD_COMM) /* pid, tid, name */
		set_comm(reader, ids[1], (const char *)(ids + 2));
	else if (record->type == PERF_RECORD_FORK) /* pid, parent's pid, tid, parent's tid */
		set_comm(reader, ids[2], map_get(&reader->comms, &ids[3], sizeof(ids[3])));
}

static int compare_pending(const void *left, const void *right)
{
	const struct pending *a = left, *b = right;

	return compare_numbers(a->time_ns, b->time_ns) ?: compare_numbers(a->order, b->order);
}

void event_reader_drain(struct event_reader *reader, hit_handler *handle, void *context)
{
	uint64_t settled = reader->stopped ? UINT64_MAX : clock_now_ns() - REORDER_WINDOW_NS;
	size_t held = 0;

	array_for_each(ring, &reader->rings)
		empty_ring(reader, ring);
	array_sort(&reader->pending, compare_pending);
	array_for_each(pending, &reader->pending) {
		if (pending->time_ns > settled) {
			reader->pending.items[held++] = *pending;
			continue;
		}
		if (pending->record->type == PERF_RECORD_SAMPLE)
			deliver(reader, pending->record, handle, context);
		else
			follow_task(reader, pending->record);
		free(pending->record);
	}
	reader->pending.count = held;
}

/* A record of loss is written only when there is room again, so the counters are the truth. */
uint64_t event_reader_lost(const struct event_reader *reader)
{
	uint64_t counted = 0, count;

	array_for_each(fd, &reader->counters)
		if (read(*fd, &count, sizeof(count)) == sizeof(count))
			counted += count;
	return counted - MIN(counted, reader->samples);
}
