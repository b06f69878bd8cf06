/* Finding the counters that a wait will add to. All of it is done at the wait's begin. */
#pragma once

#include "bpf/programs/context.h"
#include "bpf/programs/evidence.h"
#include "bpf/programs/objects.h"

#define SPARE_PAGE_SHIFT 12
#define SPARE_ROWS_IN_PAGE 16
#define LAST_SPARE_ROWS_IN_PAGE 2

static __always_inline __u32 *spare_rows_near(__u64 lock)
{
	return &current_bank()->spare_rows_in_page[(lock >> SPARE_PAGE_SHIFT) % SPARE_PAGES];
}

static __always_inline __u32 row_search(__u32 table, const struct row_key *key, __u64 lock,
					bool may_add)
{
	const __u64 *words = (const __u64 *)key;
	__u64 hash = HASH_SEED;
	struct row *row;
	__u32 id;

	barrier();
	for (__u64 i = 0; i < sizeof(*key) / sizeof(*words); i++)
		hash = hash_add(hash, words[i]);
	id = table_search(table, hash, may_add);
	row = new_item(&rows, id);
	if (row) {
		row->key = *key;
		row->first_lock = lock;
		if (table == TABLE_SPARE_ROWS) {
			atomic_add(&current_bank()->spare_rows, 1);
			atomic_add(spare_rows_near(lock), 1);
		} else if (key->class == CLASS_ADDRESS) {
			atomic_add(&current_bank()->address_rows, 1);
		}
		fence();
		row->ready = true;
	}
	return id;
}

/*
 * Its address alone names a global lock, so it has a row when the others have none: with its stack
 * while the spare table is nearly empty, and then without. The last go to few locks a page,
 * so that a large array cannot take them all.
 */
static __always_inline __u32 spare_row_find(struct row_key key, __u64 lock)
{
	__u64 size = settings.tables[TABLE_SPARE_ROWS].size, used = current_bank()->spare_rows;
	__u32 id = row_search(TABLE_SPARE_ROWS, &key, lock, used < size / 4);
	__u32 in_page = used < size / 8 * 5 ? SPARE_ROWS_IN_PAGE : LAST_SPARE_ROWS_IN_PAGE;
	bool had_stack = key.stack;

	if (id)
		return id;
	key.stack = 0;
	id = row_search(TABLE_SPARE_ROWS, &key, lock,
			used < size / 2 || *spare_rows_near(lock) < in_page);
	if (id && had_stack)
		count_loss(LOST_STACK);
	return id;
}

/* Completes @key with what is known of @lock, and returns its row; 0 if the table is full. */
static __always_inline __u32 row_find(struct row_key *key, __u64 lock)
{
	__u64 found = key->space ? 0 : lock_evidence(lock);
	__u32 id;

	key->epoch = key->space ? 0 : globals.epoch;
	key->class = evidence_class(found);
	key->origin = evidence_origin(found);
	key->where = found ? evidence_offset(found) : lock;
	/* The buckets of one large hash table must not crowd out every other lock. */
	id = row_search(TABLE_ROWS, key, lock,
			found || current_bank()->address_rows <
					 settings.tables[TABLE_ROWS].size / (key->space ? 4 : 2));
	if (id || found)
		return id;
	if (!key->space &&
	    (in_range(&globals.memory.statics, lock) || in_range(&globals.memory.per_cpu, lock)))
		id = spare_row_find(*key, lock);
	if (id)
		return id;
	key->class = CLASS_ANY;
	key->where = 0;
	return row_search(TABLE_ROWS, key, lock, true);
}

/* The share of @row that a cgroup's id has, or an instance's address while it guards @object. */
__noinline __u32 share_find(__u32 table, __u32 row, __u64 what, __u32 object)
{
	__u32 id = table_search(
		table, hash_add(hash_add(HASH_SEED, (__u64)object << 32 | row), what), true);
	struct share *share = new_item(&shares, id);

	if (share) {
		share->row = row;
		share->id = what;
		share->object = object;
		if (table == TABLE_CGROUPS)
			share->cgroup = task_cgroup(bpf_get_current_task());
		fence();
		share->ready = true;
	}
	if (!id)
		count_loss(table == TABLE_INSTANCES ? LOST_INSTANCE : LOST_CGROUP);
	return id;
}

/* A task's share has its cgroup too. Only when there is no room for it does the cgroup get one. */
__noinline __u32 task_share(__u32 row)
{
	__u64 cgroup = bpf_get_current_cgroup_id(), hash;
	union {
		struct task_id task;
		__u64 words[3];
	} who;
	struct share *share;
	__u32 id;

	current_task_id(&who.task);
	hash = hash_add(hash_add(HASH_SEED + row, who.words[0]), who.words[1]);
	id = table_search(TABLE_TASKS, hash_add(hash_add(hash, who.words[2]), cgroup), true);
	if (!id) {
		count_loss(LOST_TASK);
		return share_find(TABLE_CGROUPS, row, cgroup, 0);
	}
	share = new_item(&shares, id);
	if (share) {
		share->row = row;
		share->id = cgroup;
		share->cgroup = task_cgroup(bpf_get_current_task());
		share->task = who.task;
		fence();
		share->ready = true;
	}
	return id;
}

/* The row that differs from a guessed one in having @stack for certain; that one if there is no
 * room. */
__noinline __u32 row_with_stack(__u32 id, __u32 stack, __u64 lock)
{
	const struct row *row = array_item(&rows, id);
	struct row_key key;

	if (!row || !row->ready || !stack)
		return id;
	key = row->key;
	key.stack = stack;
	key.guessed = false;
	return row_search(TABLE_ROWS, &key, lock, true) ?: id;
}

/* The same lock's share of another row. */
__noinline __u32 instance_in_row(__u32 id, __u32 row)
{
	const struct share *share = array_item(&shares, id);

	return share && share->ready ? share_find(TABLE_INSTANCES, row, share->id, share->object)
				     : id;
}

__noinline int row_add(__u32 id, __u64 ns, __u64 spin_ns)
{
	struct row *row = array_item(&rows, id);

	if (!row)
		return 0;
	timing_add(&row->waits, ns);
	if (spin_ns)
		atomic_add(&row->waits.spin_ns, spin_ns);
	return 0;
}

__noinline int share_add(__u32 id, __u64 ns, __u64 spin_ns)
{
	struct share *share = array_item(&shares, id);

	if (!id || !share)
		return 0;
	atomic_add(&share->waits, 1);
	atomic_add(&share->wait_ns, ns);
	if (spin_ns)
		atomic_add(&share->spin_ns, spin_ns);
	if (ns > share->max_ns)
		share->max_ns = ns;
	return 0;
}
