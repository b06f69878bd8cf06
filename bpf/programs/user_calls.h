/* A process's memory, and those of its thread's activations that stand for calls in it. */
#pragma once

#include "bpf/programs/scopes.h"
#include "bpf/programs/task_memory.h"
#include "bpf/user_calls.h"

/* An entry's probe may lie behind a few instructions that the kernel cannot step over. */
#define ENTRY_REACH 32
#define SEARCHED_WORDS 8
#define SEARCHES 64

struct uprobe_task___own {
	unsigned int depth;
} __attribute__((preserve_access_index));

struct task_struct___uprobes {
	struct uprobe_task___own *utask;
} __attribute__((preserve_access_index));

static __always_inline __u64 user_word(__u64 address)
{
	__u64 word;

	bpf_probe_read_user(&word, sizeof(word), (const void *)address);
	return word;
}

static __always_inline bool is_direct_call(__u64 return_address, __u64 entry)
{
	__u64 before = user_word(return_address - sizeof(before));

	return entry - direct_call_target(before, return_address) < ENTRY_REACH;
}

/* It differs for each process, and after each exec. */
static __always_inline __u64 process_identity(void)
{
	__u64 task = bpf_get_current_task();
	__u64 leader = read_member(task, struct task_struct, group_leader);
	__u64 hash = hash_add(HASH_SEED, bpf_get_current_pid_tgid() >> 32);

	hash = hash_add(hash, read_member(leader, struct task_struct, start_time));
	return hash_add(hash, read_member(task, struct task_struct, self_exec_id)) | 1;
}

/* Go moves a stack that grows, and keeps each frame's distance from its end, g.stack.hi. */
static __always_inline __u64 go_stack_position(__u64 stack_pointer, __u64 goroutine)
{
	return stack_pointer - user_word(goroutine + GO_STACK_END);
}

/* At a function's first instruction. */
static __always_inline __u64 user_return_address(__u64 stack_pointer, __u64 link)
{
	return HAS_LINK_REGISTER ? user_code(link) : user_word(stack_pointer);
}

__noinline int words_have_code(__u64 from, __u64 address)
{
	__u64 words[SEARCHED_WORDS];

	if (bpf_probe_read_user(words, sizeof(words), (const void *)from))
		return false;
	for (int i = 0; i < SEARCHED_WORDS; i++)
		if (user_code(words[i]) == address)
			return true;
	return false;
}

/*
 * A function saves its link register anywhere in its frame, or not at all if it calls nothing. So
 * a call is known to be over only if all the stack below its start is near enough to be searched.
 */
static __always_inline bool link_may_stand(__u64 place, __u64 address)
{
	__u64 registers = task_user_registers(bpf_get_current_task());
	__u64 stack_pointer = read_word(registers + USER_SP_OFFSET);

	if (!registers || user_code(link_register_at(registers)) == address)
		return true;
	for (int i = 0; i < SEARCHES; i++) {
		if (place <= stack_pointer)
			return false;
		place -= SEARCHED_WORDS * sizeof(__u64);
		if (words_have_code(place < stack_pointer ? stack_pointer : place, address))
			break;
	}
	return true;
}

/* Whether a call's return address is still on the stack, or somebody's return probe may have it. */
__noinline int return_address_stands(__u64 place, __u64 address)
{
	__u64 probes;

	if (HAS_LINK_REGISTER ? link_may_stand(place, address) : user_word(place) == address)
		return true;
	if (!bpf_core_field_exists(struct task_struct___uprobes, utask))
		return false;
	probes = read_member(bpf_get_current_task(), struct task_struct___uprobes, utask);
	return read_member_u32(probes, struct uprobe_task___own, depth) != 0;
}

/*
 * The activation of a call in a program only says which scopes a wait is beneath. It has no start,
 * and keeps its return address in place of a count of recursion.
 */
static __always_inline bool activation_stands(const struct activation *call, __u64 stack_pointer)
{
	return call->stack_pointer >= stack_pointer &&
	       return_address_stands(call->stack_pointer, call->recursion);
}

/* Drops the calls that longjmp() or an exception has ended. It must not run inside the kernel. */
__noinline int forget_ended_calls(__u64 stack_pointer)
{
	struct context *context = context_find(bpf_get_current_task());

	for (__u64 i = 0; context && i < SCOPE_DEPTH && i < context->activation_count; i++)
		if (!context->activations[i].start_ns &&
		    !activation_stands(&context->activations[i], stack_pointer))
			context->activation_count = i;
	return 0;
}
