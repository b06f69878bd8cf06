/* Who is running, and whether the filters want them. */
#pragma once

#include "bpf/programs/contexts.h"
#include "bpf/programs/interrupts.h"
#include "bpf/programs/pids.h"

#define CGROUP_DEPTH 32

/* No two things that can interrupt each other share a context, so it needs no locking. */
static __always_inline __u64 context_key(__u32 level)
{
	return level == IN_TASK ? bpf_get_current_task()
				: (__u64)bpf_get_smp_processor_id() << 2 | level;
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

static __always_inline __u64 task_cgroup(__u64 task)
{
	return read_member(read_member(task, struct task_struct, cgroups), struct css_set,
			   dfl_cgrp);
}

__noinline int cgroup_is_wanted(__u64 id)
{
	for (__u64 i = 0; i < FILTER_VALUES && i < settings.cgroup_count; i++)
		if (globals.cgroups[i].id == id)
			return true;
	return false;
}

static __always_inline bool cgroup_passes(__u64 cgroup)
{
	for (int i = 0; i < CGROUP_DEPTH && cgroup; i++) {
		__u64 node = read_member(cgroup, struct cgroup, kn);

		if (cgroup_is_wanted(read_member(node, struct kernfs_node, id)))
			return true;
		cgroup = read_member(cgroup, struct cgroup, self.parent);
	}
	return false;
}

/* A task that started later has only been given the number of one that has gone. */
static __always_inline bool task_is_listed(__u64 which, __u64 task)
{
	return filter_has(which, task_tid(task)) &&
	       read_member(task, struct task_struct, start_time) <= globals.self.loaded_ns;
}

SHARED_ARRAY(descendants, struct descendant_page);

static __always_inline __u8 *descendant_mark(__u32 pid)
{
	struct descendant_page *page = array_item(&descendants, pid / DESCENDANTS_PER_PAGE);

	return page ? element(page->is_descendant, pid % DESCENDANTS_PER_PAGE) : NULL;
}

/* Whether its process passes --pid and --children. */
static __always_inline bool process_passes(__u64 task)
{
	const __u8 *mark = settings.ancestors ? descendant_mark(task_pid(task)) : NULL;

	return (mark && *mark) ||
	       task_is_listed(FILTER_PIDS, read_member(task, struct task_struct, group_leader));
}

static __always_inline bool filters_processes(void)
{
	return settings.filters[FILTER_PIDS].count || settings.ancestors;
}

/* Whether it passes --pid, --children, --tid and --cgroup. */
__noinline int task_passes(__u64 task)
{
	if (filters_processes() && !process_passes(task))
		return false;
	if (settings.filters[FILTER_TIDS].count && !task_is_listed(FILTER_TIDS, task))
		return false;
	return !settings.cgroup_count || cgroup_passes(task_cgroup(task));
}

static __always_inline bool filters_tasks(void)
{
	return filters_processes() || settings.filters[FILTER_TIDS].count || settings.cgroup_count;
}

/* Whether the run is on, and what runs at @level passes --pid, --tid, --cgroup and --cpu. */
__noinline int level_counts(__u32 level)
{
	const struct cpu_state *cpu = this_cpu();

	if (!globals.counting || !cpu || !cpu->selected)
		return false;
	return !filters_tasks() || (!in_interrupt(level) && task_passes(bpf_get_current_task()));
}

/* The same, for code that only a task can run. */
static __always_inline bool current_counts(void)
{
	return level_counts(IN_TASK);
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
