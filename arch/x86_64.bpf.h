/* All that the BPF programs know of x86-64. The build puts it before them. */
#pragma once

#define __TARGET_ARCH_x86 /* NOLINT(*-reserved-identifier,cert-dcl*): libbpf's name */

#include <asm/ptrace.h>
#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#define SYSCALL_PREFIX "__x64_sys_"
/* Where a 32-bit program's system call has its second argument. */
#define COMPAT_PARM2_OFFSET __builtin_offsetof(struct pt_regs, rcx)
#define USER_ADDRESS_END (1ULL << 47)
/* What a call pushes, and its return pops. */
#define RETURN_ADDRESS_SIZE 8

struct task_struct___x86 {
	struct thread_struct___x86 {
		unsigned long sp;
	} __attribute__((preserve_access_index)) thread;
} __attribute__((preserve_access_index));

/* Where a task that is off its CPU has its stack pointer. */
#define TASK_SP_OFFSET bpf_core_field_offset(struct task_struct___x86, thread.sp)

/* A kprobe sees the address after its breakpoint; a uprobe's is already set back. */
static __always_inline __u64 probed_address(struct pt_regs *registers)
{
	return PT_REGS_IP(registers) - (PT_REGS_IP(registers) >> 63);
}

/* Whether the code that starts with @word is a breakpoint whose handler runs as an NMI would. */
static __always_inline bool traps_as_nmi(__u32 word)
{
	return (__u8)word == 0xcc;
}

/* Where the direct call leads that ends the 8 bytes of @code before @address; 0 if there is none.
 */
static __always_inline __u64 direct_call_target(__u64 code, __u64 address)
{
	return (code >> 24 & 0xff) == 0xe8 ? address + ((__s64)code >> 32) : 0;
}

/* Whether 8 bytes of code end with a call: direct, or through a register or memory. */
static __always_inline bool ends_with_call(__u64 code)
{
	if ((code >> 24 & 0xff) == 0xe8)
		return true;
	for (int length = 2; length <= 7; length++)
		if ((code >> (8 - length) * 8 & 0x38ff) == 0x10ff)
			return true;
	return false;
}
