/*
 * The aggregator's maps, and the tables that give keys small ids.
 *
 * The programs run inside lock slow paths, where a hash map's own lock is a hazard, and a wait's
 * end must be cheap. So the tables are arrays: a wait's begin finds its ids without any lock, its
 * end only indexes, and user space reads them through mmap without disturbing anything.
 */
#pragma once

#include "bpf/histogram.h"
#include "bpf/programs/kernel_types.h"

const volatile struct settings settings;
struct globals globals;

/* The loader sets every size. */
#define SHARED_ARRAY(name, value_type)             \
	struct {                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);  \
		__uint(map_flags, BPF_F_MMAPABLE); \
		__uint(max_entries, 1);            \
		__type(key, __u32);                \
		__type(value, value_type);         \
	} name SEC(".maps") /* NOLINT(*-macro-parentheses) */

SHARED_ARRAY(slots, struct slot);
SHARED_ARRAY(rows, struct row);
SHARED_ARRAY(stacks, struct stack);
SHARED_ARRAY(caches, struct cache);
SHARED_ARRAY(scope_paths, struct scope_path);
SHARED_ARRAY(shares, struct share);
SHARED_ARRAY(cpus, struct cpu_state);
SHARED_ARRAY(scope_states, struct scope_state);

/* Linux 5.10 has only this atomic, which gives no result. */
#define atomic_add(place, amount) ((void)__sync_fetch_and_add(place, amount))
#define load(place) (*(volatile typeof(place) *)&(place))

/* Whoever adds to a count of claims and then reads exactly 1 has the thing, until unclaim(). */
static __always_inline void unclaim(__u32 *claims)
{
	fence();
	atomic_add(claims, -1);
}

static __always_inline bool claim(__u32 *claims)
{
	atomic_add(claims, 1);
	if (load(*claims) == 1) {
		fence();
		return true;
	}
	unclaim(claims);
	return false;
}

#define array_item(map, index)                     \
	({                                         \
		__u32 index_ = (index);            \
		bpf_map_lookup_elem(map, &index_); \
	})

/*
 * An element of a C array, or NULL. Left to itself, the compiler may form the pointer before it
 * checks the index, which the verifier refuses. The barrier keeps it within the branch.
 */
#define element(array, index)                                   \
	({                                                      \
		__u64 at_ = (index);                            \
		typeof((array)[0]) *element_ = NULL;            \
		barrier_var(at_);                               \
		if (at_ < sizeof(array) / sizeof((array)[0])) { \
			barrier_var(at_);                       \
			element_ = &(array)[at_];               \
		}                                               \
		element_;                                       \
	})

/*
 * A copy whose test teaches the verifier nothing of @value. Else it follows the rest of a loop anew
 * for each round in which it learnt something, and takes the square of the time.
 */
static __always_inline __u64 unrelated(__u64 value)
{
	asm volatile("%0 ^= 0" : "+r"(value));
	return value;
}

static __always_inline bool in_range(const struct address_range *range, __u64 address)
{
	return address - range->start < range->size;
}

static __always_inline struct bank *current_bank(void)
{
	return load(globals.bank) ? &globals.banks[1] : &globals.banks[0];
}

static __always_inline struct cpu_state *this_cpu(void)
{
	return array_item(&cpus, bpf_get_smp_processor_id());
}

#define is_counting(cpu) likely((cpu) && globals.counting)

__noinline int count_loss(__u64 counter)
{
	struct cpu_state *cpu = this_cpu();

	if (!cpu || counter >= COUNTER_COUNT)
		return 0;
	atomic_add(&cpu->counters[counter], 1);
	atomic_add(&cpu->losses, 1);
	return 0;
}

/* Keys are told apart by 64 bits of hash: with 2^20 of them, one run in 30 million has a clash. */
static __always_inline __u64 hash_add(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	hash ^= hash >> 32;
	hash *= 0xd6e8feb86659fd93ULL;
	return hash ^ (hash >> 29);
}

#define HASH_SEED 0x243f6a8885a308d3ULL
#define TABLE_PROBES 24
/* Set in an id that was just given: the caller must fill in its key. */
#define ID_IS_NEW 0x80000000U

/*
 * A slot belongs to whoever adds to its claims and then reads exactly 1. Two CPUs that race may
 * both lose it, or give one key two ids; user space adds such rows together.
 */
__noinline __u32 table_search(__u64 table, __u64 hash, __u32 may_add)
{
	__u32 position = hash, step = (hash >> 32) | 1;
	const volatile struct table_layout *layout;
	__u32 start;

	if (table >= TABLE_COUNT)
		return 0;
	layout = &settings.tables[table];
	start = load(globals.bank) * layout->size;
	hash |= 1;
	for (int i = 0; i < TABLE_PROBES; i++, position += step) {
		__u32 index = start + (position & (layout->size - 1));
		struct slot *slot = array_item(&slots, layout->first_slot + index);

		if (!slot)
			return 0;
		if (load(slot->hash) == hash)
			return layout->first_id + index;
		if (load(slot->claims))
			continue;
		if (!unrelated(may_add))
			break;
		atomic_add(&slot->claims, 1);
		if (load(slot->claims) == 1) {
			slot->hash = hash;
			return (layout->first_id + index) | ID_IS_NEW;
		}
	}
	if (!current_bank()->full)
		current_bank()->full = true;
	return 0;
}

/* The entry of @map that a new @id stands for, or NULL if the id is not new. Clears the mark. */
#define new_item(map, id) ((id)&ID_IS_NEW ? array_item(map, (id) &= ~ID_IS_NEW) : NULL)

/* The id of the stack in @frames, whose array has room for @room; 0 if the table is full. */
static __always_inline __u32 stack_intern(const __u64 *frames, __u32 count, const __u32 room)
{
	__u32 epoch = globals.epoch, id;
	__u64 hash = HASH_SEED + epoch;
	struct stack *stack;

	/* Whoever takes a stack leaves zeros after it. Going by fours keeps verifying short. */
	for (__u64 i = 0; i < room && frames[i]; i += 4)
		hash = hash_add(
			hash_add(hash, frames[i] ^ (frames[i + 1] << 32 | frames[i + 1] >> 32)),
			frames[i + 2] ^ (frames[i + 3] << 32 | frames[i + 3] >> 32));
	id = table_search(TABLE_STACKS, hash, true);
	stack = new_item(&stacks, id);
	if (stack) {
		bpf_probe_read_kernel(stack->frames, room * sizeof(*frames), frames);
		stack->epoch = epoch;
		fence();
		stack->count = count;
	}
	return id;
}

static __always_inline __u64 bucket_of(__u64 ns)
{
	__u64 bucket = histogram_bucket(ns);

	barrier_var(bucket);
	return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

/* The same, sooner. The verifier does not know its range. */
static __always_inline __u64 bucket_number(__u64 ns)
{
	__u64 step = ns >> BUCKET_STEP_SHIFT;

	barrier_var(step);
	return likely(step < BUCKET_STEPS) ? settings.short_buckets[step] : bucket_of(ns);
}

static __always_inline void timing_add(struct timing *timing, __u64 ns)
{
	atomic_add(&timing->buckets[bucket_of(ns)], 1);
	atomic_add(&timing->total_ns, ns);
	if (ns > timing->max_ns)
		timing->max_ns = ns;
}
