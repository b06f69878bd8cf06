/* Who is running, and whether the filters want them. */
#pragma once

#include "bpf/kernel/pids.h"

#define SERVING_SOFTIRQ 0x100
#define CGROUP_DEPTH 16

static __always_inline __u32 run_level(const struct cpu_state *cpu)
{
	__u32 count;

	if (!cpu->preempt_count_address)
		return LEVEL_TASK;
	count = read_u32(cpu->preempt_count_address);
	if (count & globals.memory.nmi_mask)
		return LEVEL_NMI;
	if (count & globals.memory.hardirq_mask)
		return LEVEL_HARDIRQ;
	/* PREEMPT_RT keeps this count in the task, where its softirqs run. */
	return count & SERVING_SOFTIRQ ? LEVEL_SOFTIRQ : LEVEL_TASK;
}

/* No two things that can interrupt each other share a context, so it needs no locking. */
static __always_inline __u64 context_key(__u32 level)
{
	return level == LEVEL_TASK ? bpf_get_current_task()
				   : (__u64)bpf_get_smp_processor_id() << 2 | level;
}

static __always_inline struct context *context_find(__u64 key)
{
	return bpf_map_lookup_elem(&contexts, &key);
}

static const struct context empty_context;

/* NULL when the map is full. */
static __always_inline struct context *context_make(__u64 key)
{
	struct context *context = context_find(key);

	if (context)
		return context;
	bpf_map_update_elem(&contexts, &key, &empty_context, BPF_NOEXIST);
	return context_find(key);
}

/* A function of its own is verified once, however many loops it is called in. */
__noinline int filter_has(__u64 which, __u64 value)
{
	const volatile struct number_filter *filter = element(settings.filters, which);

	if (!filter)
		return false;
	for (__u64 i = 0; i < FILTER_VALUES && i < filter->count; i++)
		if (filter->values[i] == value)
			return true;
	return false;
}

/* @value is not worked out unless it is needed. */
#define filter_passes(which, value) (!settings.filters[which].count || filter_has(which, value))

static __always_inline bool cgroup_passes(void)
{
	__u64 cgroup;

	if (!settings.filters[FILTER_CGROUPS].count)
		return true;
	cgroup = read_member(bpf_get_current_task(), struct task_struct, cgroups);
	cgroup = read_member(cgroup, struct css_set, dfl_cgrp);
	for (int i = 0; i < CGROUP_DEPTH && cgroup; i++) {
		__u64 node = read_member(cgroup, struct cgroup, kn);

		if (filter_has(FILTER_CGROUPS, read_member(node, struct kernfs_node, id)))
			return true;
		cgroup = read_member(cgroup, struct cgroup, self.parent);
	}
	return false;
}

/* Whether the run is on, and the task and CPU pass --pid, --tid, --cgroup and --cpu. */
__noinline int current_counts(void)
{
	const struct cpu_state *cpu = this_cpu();

	if (!globals.counting || !cpu || !cpu->selected)
		return false;
	return filter_passes(FILTER_PIDS, current_pid()) &&
	       filter_passes(FILTER_TIDS, current_tid()) && cgroup_passes();
}

/* Whether two stack pointers can be compared: a task has one stack in each half of memory. */
static __always_inline bool same_stack(__u64 a, __u64 b)
{
	return (__s64)(a ^ b) >= 0;
}

/* How deep the kernel stack is: a tracing program's context lies on it. */
static __always_inline __u64 stack_position(const void *ctx)
{
	/* Through memory, so that the verifier sees a number. */
	return read_word((__u64)&ctx);
}
