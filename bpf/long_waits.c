#include "bpf/long_waits.h"

/* One that a program is writing stays for the next time. */
static void take_wait(struct long_wait *kept, struct long_wait_list *waits)
{
	if (!__atomic_load_n(&kept->ns, __ATOMIC_RELAXED))
		return;
	if (!__atomic_fetch_add(&kept->claims, 1, __ATOMIC_ACQUIRE)) {
		array_push(waits, *kept);
		kept->ns = 0;
	}
	__atomic_fetch_sub(&kept->claims, 1, __ATOMIC_RELEASE);
}

void long_waits_take(struct aggregator *aggregator, uint64_t floor_ns, struct long_wait_list *waits)
{
	struct cpu_state *cpus = aggregator_memory(aggregator)->cpus;

	for (uint32_t cpu = 0; cpu < aggregator_settings(aggregator)->cpu_count; cpu++) {
		for (size_t i = 0; i < LONG_WAITS; i++)
			take_wait(&cpus[cpu].long_waits[i], waits);
		if (cpus[cpu].long_wait_floor_ns != floor_ns)
			__atomic_store_n(&cpus[cpu].long_wait_floor_ns, floor_ns, __ATOMIC_RELEASE);
	}
}
