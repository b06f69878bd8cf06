/* Copies the top of a task's stack in its program, for user space to unwind. */
#pragma once

#include "bpf/program_stacks.h"
#include "bpf/programs/task_memory.h"
#include "bpf/programs/waits.h"

struct task_struct___placed {
	int on_cpu;
} __attribute__((preserve_access_index));

SHARED_ARRAY(stack_copies, struct program_stack_copy);

__u32 stack_copies_begun;

static __always_inline void copy_pages(struct program_stack_copy *copy, __u64 task, __u64 from)
{
	__u64 skipped = from & (STACK_COPY_PAGE_SIZE - 1);

	copy->start = from - skipped;
	barrier_var(skipped);
	skipped &= STACK_COPY_PAGE_SIZE - 1;
	/* A read from 0 fails, and then gives zeros. */
	bpf_probe_read_kernel(copy->bytes + skipped, STACK_COPY_PAGE_SIZE - skipped,
			      (const void *)task_user_address(task, from));
	for (__u64 at = STACK_COPY_PAGE_SIZE; at < sizeof(copy->bytes); at += STACK_COPY_PAGE_SIZE)
		bpf_probe_read_kernel(copy->bytes + at, STACK_COPY_PAGE_SIZE,
				      (const void *)task_user_address(task, copy->start + at));
}

static __always_inline __u64 switches_of(__u64 task)
{
	return read_member(task, struct task_struct, nvcsw) +
	       read_member(task, struct task_struct, nivcsw);
}

/* Whether the task stayed in the kernel meanwhile: off its CPU, or in one wait. */
static __always_inline bool fill_copy(struct program_stack_copy *copy, __u64 task, __u64 registers,
				      __u64 from)
{
	struct context *context = context_find(task);
	const struct wait *wait = top_sleep(context);

	copy->wait_start_ns = wait ? wait->start_ns : 0;
	copy->wait_row = wait ? wait->row : 0;
	copy->task = task;
	copy->switches = switches_of(task);
	copy->on_cpu = (__u8)read_member_u32(task, struct task_struct___placed, on_cpu);
	copy->pid = task_pid(task);
	copy->tid = task_tid(task);
	copy->time_ns = bpf_ktime_get_ns();
	copy->ip = read_word(registers + USER_IP_OFFSET);
	copy->sp = read_word(registers + USER_SP_OFFSET);
	copy->fp = read_word(registers + USER_FP_OFFSET);
	copy->link = link_register_at(registers);
	copy_pages(copy, task, from ?: copy->sp);
	wait = top_sleep(context);
	if (!wait || wait->start_ns != copy->wait_start_ns)
		copy->wait_start_ns = 0;
	return task == bpf_get_current_task() || copy->wait_start_ns ||
	       (!copy->on_cpu &&
		!(__u8)read_member_u32(task, struct task_struct___placed, on_cpu) &&
		copy->switches == switches_of(task));
}

/* As program_stack_copy(), but from an address further up the stack if @from is not 0. */
__noinline __u32 program_stack_copy_from(__u64 task, __u64 from)
{
	__u64 registers = task_user_registers(task);
	struct program_stack_copy *copy;
	__u32 ticket;

	if (!registers)
		return 0;
	atomic_add(&stack_copies_begun, 1);
	/* Two CPUs may read one number, but not for one task. */
	ticket = load(stack_copies_begun) + task_tid(task) * 0x9e3779b1U * STACK_COPIES;
	copy = array_item(&stack_copies, ticket % STACK_COPIES);
	if (!copy)
		return 0;
	atomic_add(&copy->writers, 1);
	if (load(copy->writers) == 1) {
		load(copy->ticket) = 0;
		fence();
		if (!fill_copy(copy, task, registers, from))
			ticket = 0;
		fence();
		load(copy->ticket) = ticket;
	} else {
		ticket = 0;
	}
	atomic_add(&copy->writers, -1);
	return ticket;
}

/* Returns a ticket. 0 if @task has no such stack, or is running its program on another CPU. */
static __always_inline __u32 program_stack_copy(__u64 task)
{
	return program_stack_copy_from(task, 0);
}
