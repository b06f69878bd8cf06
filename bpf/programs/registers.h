/* Registers, return addresses and stacks, in the terms that every architecture's header gives. */
#pragma once

#include "bpf/programs/tables.h"

#define KERNEL_STACK_SIZE kernel_stack_size(globals.memory.page_shift)

/* A program's context as a number, which any function can take. */
static __always_inline __u64 context_address(const void *ctx)
{
	return read_word((__u64)&ctx);
}

/* One register of the struct pt_regs at an address. @name is a macro such as PT_REGS_SP. */
#define register_at(address, name) read_word((__u64)&name((const struct pt_regs *)(address)))

static __always_inline __u64 probed_address(const struct pt_regs *registers)
{
	return probed_address_at(PT_REGS_IP(registers));
}

/* These two take the signature off what may be a return address. */
static __always_inline __u64 kernel_code(__u64 word)
{
	return SIGNS_RETURN_ADDRESSES ? word | globals.memory.above_addresses : word;
}

static __always_inline __u64 user_code(__u64 word)
{
	return SIGNS_RETURN_ADDRESSES ? word & ~globals.memory.above_addresses : word;
}

/* 0 where there is none. */
#define link_register(registers) (HAS_LINK_REGISTER ? LINK_REGISTER(registers) : 0)
#define link_register_at(address) (HAS_LINK_REGISTER ? register_at(address, LINK_REGISTER) : 0)

/* A kprobe's program counter. Like a return address, a frame is past its instruction's first byte.
 */
#define as_frame(pc) (probed_address_at(pc) + 1)

/*
 * As bpf_get_stack(). At a function's first and last instructions, the frames do not lead to its
 * caller. That is then the @link register, which otherwise is 0.
 */
static __always_inline long stack_with_link(void *ctx, __u64 *frames, __u32 size, __u64 link)
{
	long taken;

	if (!HAS_LINK_REGISTER || !link)
		return bpf_get_stack(ctx, frames, size, 0);
	taken = bpf_get_stack(ctx, frames + 1, size - sizeof(*frames), 0);
	frames[0] = as_frame(frames[1]);
	frames[1] = kernel_code(link);
	return taken > 0 ? taken + (long)sizeof(*frames) : taken;
}
