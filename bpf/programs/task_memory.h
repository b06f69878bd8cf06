/*
 * Any task's registers and memory, read through its page tables. That takes no lock and causes no
 * fault, so it works for a process whose mmap_lock is held for good, and disturbs none.
 */
#pragma once

#include "bpf/programs/registers.h"

/* No page is smaller. */
#define SMALL_PAGE_SIZE 4096

struct mm_struct___tables {
	void *pgd;
} __attribute__((preserve_access_index));

struct task_struct___stack {
	void *stack;
} __attribute__((preserve_access_index));

/* Set by user space if its own memory reads wrong, as a paravirtual Xen guest's would. */
__u32 page_tables_mislead;

/* Where the kernel sees an address of @task's process; 0 if that page is not in memory. */
__noinline __u64 task_user_address(__u64 task, __u64 address)
{
	const struct memory_layout *memory = &globals.memory;
	__u64 start = memory->direct_map.start - memory->physical_start;
	__u64 index_bits = memory->page_shift - 3;
	__u64 table = read_member(read_member(task, struct task_struct, mm),
				  struct mm_struct___tables, pgd);
	__u64 shift = memory->page_shift + memory->page_levels * index_bits;

	if (!memory->direct_map.size || !table || page_tables_mislead ||
	    address & memory->above_addresses)
		return 0;
	for (int i = 0; i < PAGE_TABLE_LEVELS_MAX; i++) {
		__u64 entry, physical, within;

		shift -= index_bits;
		entry = read_word(table +
				  (address >> shift & ((1ULL << index_bits) - 1)) * sizeof(entry));
		physical = page_entry_address(entry, memory->page_levels, memory->page_shift);
		within = (1ULL << shift) - 1;
		if (!physical)
			return 0;
		if (shift == memory->page_shift || page_entry_is_huge(entry))
			return start + (physical & ~within) + (address & within);
		table = start + physical;
	}
	return 0;
}

/* 0 if it cannot be read. Of a word that straddles two pages, only the part in the first is given.
 */
__noinline __u64 task_user_word(__u64 task, __u64 address)
{
	__u64 excess = (address & (SMALL_PAGE_SIZE - 1)) + sizeof(__u64), at;

	excess = excess > SMALL_PAGE_SIZE ? excess - SMALL_PAGE_SIZE : 0;
	at = task_user_address(task, address - excess);
	return at ? read_word(at) >> excess * 8 : 0;
}

/*
 * The address of its struct pt_regs, which hold while it is in the kernel; 0 unless it runs a
 * 64-bit program.
 */
__noinline __u64 task_user_registers(__u64 task)
{
	__u64 stack = read_member(task, struct task_struct___stack, stack);

	if (!read_member(task, struct task_struct, mm))
		return 0;
	for (__u64 place = 0; place < USER_REGISTERS_PLACES; place++) {
		__u64 registers = stack + user_registers_offset(KERNEL_STACK_SIZE, place);

		if (is_user_mark(read_word(registers + USER_MARK_OFFSET(0)), 0) &&
		    is_user_mark(read_word(registers + USER_MARK_OFFSET(1)), 1))
			return read_word(registers + USER_IP_OFFSET) ? registers : 0;
	}
	return 0;
}
