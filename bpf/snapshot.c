#include "bpf/snapshot.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#define CONTEXT_BATCH 256

const char *wait_type_name(enum wait_type type)
{
	static const char *const names[WAIT_TYPE_COUNT] = {
		[WAIT_SPINLOCK] = "spinlock",
		[WAIT_RWLOCK] = "rwlock",
		[WAIT_MUTEX] = "mutex",
		[WAIT_RWSEM] = "rwsem",
		[WAIT_RTMUTEX] = "rtmutex",
		[WAIT_PERCPU_RWSEM] = "percpu-rwsem",
		[WAIT_SEMAPHORE] = "semaphore",
		[WAIT_PTHREAD_MUTEX] = "pthread-mutex",
		[WAIT_PTHREAD_RWLOCK] = "pthread-rwlock",
		[WAIT_FUTEX] = "futex",
	};

	return type < WAIT_TYPE_COUNT ? names[type] : NULL;
}

uint64_t timing_count(const struct timing *timing)
{
	uint64_t count = 0;

	for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
		count += timing->buckets[i];
	return count;
}

/* The slots are small and dense, so this leaves the pages of unused ids untouched. */
uint32_t table_next_id(struct aggregator *aggregator, enum table table, uint32_t id)
{
	const struct settings *settings = aggregator_settings(aggregator);
	const struct table_layout *layout = &settings->tables[table];
	uint32_t size =
		layout->size + (table == TABLE_ROWS ? settings->tables[TABLE_SPARE_ROWS].size : 0);
	const struct slot *slots = aggregator_memory(aggregator)->slots + layout->first_slot;

	for (uint32_t i = id ? id - layout->first_id + 1 : 0; i < size * settings->bank_count; i++)
		if (slots[i].hash)
			return layout->first_id + i;
	return 0;
}

static bool is_ready(const uint32_t *flag)
{
	return __atomic_load_n(flag, __ATOMIC_ACQUIRE);
}

static void take_tables(struct aggregator *aggregator, struct snapshot *snapshot)
{
	const struct aggregator_memory *memory = aggregator_memory(aggregator);

	/* The shares first, so that each one's row is there. */
	for (enum table table = TABLE_INSTANCES; table < TABLE_COUNT; table++)
		for (uint32_t id = 0; (id = table_next_id(aggregator, table, id));)
			if (is_ready(&memory->shares[id].ready))
				array_push(
					&snapshot->shares,
					(struct snapshot_share){ table, id, memory->shares[id] });
	for (uint32_t id = 0; (id = table_next_id(aggregator, TABLE_ROWS, id));)
		if (is_ready(&memory->rows[id].ready))
			array_push(&snapshot->rows, (struct snapshot_row){ id, memory->rows[id] });
	snapshot->unlisted = memory->rows[0].waits;
}

static void take_wait(struct snapshot *snapshot, struct snapshot_wait wait)
{
	if (!(wait.wait.flags & WAIT_IGNORED) && wait.wait.start_ns < snapshot->time_ns)
		array_push(&snapshot->waits, wait);
}

static void take_cpus(struct aggregator *aggregator, struct snapshot *snapshot)
{
	for (uint32_t i = 0; i < aggregator_settings(aggregator)->cpu_count; i++) {
		const struct cpu_state cpu = aggregator_memory(aggregator)->cpus[i];

		for (size_t counter = 0; counter < COUNTER_COUNT; counter++)
			snapshot->counters[counter] += cpu.counters[counter];
		for (size_t depth = 0; depth < cpu.spin_count && depth < SPIN_DEPTH; depth++)
			take_wait(snapshot, (struct snapshot_wait){ cpu.spins[depth], .cpu = i });
	}
}

static void take_context(const struct context *context, void *data)
{
	struct snapshot *snapshot = data;

	for (size_t i = 0; i < context->wait_count && i < SLEEP_DEPTH; i++)
		take_wait(snapshot, (struct snapshot_wait){ .wait = context->waits[i],
							    .task = context->task });
	for (size_t i = 0; i < context->activation_count && i < SCOPE_DEPTH; i++) {
		const struct activation *call = &context->activations[i];
		uint64_t ns = snapshot->time_ns - call->start_ns;
		struct scope_state *scope;

		if (call->scope >= snapshot->scopes.count || !call->start_ns ||
		    call->start_ns > snapshot->time_ns)
			continue;
		scope = &snapshot->scopes.items[call->scope];
		scope->timed_calls++;
		scope->inside_ns += ns;
		if (ns > scope->max_ns)
			scope->max_ns = ns;
	}
}

void contexts_visit(struct aggregator *aggregator, context_visitor *visit, void *data)
{
	_free_ struct context *contexts = xcalloc(CONTEXT_BATCH, sizeof(*contexts));
	int fd = bpf_map__fd(aggregator_skeleton(aggregator)->maps.contexts), result = 0;
	uint64_t keys[CONTEXT_BATCH], position = 0;

	for (bool first = true; !result; first = false) {
		uint32_t count = CONTEXT_BATCH;

		result = bpf_map_lookup_batch(fd, first ? NULL : &position, &position, keys,
					      contexts, &count, NULL);
		for (uint32_t i = 0; (!result || result == -ENOENT) && i < count; i++)
			visit(&contexts[i], data);
	}
}

struct scope_state scope_sum(struct aggregator *aggregator, uint32_t scope)
{
	size_t cpus = aggregator_settings(aggregator)->cpu_count;
	const struct scope_state *states =
		aggregator_memory(aggregator)->scope_states + scope * cpus;
	struct scope_state sum = {};

	for (size_t cpu = 0; cpu < cpus; cpu++) {
		sum.hits += states[cpu].hits;
		sum.calls += states[cpu].calls;
		sum.timed_calls += states[cpu].timed_calls;
		sum.inside_ns += states[cpu].inside_ns;
		sum.untimed_calls += states[cpu].untimed_calls;
		if (states[cpu].max_ns > sum.max_ns)
			sum.max_ns = states[cpu].max_ns;
	}
	return sum;
}

void snapshot_take(struct aggregator *aggregator, uint64_t time_ns, struct snapshot *snapshot)
{
	snapshot->time_ns = time_ns;
	for (uint32_t scope = 0; scope < aggregator_scope_count(aggregator); scope++)
		array_push(&snapshot->scopes, scope_sum(aggregator, scope));
	take_cpus(aggregator, snapshot);
	contexts_visit(aggregator, take_context, snapshot);
	take_tables(aggregator, snapshot);
}

/* The programs may be adding to it. */
#define deduct(live, taken, member) \
	__atomic_fetch_sub(&(live)->member, (taken)->member, __ATOMIC_RELAXED)

void snapshot_deduct(struct aggregator *aggregator, const struct snapshot *snapshot)
{
	const struct aggregator_memory *memory = aggregator_memory(aggregator);

	array_for_each(entry, &snapshot->rows) {
		struct timing *live = &memory->rows[entry->id].waits;
		const struct timing *taken = &entry->row.waits;

		deduct(live, taken, total_ns);
		deduct(live, taken, spin_ns);
		for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
			if (taken->buckets[i])
				deduct(live, taken, buckets[i]);
		__atomic_compare_exchange_n(&live->max_ns, &(__u64){ taken->max_ns }, 0, false,
					    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
	}
	array_for_each(entry, &snapshot->shares) {
		struct share *live = &memory->shares[entry->id];
		const struct share *taken = &entry->share;

		deduct(live, taken, waits);
		deduct(live, taken, wait_ns);
		deduct(live, taken, spin_ns);
		deduct(live, taken, caused_waits);
		deduct(live, taken, caused_ns);
		__atomic_compare_exchange_n(&live->max_ns, &(__u64){ taken->max_ns }, 0, false,
					    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
	}
}

void snapshot_copy(const struct snapshot *from, struct snapshot *copy)
{
	*copy = (struct snapshot){ .time_ns = from->time_ns, .unlisted = from->unlisted };
	memcpy(copy->counters, from->counters, sizeof(copy->counters));
	array_for_each(row, &from->rows)
		array_push(&copy->rows, *row);
	array_for_each(share, &from->shares)
		array_push(&copy->shares, *share);
	array_for_each(wait, &from->waits)
		array_push(&copy->waits, *wait);
	array_for_each(scope, &from->scopes)
		array_push(&copy->scopes, *scope);
}

void snapshot_free(struct snapshot *snapshot)
{
	array_free(&snapshot->rows);
	array_free(&snapshot->shares);
	array_free(&snapshot->waits);
	array_free(&snapshot->scopes);
}
