#include "measure/read_ahead.h"

#include "measure/cgroups.h"
#include "util/clock.h"

/* In each tick, for as long as new stacks appear. */
#define READ_AHEAD_MS 100

void read_cgroups_ahead(struct session *session)
{
	const struct share *shares = aggregator_memory(session->aggregator)->shares;

	for (enum table table = TABLE_TASKS; table <= TABLE_HOLDERS; table++)
		for (uint32_t id = 0; (id = table_next_id(session->aggregator, table, id));)
			if (shares[id].ready && shares[id].id)
				cgroup_path(session->cgroups, &shares[id]);
}

static void read_row(struct session *session, uint32_t id)
{
	const struct aggregator_memory *memory = aggregator_memory(session->aggregator);
	const struct row *row = &memory->rows[id];
	struct lock_sample lock;

	if (!__atomic_load_n(&row->ready, __ATOMIC_ACQUIRE) || row->key.space ||
	    !map_add(&session->rows_seen, &id, sizeof(id)))
		return;
	lock = (struct lock_sample){ row->key, row->first_lock,
				     .stack = stack_frames(&memory->stacks[row->key.stack]) };
	if (row->key.class == CLASS_SLAB && memory->caches[row->key.origin].size)
		lock.cache = &memory->caches[row->key.origin];
	if (symbolizer_needs_only_vmlinux(session->symbolizer, lock.stack, lock.address))
		analysis_learn_row(&session->analysis, id, &lock);
}

static void read_stack(struct session *session, uint32_t id)
{
	struct raw_stack stack = stack_frames(&aggregator_memory(session->aggregator)->stacks[id]);

	if (stack.count && map_add(&session->stacks_seen, &id, sizeof(id)) &&
	    symbolizer_needs_only_vmlinux(session->symbolizer, stack, 0))
		analysis_callers(&session->analysis, id, stack);
}

void read_rows_ahead(struct session *session)
{
	uint64_t until_ns = clock_now_ns() + READ_AHEAD_MS * NS_PER_MS;

	if (!module_image_is_ready(kernel_module(session_kernel(session), NULL)))
		return;
	for (uint32_t id = 0; (id = table_next_id(session->aggregator, TABLE_ROWS, id)) &&
			      clock_now_ns() < until_ns;)
		read_row(session, id);
	for (uint32_t id = 0; (id = table_next_id(session->aggregator, TABLE_STACKS, id)) &&
			      clock_now_ns() < until_ns;)
		read_stack(session, id);
}
