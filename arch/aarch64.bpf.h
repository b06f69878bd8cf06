/* All that the BPF programs know of arm64. The build puts it before them. */
#pragma once

#define __TARGET_ARCH_arm64 /* NOLINT(*-reserved-identifier,cert-dcl*): libbpf's name */

#include <asm/ptrace.h>
#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

/* As much of it as all kernels have in common. */
struct pt_regs {
	__u64 regs[31], sp, pc, pstate, orig_x0;
	__s32 syscallno;
};

struct pt_regs___whole {
	__u64 orig_x0;
} __attribute__((preserve_access_index));

#define SYSCALL_PREFIX "__arm64_sys_"
/* A 32-bit program's system calls come to the same functions, and their ends cannot be seen. */
#define is_unseen_syscall(registers) ((registers)->pstate & PSR_MODE32_BIT)
#define COMPAT_PARM1(registers) ((__u32)(registers)->regs[0])
#define COMPAT_PARM2(registers) ((__u32)(registers)->regs[1])
#define COMPAT_PARM3(registers) ((__u32)(registers)->regs[2])
#define SYSCALL_NUMBER(registers) ((registers)->syscallno)
#define SYSCALL_FUTEX 98
#define SYSCALL_FUTEX_WAITV 449
#define SYSCALL_FUTEX_WAKE 454
#define SYSCALL_FUTEX_WAIT 455
/* A call leaves its return address in a register, and pushes nothing. */
#define HAS_LINK_REGISTER 1
#define LINK_REGISTER(registers) ((registers)->regs[30])
#define RETURN_ADDRESS_SIZE 0
/* From the stack pointer that a BPF trampoline came with, down to its frame pointer. */
#define TRAMPOLINE_FRAME_GAP 32
/* A return address may have a signature in the bits that are no part of an address. */
#define SIGNS_RETURN_ADDRESSES 1
/* Several frames lie beyond the gap of random size that each system call's stack has. */
#define HAS_FRAMES_BEYOND_GAP 1
/* Orders memory for other CPUs. BPF has no instruction for that but an atomic that fetches. */
#define fence()                                        \
	do {                                           \
		volatile __u64 unused_ = 0;            \
		__sync_lock_test_and_set(&unused_, 0); \
	} while (0)
/* Where Go code keeps its goroutine. */
#define GOROUTINE(registers) ((registers)->regs[28])

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct___arm64 {
	struct thread_info___arm64 {
		unsigned long flags;
		__u64 preempt_count;
	} thread_info;
	int *clear_child_tid;
	struct thread_struct___arm64 {
		struct cpu_context___arm64 {
			unsigned long sp;
		} cpu_context;
		struct {
			unsigned long tp_value;
		} uw;
	} thread;
};

#pragma clang attribute pop

#define OFFSET_IN_TASK(member) bpf_core_field_offset(struct task_struct___arm64, member)

/* The word, and its bit, which say that a task's system call has a 32-bit program's number. */
#define TASK_COMPAT_OFFSET OFFSET_IN_TASK(thread_info.flags)
#define TASK_COMPAT_BIT (1U << 22)

/* It is the task's, also in an interrupt. */
#define preempt_count_address(per_cpu) \
	((void)(per_cpu), bpf_get_current_task() + OFFSET_IN_TASK(thread_info.preempt_count))

/* Where a task that is off its CPU has its stack pointer. */
#define TASK_SP_OFFSET OFFSET_IN_TASK(thread.cpu_context.sp)
/* The scheduler's own registers are kept in the task, not there. */
#define SWITCH_FRAME_SIZE 0

/*
 * What pthread_self() gives is a word of the task, plus a distance. The thread pointer is at the
 * end of the C library's struct, whose size differs by glibc's version. So there it goes by the
 * member that has the thread's id.
 */
#define thread_word_offset(is_musl) \
	((is_musl) ? OFFSET_IN_TASK(thread.uw.tp_value) : OFFSET_IN_TASK(clear_child_tid))
#define thread_word_distance(is_musl) ((is_musl) ? -200 : -0xd0)
/* From there: glibc's pairs of a count and a value of pthread_setspecific(), and musl's pointer. */
#define GLIBC_THREAD_KEYS 0x110
#define MUSL_THREAD_KEYS 0x70
/* From a frame pointer, in words: what HotSpot's interpreter keeps in a frame. */
#define HOTSPOT_FRAME_SENDER_SP (-1)
#define HOTSPOT_FRAME_METHOD (-3)
#define HOTSPOT_FRAME_BYTECODE (-9)

/* A kernel stack is at least a page. */
#define kernel_stack_size(page_shift) ((page_shift) > 14 ? 1ULL << 16 : 1ULL << 14)

/* A task's registers in its program lie at the top of its kernel stack, which KASAN doubles. */
#define USER_REGISTERS_PLACES 2

static __always_inline __u64 user_registers_offset(__u64 stack_size, __u64 place)
{
	return (stack_size << place) - bpf_core_type_size(struct pt_regs___whole);
}

/* Two of those registers, which tell that they are a 64-bit program's. */
#define USER_MARK_OFFSET(second)                           \
	((second) ? __builtin_offsetof(struct pt_regs, sp) \
		  : __builtin_offsetof(struct pt_regs, pstate))
#define is_user_mark(word, second) ((second) ? (__s64)(word) > 0 : !((word)&0x1f))
#define SYSCALL_NUMBER_OFFSET __builtin_offsetof(struct pt_regs, syscallno)
#define SYSCALL_PARM4(registers) ((registers)->regs[3])
#define USER_IP_OFFSET __builtin_offsetof(struct pt_regs, pc)
#define USER_SP_OFFSET __builtin_offsetof(struct pt_regs, sp)
#define USER_FP_OFFSET __builtin_offsetof(struct pt_regs, regs[29])

#define PAGE_TABLE_LEVELS_MAX 5
/* Above the last level, where it would else lead to a table. */
#define page_entry_is_huge(entry) (!((entry)&2))

/* The physical address in an entry, or 0. Memory above 2^48 is out of reach. */
static __always_inline __u64 page_entry_address(__u64 entry, __u64 levels __attribute__((unused)),
						__u64 page_shift)
{
	return entry & 1 ? entry & ((1ULL << 48) - (1ULL << page_shift)) : 0;
}

/* From the program counter that a kprobe or a uprobe sees. */
#define probed_address_at(pc) (pc)
#define traps_as_nmi(word) false

/* Where the direct call leads that ends the 8 bytes of @code before @address; 0 if there is none.
 */
static __always_inline __u64 direct_call_target(__u64 code, __u64 address)
{
	return code >> 58 == 0x25 ? address - 4 + ((__s64)(code << 6) >> 38) * 4 : 0;
}

/* Whether 8 bytes of code end with a call: direct, or through a register. */
static __always_inline bool ends_with_call(__u64 code)
{
	return code >> 58 == 0x25 || (code >> 32 & 0xfefff000) == 0xd63f0000;
}
