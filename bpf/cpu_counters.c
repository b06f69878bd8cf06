#include "bpf/cpu_counters.h"

/* The programs add to the tables too, when they find no counter. */
static void add(__u64 *sum, uint64_t amount)
{
	__atomic_fetch_add(sum, amount, __ATOMIC_RELAXED);
}

static void raise_to(__u64 *greatest, uint64_t value)
{
	if (value > __atomic_load_n(greatest, __ATOMIC_RELAXED))
		__atomic_store_n(greatest, value, __ATOMIC_RELAXED);
}

/* How far a sum has grown since it was @taken, which it now is. */
static uint64_t take_growth(const __u64 *sum, __u64 *taken)
{
	uint64_t growth = __atomic_load_n(sum, __ATOMIC_RELAXED) - *taken;

	*taken += growth;
	return growth;
}

/* What a counter has counted since the last time. */
struct growth {
	uint32_t first, second; /* its key */
	uint64_t waits, ns, spin_ns, max_ns;
};

/* Its key cannot change until all its waits are marked as taken, which therefore comes last. */
static bool take_counter(struct cpu_counter *counter, struct growth *growth)
{
	uint64_t all = __atomic_load_n(&counter->waits, __ATOMIC_ACQUIRE);

	if (all == counter->taken_waits)
		return false;
	*growth = (struct growth){
		.first = counter->key >> 32,
		.second = counter->key,
		.waits = all - counter->taken_waits,
		.ns = take_growth(&counter->wait_ns, &counter->taken_ns),
		.spin_ns = take_growth(&counter->spin_ns, &counter->taken_spin_ns),
		.max_ns = __atomic_exchange_n(&counter->max_ns, 0, __ATOMIC_RELAXED),
	};
	__atomic_store_n(&counter->taken_waits, all, __ATOMIC_RELEASE);
	return true;
}

static void add_to_row(struct row *rows, const struct growth *growth)
{
	struct timing *timing = &rows[growth->first].waits;

	add(&timing->buckets[growth->second], growth->waits);
	add(&timing->total_ns, growth->ns);
	add(&timing->spin_ns, growth->spin_ns);
	raise_to(&timing->max_ns, growth->max_ns);
}

static void add_to_share(struct share *shares, uint32_t id, const struct growth *growth)
{
	if (!id)
		return;
	add(&shares[id].waits, growth->waits);
	add(&shares[id].wait_ns, growth->ns);
	add(&shares[id].spin_ns, growth->spin_ns);
	raise_to(&shares[id].max_ns, growth->max_ns);
}

void cpu_counters_collect(struct aggregator *aggregator)
{
	const struct aggregator_memory *memory = aggregator_memory(aggregator);
	struct growth growth;

	for (uint32_t cpu = 0; cpu < aggregator_settings(aggregator)->cpu_count; cpu++) {
		for (size_t i = 0; i < CPU_COUNTERS; i++) {
			if (take_counter(&memory->cpus[cpu].row_counters[i], &growth))
				add_to_row(memory->rows, &growth);
			if (take_counter(&memory->cpus[cpu].share_counters[i], &growth)) {
				add_to_share(memory->shares, growth.first, &growth);
				add_to_share(memory->shares, growth.second, &growth);
			}
			if (take_counter(&memory->cpus[cpu].holder_counters[i], &growth)) {
				add(&memory->shares[growth.second].caused_waits, growth.waits);
				add(&memory->shares[growth.second].caused_ns, growth.ns);
			}
		}
	}
}
