#include "bpf/banks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "bpf/snapshot.h"
#include "util/file.h"

struct marker {
	struct aggregator *aggregator;
	const struct aggregator_memory *memory;
	struct sweep *sweep;
};

bool bank_is_full(struct aggregator *aggregator)
{
	const struct globals *globals = aggregator_memory(aggregator)->globals;

	return __atomic_load_n(&globals->banks[globals->bank].full, __ATOMIC_RELAXED);
}

/* The kernel returns from changing a map of maps only when every running program has ended. */
static struct error *wait_for_programs(void)
{
	const uint32_t size = sizeof(uint32_t), key = 0;
	_close_ int inner = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, size, size, 1, NULL);
	LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = inner);
	_close_ int outer = inner < 0 ? -1
				      : bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, NULL, size, size,
						       1, &options);

	if (outer < 0 || bpf_map_update_elem(outer, &key, &inner, BPF_ANY))
		return error_errno(errno, "cannot wait for the BPF programs");
	return NULL;
}

/* Where @id is in the swept bank of @table; past its end if it is elsewhere. */
static uint32_t position_of(struct aggregator *aggregator, const struct sweep *sweep,
			    enum table table, uint32_t id)
{
	const struct table_layout *layout = &aggregator_settings(aggregator)->tables[table];

	return id - layout->first_id - sweep->bank * layout->size;
}

bool sweep_has(struct aggregator *aggregator, const struct sweep *sweep, enum table table,
	       uint32_t id)
{
	uint32_t position = position_of(aggregator, sweep, table, id);

	return position < aggregator_settings(aggregator)->tables[table].size &&
	       sweep->dead[table][position];
}

/* @id is of one of the tables from @first to @last, which share their ids. */
static void keep(const struct marker *marker, enum table first, enum table last, uint32_t id)
{
	for (enum table table = first; table <= last; table++)
		if (sweep_has(marker->aggregator, marker->sweep, table, id))
			marker->sweep->dead[table][position_of(marker->aggregator, marker->sweep,
							       table, id)] = false;
}

static void keep_row(const struct marker *marker, uint32_t id)
{
	keep(marker, TABLE_ROWS, TABLE_SPARE_ROWS, id);
}

static void keep_share(const struct marker *marker, uint32_t id)
{
	keep(marker, TABLE_INSTANCES, TABLE_HOLDERS, id);
}

static void keep_stack(const struct marker *marker, uint32_t id)
{
	keep(marker, TABLE_STACKS, TABLE_STACKS, id);
}

static void keep_scope_path(const struct marker *marker, uint32_t id)
{
	for (int depth = 0; id && depth < SCOPE_DEPTH; depth++) {
		keep(marker, TABLE_SCOPE_PATHS, TABLE_SCOPE_PATHS, id);
		id = marker->memory->scope_paths[id].outer;
	}
}

static void keep_wait(const struct marker *marker, const struct wait *wait)
{
	keep_row(marker, wait->row);
	keep_share(marker, wait->task);
	keep_share(marker, wait->instance);
}

static void keep_context(const struct context *context, void *marker)
{
	for (size_t i = 0; i < context->wait_count && i < SLEEP_DEPTH; i++)
		keep_wait(marker, &context->waits[i]);
	for (size_t i = 0; i < context->activation_count && i < SCOPE_DEPTH; i++)
		keep_scope_path(marker, context->activations[i].path);
}

/* The queues come last, since a wait that ends leaves its share in one. */
static void keep_what_is_in_use(struct marker *marker)
{
	const struct settings *settings = aggregator_settings(marker->aggregator);

	contexts_visit(marker->aggregator, keep_context, marker);
	for (uint32_t cpu = 0; cpu < settings->cpu_count; cpu++) {
		const struct cpu_state *state = &marker->memory->cpus[cpu];

		for (size_t i = 0; i < state->spin_count && i < SPIN_DEPTH; i++)
			keep_wait(marker, &state->spins[i]);
	}
	for (uint32_t id = 1; id <= settings->queue_count; id++) {
		const struct queue *queue = &marker->memory->queues[id];

		if (!queue_length(queue->word))
			continue;
		keep_row(marker, queue->row);
		keep_share(marker, queue->holder);
	}
}

/* The next id after @id that stays, in either bank. */
static uint32_t next_kept(const struct marker *marker, enum table table, uint32_t id)
{
	struct aggregator *aggregator = marker->aggregator;

	do
		id = table_next_id(aggregator, table, id);
	while (sweep_has(aggregator, marker->sweep, table, id) ||
	       (table == TABLE_ROWS && sweep_has(aggregator, marker->sweep, TABLE_SPARE_ROWS, id)));
	return id;
}

/* Shares refer to rows, and rows to the rest. */
static void keep_what_is_referred_to(const struct marker *marker)
{
	const struct aggregator_memory *memory = marker->memory;

	for (enum table table = TABLE_INSTANCES; table <= TABLE_HOLDERS; table++) {
		for (uint32_t id = 0; (id = next_kept(marker, table, id));) {
			keep_row(marker, memory->shares[id].row);
			keep_stack(marker, memory->shares[id].stack);
			keep(marker, TABLE_OBJECTS, TABLE_OBJECTS, memory->shares[id].object);
		}
	}
	for (uint32_t id = 0; (id = next_kept(marker, TABLE_ROWS, id));) {
		const struct row_key *key = &memory->rows[id].key;

		keep_stack(marker, key->stack);
		keep_scope_path(marker, key->scope_path);
		if (key->class == CLASS_SLAB)
			keep(marker, TABLE_CACHES, TABLE_CACHES, key->origin);
	}
	for (uint32_t id = 0; (id = next_kept(marker, TABLE_SCOPE_PATHS, id));)
		keep_scope_path(marker, id);
}

struct error *bank_switch(struct aggregator *aggregator, struct sweep *sweep)
{
	struct marker marker = { aggregator, aggregator_memory(aggregator), sweep };
	struct globals *globals = marker.memory->globals;

	sweep->bank = globals->bank;
	for (enum table table = 0; table < TABLE_COUNT; table++) {
		size_t size = aggregator_settings(aggregator)->tables[table].size;

		sweep->dead[table] = memset(xcalloc(size, sizeof(bool)), true, size * sizeof(bool));
	}
	__atomic_store_n(&globals->bank, !sweep->bank, __ATOMIC_SEQ_CST);
	__atomic_fetch_add(&globals->renewals, 1, __ATOMIC_SEQ_CST);
	TRY(wait_for_programs());
	keep_what_is_in_use(&marker);
	/* A program may have read an old id from a queue, and be about to put it in a new key. */
	TRY(wait_for_programs());
	keep_what_is_referred_to(&marker);
	return NULL;
}

static void clear_item(const struct aggregator_memory *memory, enum table table, uint32_t id)
{
	if (table <= TABLE_SPARE_ROWS)
		memory->rows[id] = (struct row){};
	else if (table == TABLE_STACKS)
		memory->stacks[id] = (struct stack){};
	else if (table == TABLE_CACHES)
		memory->caches[id] = (struct cache){};
	else if (table == TABLE_OBJECTS)
		memory->objects[id] = (struct guarded_object){};
	else if (table == TABLE_SCOPE_PATHS)
		memory->scope_paths[id] = (struct scope_path){};
	else
		memory->shares[id] = (struct share){};
}

void bank_sweep(struct aggregator *aggregator, const struct sweep *sweep)
{
	const struct aggregator_memory *memory = aggregator_memory(aggregator);

	for (enum table table = 0; table < TABLE_COUNT; table++) {
		const struct table_layout *layout = &aggregator_settings(aggregator)->tables[table];

		for (uint32_t i = 0; i < layout->size; i++) {
			uint32_t index = sweep->bank * layout->size + i;
			struct slot *slot = &memory->slots[layout->first_slot + index];

			if (!sweep->dead[table][i] || !slot->claims)
				continue;
			clear_item(memory, table, layout->first_id + index);
			*slot = (struct slot){};
		}
	}
	memory->globals->banks[sweep->bank] = (struct bank){};
}

void sweep_free(struct sweep *sweep)
{
	for (enum table table = 0; table < TABLE_COUNT; table++)
		free(sweep->dead[table]);
}
