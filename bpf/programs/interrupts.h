/* Whether an interrupt is running. What it does is not the doing of the task that it landed on. */
#pragma once

#include "bpf/programs/registers.h"

#define SERVING_SOFTIRQ 0x100
/* On every kernel, the bits of preempt_count that tell an interrupt are among these. */
#define INTERRUPT_BITS (0x7fff0000 | SERVING_SOFTIRQ)

/* The level of the code that was probed at @address, which is 0 for a tracepoint. */
static __always_inline __u64 level_on(const struct cpu_state *cpu, __u64 address)
{
	__u64 nmi, hardirq, count;

	/* Where the address is not known, this gives 0. */
	count = read_u32(preempt_count_address(cpu->preempt_count_address));
	if (likely(!(count & INTERRUPT_BITS)))
		return IN_TASK;
	nmi = globals.memory.nmi_mask;
	hardirq = globals.memory.hardirq_mask;
	if (count & nmi && address && traps_as_nmi(read_u32(address)))
		count -= (nmi & -nmi) + (hardirq & -hardirq);
	return count & nmi		 ? IN_NMI
	       : count & hardirq	 ? IN_HARDIRQ
	       : count & SERVING_SOFTIRQ ? IN_SOFTIRQ
					 : IN_TASK;
}

__noinline __u32 probed_level(__u64 address)
{
	const struct cpu_state *cpu = this_cpu();

	return cpu ? level_on(cpu, address) : IN_TASK;
}

static __always_inline __u32 current_level(void)
{
	return probed_level(0);
}

/* On PREEMPT_RT a softirq runs at the level of a task, may sleep, and is counted in that task. */
static __always_inline bool in_interrupt(__u64 level)
{
	if (level != IN_TASK)
		return true;
	return bpf_core_field_exists(struct task_struct, softirq_disable_cnt) &&
	       read_member_u32(bpf_get_current_task(), struct task_struct, softirq_disable_cnt) &
		       SERVING_SOFTIRQ;
}

__noinline __u64 enters_interrupt(__u64 return_address)
{
	for (int i = 0; i < INTERRUPT_ENTRIES; i++)
		if (in_range(&globals.memory.interrupt_entries[i], return_address - 1))
			return 1;
	return 0;
}

/* As stack_intern(). An @interrupt's stack ends at its entry, or each place that it lands on would
 * make another. */
static __always_inline __u32 stack_keep(__u64 *frames, __u64 count, const __u32 room,
					bool interrupt)
{
	__u64 keep = -1, kept = 0;

	if (interrupt) {
		/* Without branches, which the verifier would follow in every combination. */
		for (__u64 i = 0; i < room; i++) {
			frames[i] &= keep;
			kept -= keep;
			keep &= enters_interrupt(frames[i]) - 1;
		}
		count = kept < count ? kept : count;
	}
	return stack_intern(frames, count, room);
}

/* Takes the current kernel stack through @frames. @room is a multiple of 4. 0 on failure. */
static __always_inline __u32 stack_take(void *ctx, __u64 *frames, const __u32 room, bool interrupt)
{
	long size = bpf_get_stack(ctx, frames, room * sizeof(*frames), 0);

	return size > 0 ? stack_keep(frames, size / sizeof(*frames), room, interrupt) : 0;
}
