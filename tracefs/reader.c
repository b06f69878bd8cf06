#include "tracefs/reader.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "tracefs/rings.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/interrupt.h"
#include "util/map.h"
#include "util/namespaces.h"

/* A hit can take this long from its timestamp into its CPU's buffer. */
#define REORDER_WINDOW_NS (20 * NS_PER_MS)
#define COMM_SIZE 16
/* At most: a buffer has room for several. */
#define USER_STACK_SIZE 16384
#define CPU_CHECK_INTERVAL_NS (200 * NS_PER_MS)
#define SAMPLE_IDENTITY (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

struct pending {
	uint64_t time_ns, order;
	struct perf_event_header *record;
};

struct event_reader {
	struct rings *rings;
	uint64_t cpus_checked_ns;
	struct sampled_registers registers; /* none without stacks */
	uint32_t user_stack_size;
	output_handler *set_output;
	void *output_context;
	bool stopped;
	ARRAY(struct pending) pending;
	struct map events; /* by id */
	struct map comms;  /* by thread id */
	uint64_t records, samples;
};

/* What SAMPLE_IDENTITY adds: at the start of a sample, and at the end of other records. */
struct identity {
	uint32_t pid, tid;
	uint64_t time_ns;
	uint32_t cpu, reserved;
};

static struct error *explain(struct error *err)
{
	int errnum = err ? err->errnum : 0;

	if (!errnum)
		return err;
	if (errnum == ENOBUFS)
		return error_hint(err, "try a smaller --buffer");
	if (errnum == EINTR) /* a uprobe serves ftrace or perf, not both */
		return error_hint(err, "it is enabled in ftrace; disable it there first");
	if (errnum == EMFILE)
		return error_hint(
			err,
			"each event takes a descriptor on each CPU; trace fewer, or raise ulimit -n");
	if (errnum == EACCES && !geteuid() && !in_user_namespace())
		return error_hint(err,
				  "it needs CAP_PERFMON, or a lower kernel.perf_event_paranoid");
	return tracefs_explain_denial(err);
}

static void set_comm(struct event_reader *reader, uint32_t tid, const char *comm)
{
	char *copy = comm && tid ? xstrndup(comm, COMM_SIZE) : NULL;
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
		_free_ char *directory = xasprintf("/proc/%s/task", *process);
		_strings_ struct strings threads = {};

		if (parse_u64(*process, 10, &id))
			error_ignore(file_list(directory, &threads));
		array_for_each(thread, &threads) {
			_free_ char *comm = file_read_line("%s/%s/comm", directory, *thread);

			if (parse_u64(*thread, 10, &id))
				set_comm(reader, id, comm);
		}
	}
}

struct error *event_reader_new(size_t buffer_size, struct sampled_registers registers,
			       struct event_reader **made)
{
	const struct perf_event_attr forks_and_names = { .sample_type = SAMPLE_IDENTITY,
							 .comm = 1,
							 .task = 1 };
	_cleanup_(event_reader_freep) struct event_reader *reader = xcalloc(1, sizeof(*reader));

	reader->registers = registers;
	reader->user_stack_size = MIN(MAX(buffer_size / 64, 1) * 8, USER_STACK_SIZE);
	TRY(explain(rings_open(&forks_and_names, buffer_size, &reader->rings)));
	read_comms(reader);
	*made = take(reader);
	return NULL;
}

void event_reader_free(struct event_reader *reader)
{
	if (!reader)
		return;
	rings_close(reader->rings);
	array_for_each(pending, &reader->pending)
		free(pending->record);
	array_free(&reader->pending);
	map_free(&reader->events);
	map_free_values(&reader->comms);
	free(reader);
}

static struct error *add_event(struct event_reader *reader, uint32_t type, uint64_t config,
			       const char *filter)
{
	struct perf_event_attr attributes = {
		.type = type,
		.config = config,
		.sample_period = 1,
		.sample_type = SAMPLE_IDENTITY | PERF_SAMPLE_RAW,
	};

	if (reader->registers.user) {
		attributes.sample_type |=
			PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attributes.exclude_callchain_user = true;
		attributes.sample_regs_user = reader->registers.user;
		attributes.sample_type |= reader->registers.kernel ? PERF_SAMPLE_REGS_INTR : 0;
		attributes.sample_regs_intr = reader->registers.kernel;
		attributes.sample_stack_user = reader->user_stack_size;
	}
	TRY(interrupt_check());
	return explain(rings_add_event(reader->rings, &attributes, filter));
}

void event_reader_name(struct event_reader *reader, uint16_t id, void *event)
{
	*map_slot(&reader->events, &id, sizeof(id)) = event;
}

struct error *event_reader_add(struct event_reader *reader, uint64_t id, const char *filter,
			       void *event)
{
	TRY(add_event(reader, PERF_TYPE_TRACEPOINT, id, filter));
	event_reader_name(reader, id, event);
	return NULL;
}

static void tell_outputs(const struct event_reader *reader)
{
	for (int cpu = 0, fd; reader->set_output && rings_first_event(reader->rings, cpu, &fd);
	     cpu++)
		if (fd >= 0)
			reader->set_output(cpu, fd, reader->output_context);
}

struct error *event_reader_add_output(struct event_reader *reader, output_handler *handle,
				      void *context)
{
	TRY(add_event(reader, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_BPF_OUTPUT, NULL));
	reader->set_output = handle;
	reader->output_context = context;
	tell_outputs(reader);
	return NULL;
}

static void follow_cpus(struct event_reader *reader)
{
	if (rings_follow_cpus(reader->rings)) {
		tell_outputs(reader);
		read_comms(reader);
	}
	reader->cpus_checked_ns = clock_now_ns();
}

void event_reader_start(struct event_reader *reader)
{
	follow_cpus(reader);
	rings_enable_events(reader->rings, true);
}

void event_reader_tick(struct event_reader *reader)
{
	if (clock_now_ns() - reader->cpus_checked_ns >= CPU_CHECK_INTERVAL_NS)
		follow_cpus(reader);
}

void event_reader_stop(struct event_reader *reader)
{
	rings_enable_events(reader->rings, false);
	follow_cpus(reader);
	reader->stopped = true;
}

struct pollfd *event_reader_descriptors(struct event_reader *reader, size_t *count)
{
	return rings_descriptors(reader->rings, count);
}

static const struct identity *identity_of(const struct perf_event_header *record)
{
	const char *start = (const char *)record;

	return (const void *)(record->type == PERF_RECORD_SAMPLE
				      ? start + sizeof(*record)
				      : start + record->size - sizeof(struct identity));
}

static void keep_record(const struct perf_event_header *record, void *context)
{
	struct event_reader *reader = context;

	if (record->size >= sizeof(*record) + sizeof(struct identity))
		array_push(&reader->pending,
			   (struct pending){ identity_of(record)->time_ns, reader->records++,
					     xmemdup(record, record->size) });
}

/* perf numbers tasks in our pid namespace, and gives 0 for the idle ones and for those outside. */
static void name_task(const struct event_reader *reader, struct hit *hit)
{
	struct {
		uint16_t type;
		uint8_t flags, preempt_count;
		uint32_t global_tid;
	} common;

	memcpy(&common, hit->record, sizeof(common));
	hit->is_outside = !hit->tid && common.global_tid;
	if (hit->tid)
		hit->comm = map_get(&reader->comms, &hit->tid, sizeof(hit->tid));
	else if (!hit->is_outside)
		hit->comm = "swapper";
}

/* The kind of code and its registers; then the stack's size, its bytes, and how many are set;
 * then the same for the registers at the hit. */
static void read_user_state(const struct event_reader *reader, const uint64_t *rest,
			    struct hit *hit)
{
	uint64_t abi = *rest++, size;

	hit->user_registers = abi == PERF_SAMPLE_REGS_ABI_64 ? rest : NULL;
	rest += abi == PERF_SAMPLE_REGS_ABI_NONE ? 0 : __builtin_popcountll(reader->registers.user);
	size = *rest++;
	hit->user_stack = rest;
	hit->user_stack_size = size ? rest[size / sizeof(*rest)] : 0;
	rest += size ? size / sizeof(*rest) + 1 : 0;
	if (reader->registers.kernel && *rest == PERF_SAMPLE_REGS_ABI_64)
		hit->kernel_registers = rest + 1;
}

static void deliver(struct event_reader *reader, const struct perf_event_header *record,
		    hit_handler *handle, void *context)
{
	const struct identity *who = identity_of(record);
	const uint64_t *rest = (const uint64_t *)(who + 1);
	struct hit hit = {
		.time_ns = who->time_ns, .cpu = who->cpu, .pid = who->pid, .tid = who->tid
	};

	if (reader->registers.user) {
		hit.stack_depth = *rest++;
		hit.stack = rest;
		rest += hit.stack_depth;
	}
	hit.record_size = *(const uint32_t *)rest;
	hit.record = (const uint32_t *)rest + 1;
	if (reader->registers.user)
		read_user_state(reader, rest + (sizeof(uint32_t) + hit.record_size) / sizeof(*rest),
				&hit);
	hit.event =
		map_get(&reader->events, hit.record, sizeof(uint16_t)); /* it starts with its id */
	name_task(reader, &hit);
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

	rings_read(reader->rings, keep_record, reader);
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
	uint64_t counted = event_reader_counted(reader);

	return counted > reader->samples ? counted - reader->samples : 0;
}

uint64_t event_reader_counted(const struct event_reader *reader)
{
	return rings_event_count(reader->rings);
}

char *event_reader_changed_cpus(const struct event_reader *reader)
{
	return rings_changed_cpus(reader->rings);
}
