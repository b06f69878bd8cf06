/* The registers that a kprobe's or uprobe's program is given. */
#pragma once

#include <asm/ptrace.h>

#include "bpf/programs/kernel_types.h"

#include <bpf/bpf_tracing.h>

/* On x86 a kprobe sees the address after its breakpoint; a uprobe's is already set back. */
static __always_inline __u64 probed_address(struct pt_regs *registers)
{
	__u64 address = PT_REGS_IP(registers);

#ifdef __TARGET_ARCH_x86
	address -= address >> 63;
#endif
	return address;
}
