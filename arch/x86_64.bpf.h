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
#define is_unseen_syscall(registers) false
/* Where a 32-bit program's system call has its arguments. */
#define COMPAT_PARM1(registers) ((__u32)(registers)->rbx)
#define COMPAT_PARM2(registers) ((__u32)(registers)->rcx)
#define COMPAT_PARM3(registers) ((__u32)(registers)->rdx)
/* Without the bit that marks the x32 ABI. */
#define SYSCALL_NUMBER(registers) ((registers)->orig_rax & 0xffff)
#define SYSCALL_FUTEX 202
#define SYSCALL_FUTEX_WAITV 449
#define SYSCALL_FUTEX_WAKE 454
#define SYSCALL_FUTEX_WAIT 455
#define HAS_LINK_REGISTER 0
#define LINK_REGISTER(registers) ((registers)->rip) /* never read */
/* What a call pushes, and its return pops. */
#define RETURN_ADDRESS_SIZE 8
/* From the stack pointer that a BPF trampoline came with, down to its frame pointer. */
#define TRAMPOLINE_FRAME_GAP 16
#define SIGNS_RETURN_ADDRESSES 0
/* Other CPUs see one's loads, and its stores, in their order. */
#define fence() barrier()
#define HAS_FRAMES_BEYOND_GAP 0
/* Where Go code keeps its goroutine, from Go 1.17 on. */
#define GOROUTINE(registers) ((registers)->r14)

struct task_struct___x86 {
	struct thread_struct___x86 {
		unsigned long sp, fsbase;
	} __attribute__((preserve_access_index)) thread;
} __attribute__((preserve_access_index));

struct task_struct___x86_compat {
	struct thread_info___x86 {
		__u32 status;
	} __attribute__((preserve_access_index)) thread_info;
} __attribute__((preserve_access_index));

/* The word, and its bit, which say that a task's system call has a 32-bit program's number. */
#define TASK_COMPAT_OFFSET \
	bpf_core_field_offset(struct task_struct___x86_compat, thread_info.status)
#define TASK_COMPAT_BIT 2

#define preempt_count_address(per_cpu) (per_cpu)

/* Where a task that is off its CPU has its stack pointer. */
#define TASK_SP_OFFSET bpf_core_field_offset(struct task_struct___x86, thread.sp)
/* There it has the scheduler's own registers. */
#define SWITCH_FRAME_SIZE 56
/* What pthread_self() gives is a word of the task, plus a distance. Here it is the thread pointer.
 */
#define thread_word_offset(is_musl) \
	((void)(is_musl), bpf_core_field_offset(struct task_struct___x86, thread.fsbase))
#define thread_word_distance(is_musl) 0
/* From there: glibc's pairs of a count and a value of pthread_setspecific(), and musl's pointer. */
#define GLIBC_THREAD_KEYS 0x310
#define MUSL_THREAD_KEYS 0x80
/* From a frame pointer, in words: what HotSpot's interpreter keeps in a frame. */
#define HOTSPOT_FRAME_SENDER_SP (-1)
#define HOTSPOT_FRAME_METHOD (-3)
#define HOTSPOT_FRAME_BYTECODE (-8)

/*
 * A task's registers in its program lie at the top of its kernel stack, which KASAN doubles, and
 * where FRED keeps two words for itself.
 */
#define USER_REGISTERS_PLACES 4
#define kernel_stack_size(page_shift) 16384

static __always_inline __u64 user_registers_offset(__u64 stack_size, __u64 place)
{
	return (stack_size << (place >> 1)) - (place & 1) * 16 - sizeof(struct pt_regs);
}

/* Two of those registers, which tell that they are a 64-bit program's. */
#define USER_MARK_OFFSET(second) \
	((second) ? __builtin_offsetof(struct pt_regs, ss) : __builtin_offsetof(struct pt_regs, cs))
#define is_user_mark(word, second) ((__u16)(word) == ((second) ? 0x2b : 0x33))
#define SYSCALL_NUMBER_OFFSET __builtin_offsetof(struct pt_regs, orig_rax)
#define SYSCALL_PARM4(registers) ((registers)->r10)
#define USER_IP_OFFSET __builtin_offsetof(struct pt_regs, rip)
#define USER_SP_OFFSET __builtin_offsetof(struct pt_regs, rsp)
#define USER_FP_OFFSET __builtin_offsetof(struct pt_regs, rbp)

#define PAGE_TABLE_LEVELS_MAX 5
#define PAGE_ENTRY_PRESENT 0x1
#define PAGE_ENTRY_PROTNONE 0x100
#define page_entry_is_huge(entry) ((entry)&0x80)

/*
 * The physical address in an entry, or 0. Memory encryption has its bit above. NUMA balancing
 * takes a page's access away for a while, and then the address is stored inverted.
 */
static __always_inline __u64 page_entry_address(__u64 entry, __u64 levels, __u64 page_shift)
{
	__u64 mask = (levels == 5 ? 1ULL << 50 : 1ULL << 46) - (1ULL << page_shift);

	if (entry & PAGE_ENTRY_PRESENT)
		return entry & mask;
	return entry & PAGE_ENTRY_PROTNONE ? ~entry & mask : 0;
}

/* A kprobe sees the address after its breakpoint; a uprobe's is already set back. */
static __always_inline __u64 probed_address_at(__u64 ip)
{
	return ip - (ip >> 63);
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
