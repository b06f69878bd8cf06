/* The kernel's waits, from kprobes on the first and the last instructions of the slow paths. */
#include "bpf/slow_paths.h"
#include "bpf/programs/waits.h"

#define HIGHEST_ERRNO 4095

const volatile struct slow_path slow_paths[SLOW_PATHS_MAX];

SHARED_ARRAY(slow_path_hits, struct slow_path_hits);

/* The type in the low byte and the mode in the next, or -1. */
__noinline int slow_path_kind(__u64 address, __u32 reader)
{
	for (int i = 0; i < SLOW_PATHS_MAX; i++) {
		__u32 mode = slow_paths[i].mode;

		if (slow_paths[i].address != address)
			continue;
		if (mode == MODE_FROM_ARGUMENT)
			mode = reader ? WAIT_READ : WAIT_WRITE;
		return (int)(mode << 8 | slow_paths[i].type);
	}
	return -1;
}

SEC("kprobe")
int lp_slow_begin(struct pt_regs *registers)
{
	METERED(cpu);
	struct slow_path_hits *hits = array_item(&slow_path_hits, bpf_get_smp_processor_id());
	int kind = slow_path_kind(probed_address(registers), (__u8)PT_REGS_PARM2(registers));
	struct wait_start start = {
		.lock = PT_REGS_PARM1(registers),
		.stack_pointer = PT_REGS_SP(registers),
		.probed_address = probed_address(registers),
		.kind = (__u16)kind,
	};

	if (hits)
		atomic_add(&hits->count, 1);
	if (kind < 0 || !is_counting(cpu))
		return 1;
	if (wait_type_has((__u8)kind, TRAIT_SPINS)) {
		start.holds_cpu = true;
		spin_begin(registers, cpu, &start);
	} else {
		sleep_begin(registers, cpu, &start);
	}
	return 1;
}

/*
 * The lock of the wait that is ending, or 0. A function leaves with the stack pointer that it came
 * with, which tells whose it is.
 */
__noinline __u64 slow_path_lock(__u64 stack_pointer)
{
	const struct cpu_state *cpu = this_cpu();
	const struct context *context;

	for (__u64 depth = 1; cpu && depth <= 2; depth++) {
		const struct wait *wait = element(cpu->spins, cpu->spin_count - depth);

		if (wait && wait->stack_pointer == stack_pointer)
			return wait->lock;
	}
	context = context_find(bpf_get_current_task());
	for (__u64 depth = 1; context && depth <= 2; depth++) {
		const struct wait *wait = element(context->waits, context->wait_count - depth);

		if (wait && wait->stack_pointer == stack_pointer)
			return wait->lock;
	}
	return 0;
}

SEC("kprobe")
int lp_slow_end(struct pt_regs *registers)
{
	METERED(cpu);
	__u64 lock = slow_path_lock(PT_REGS_SP(registers));

	if (lock)
		wait_end(registers, cpu, lock,
			 (__u32)PT_REGS_RC(registers) < (__u32)-HIGHEST_ERRNO);
	return 1;
}
