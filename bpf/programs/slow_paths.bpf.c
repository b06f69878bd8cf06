/* The kernel's waits, from kprobes on the first and the last instructions of the slow paths. */
#include "bpf/slow_paths.h"
#include "bpf/programs/registers.h"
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
	struct slow_path_hits *hits = array_item(&slow_path_hits, bpf_get_smp_processor_id());
	int kind = slow_path_kind(probed_address(registers), (__u8)PT_REGS_PARM2(registers));
	struct wait_start start = {
		.lock = PT_REGS_PARM1(registers),
		.stack_pointer = PT_REGS_SP(registers),
		.probed_address = probed_address(registers),
		.type = kind,
		.mode = kind >> 8,
		.holds_cpu = kind >= 0 && wait_type_has((__u8)kind, TRAIT_SPINS),
	};

	if (hits)
		atomic_add(&hits->count, 1);
	if (kind >= 0)
		wait_begin(registers, &start);
	return 1;
}

/* A function leaves with the stack pointer that it came with, which tells whose wait is ending. */
SEC("kprobe")
int lp_slow_end(struct pt_regs *registers)
{
	__u64 stack_pointer = PT_REGS_SP(registers);
	__u32 result = PT_REGS_RC(registers);
	const struct cpu_state *cpu = this_cpu();
	const struct context *context;

	if (!cpu || !globals.counting)
		return 1;
	for (__u64 depth = 1; depth <= 2; depth++) {
		const struct wait *wait = element(cpu->spins, cpu->spin_count - depth);

		if (wait && wait->stack_pointer == stack_pointer) {
			spin_end(wait->lock);
			return 1;
		}
	}
	context = context_find(bpf_get_current_task());
	for (__u64 depth = 1; context && depth <= 2; depth++) {
		const struct wait *wait = element(context->waits, context->wait_count - depth);

		if (wait && wait->stack_pointer == stack_pointer) {
			sleep_end(wait->lock, result < (__u32)-HIGHEST_ERRNO);
			return 1;
		}
	}
	return 1;
}
