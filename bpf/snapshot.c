#include "bpf/snapshot.h"

#include <bpf/bpf.h>
#include <string.h>

#include "bpf/aggregator.h"

#include "bpf/cpu_counters.h"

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

struct raw_stack stack_frames(const struct stack *stack)
{
	uint32_t count = stack ? __atomic_load_n(&stack->count, __ATOMIC_ACQUIRE) : 0;

	return count ? (struct raw_stack){ stack->frames, count < STACK_DEPTH ? count : STACK_DEPTH,
					   stack->epoch }
		     : (struct raw_stack){};
}

struct raw_stack snapshot_stack(const struct snapshot *snapshot, uint32_t id)
{
	return stack_frames(map_get(&snapshot->stacks, &id, sizeof(id)));
}

const struct cache *snapshot_cache(const struct snapshot *snapshot, uint32_t id)
{
	return map_get(&snapshot->caches, &id, sizeof(id));
}

const struct guarded_object *snapshot_object(const struct snapshot *snapshot, uint32_t id)
{
	return map_get(&snapshot->objects, &id, sizeof(id));
}

const struct scope_path *snapshot_scope_path(const struct snapshot *snapshot, uint32_t id)
{
	return map_get(&snapshot->scope_paths, &id, sizeof(id));
}

static void keep(struct map *entries, uint32_t id, const void *entry, size_t size)
{
	*map_slot(entries, &id, sizeof(id)) = xmemdup(entry, size);
}

/* Each table before those that it refers to, so that every id leads to an entry. */
static void take_tables(struct aggregator *aggregator, struct snapshot *snapshot)
{
	const struct aggregator_memory *memory = aggregator_memory(aggregator);

	for (enum table table = TABLE_INSTANCES; table < TABLE_COUNT; table++)
		for (uint32_t id = 0; (id = table_next_id(aggregator, table, id));)
			if (is_ready(&memory->shares[id].ready))
				array_push(&snapshot->shares,
					   (struct snapshot_share){ table, id,
								    .share = memory->shares[id] });
	for (uint32_t id = 0; (id = table_next_id(aggregator, TABLE_ROWS, id));)
		if (is_ready(&memory->rows[id].ready))
			array_push(&snapshot->rows, (struct snapshot_row){ id, memory->rows[id] });
	snapshot->unlisted = memory->rows[0].waits;
	for (uint32_t id = 0; (id = table_next_id(aggregator, TABLE_STACKS, id));)
		if (is_ready(&memory->stacks[id].count))
			keep(&snapshot->stacks, id, &memory->stacks[id], sizeof(struct stack));
	for (uint32_t id = 0; (id = table_next_id(aggregator, TABLE_CACHES, id));)
		if (is_ready(&memory->caches[id].size))
			keep(&snapshot->caches, id, &memory->caches[id], sizeof(struct cache));
	for (uint32_t id = 0; (id = table_next_id(aggregator, TABLE_OBJECTS, id));)
		if (is_ready(&memory->objects[id].kind))
			keep(&snapshot->objects, id, &memory->objects[id],
			     sizeof(struct guarded_object));
	for (uint32_t id = 0; (id = table_next_id(aggregator, TABLE_SCOPE_PATHS, id));)
		keep(&snapshot->scope_paths, id, &memory->scope_paths[id],
		     sizeof(struct scope_path));
	array_for_each(open, &snapshot->waits) {
		if (!open->task.comm[0])
			open->task = memory->shares[open->wait.task].task;
		open->object = memory->shares[open->wait.instance].object;
	}
}

void module_log_take(struct aggregator *aggregator, struct module_log *log)
{
	const struct globals *globals = aggregator_memory(aggregator)->globals;

	log->epoch = __atomic_load_n(&globals->epoch, __ATOMIC_ACQUIRE);
	memcpy(log->events, globals->modules, sizeof(log->events));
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

		snapshot->counting_ns += cpu.counting_ns;
		snapshot->stacks_ns += cpu.stack_ns;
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
							    .task = context->task,
							    .request = context->request });
	for (size_t i = 0; i < context->activation_count && i < SCOPE_DEPTH; i++) {
		const struct activation *call = &context->activations[i];
		uint64_t ns = snapshot->time_ns - call->start_ns;

		if (call->scope >= snapshot->scopes.count || !call->start_ns ||
		    call->start_ns > snapshot->time_ns)
			continue;
		timing_add_one(&snapshot->scopes.items[call->scope].inside, ns);
	}
}

/* The contexts themselves are not mapped: they are large, and few are in use. */
void contexts_visit(struct aggregator *aggregator, context_visitor *visit, void *data)
{
	const struct context_slot *slots = aggregator_memory(aggregator)->context_slots;
	int fd = bpf_map__fd(aggregator_skeleton(aggregator)->maps.context_items);
	uint32_t count = aggregator_settings(aggregator)->context_count;
	struct context context;

	for (uint32_t place = 0; place < count; place++)
		if (__atomic_load_n(&slots[place].key, __ATOMIC_ACQUIRE) &&
		    !bpf_map_lookup_elem(fd, &place, &context))
			visit(&context, data);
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
		sum.untimed_calls += states[cpu].untimed_calls;
		timing_add_all(&sum.inside, &states[cpu].inside);
	}
	return sum;
}

void snapshot_take(struct aggregator *aggregator, uint64_t time_ns, struct snapshot *snapshot)
{
	cpu_counters_collect(aggregator);
	snapshot->time_ns = time_ns;
	for (uint32_t scope = 0; scope < aggregator_scope_count(aggregator); scope++)
		array_push(&snapshot->scopes, scope_sum(aggregator, scope));
	take_cpus(aggregator, snapshot);
	contexts_visit(aggregator, take_context, snapshot);
	take_tables(aggregator, snapshot);
	module_log_take(aggregator, &snapshot->modules);
}

void snapshot_reject_rows(struct aggregator *aggregator, const struct snapshot *snapshot)
{
	array_for_each(entry, &snapshot->rows)
		if (entry->row.rejected)
			aggregator_memory(aggregator)->rows[entry->id].rejected = true;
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
		__atomic_fetch_sub(&live->caused_ns, taken->caused_ns - entry->unrecorded_ns,
				   __ATOMIC_RELAXED);
		__atomic_compare_exchange_n(&live->max_ns, &(__u64){ taken->max_ns }, 0, false,
					    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
	}
}

void snapshot_free(struct snapshot *snapshot)
{
	array_free(&snapshot->rows);
	array_free(&snapshot->shares);
	array_free(&snapshot->waits);
	array_free(&snapshot->scopes);
	map_free_values(&snapshot->stacks);
	map_free_values(&snapshot->caches);
	map_free_values(&snapshot->objects);
	map_free_values(&snapshot->scope_paths);
	strings_free(&snapshot->scope_events);
	map_free_values(&snapshot->cgroup_paths);
}
