/*
 * The stack of a wait in the kernel: recognised, or else unwound, or else, when the budget is
 * spent, guessed to be the last that was unwound for its lock. A guess is counted in a row that
 * says so.
 *
 * On one CPU, only one program at a time begins such a wait, and only one ends one: see turns.h.
 * So what each keeps for a CPU needs no locking.
 */
#pragma once

#include "bpf/programs/budget.h"
#include "bpf/programs/evidence.h"
#include "bpf/programs/interrupts.h"
#include "bpf/programs/patterns.h"

/* Set in a stack's id. */
#define STACK_IS_GUESSED 0x80000000U
/* A guess is put right at the end of a wait this long, or longer as the CPU's debt grows. */
#define LONG_WAIT_NS 1000000
#define LONG_WAIT_DEBT_SHARE 64

/* What a source knows of a wait that begins. */
struct wait_start {
	__u64 lock;
	/* Just below the return addresses of the code that waits. A nested wait's is deeper. */
	__u64 stack_pointer;
	__u64 probed_address; /* 0 for a tracepoint */
	__u64 kind;	      /* the type in the low byte, and the mode in the next */
	__u64 flags;	      /* enum wait_flags, for a wait that may sleep */
	bool holds_cpu;	      /* it cannot sleep or move to another CPU before it ends */
	bool spinning;	      /* it could sleep, but does not yet */
	/* For a lock in a process, the source supplies what the aggregator cannot find itself. */
	bool in_process;
	__u32 space; /* not 0 */
	__u32 stack;
	__u32 owner_tid; /* as task_tid() gives it */
};

/* @kind differs between stacks that cannot be alike. @probed_address is 0 for a tracepoint. */
static __always_inline __u64 pattern_root(const struct cpu_state *cpu, __u64 kind,
					  __u64 probed_address)
{
	if (HAS_LINK_REGISTER)
		kind = hash_add(kind, cpu->links[AT_BEGIN]);
	return (kind + probed_address * HASH_SEED) * HASH_SEED >> 16 | PATTERN_KEY;
}

/* As stack_keep(), for what bpf_get_stack() has put in one of this CPU's rooms. */
__noinline __u32 stack_keep_from(__u64 room, __s64 size, __u32 interrupt)
{
	struct cpu_state *cpu = this_cpu();
	__u64(*frames)[STACK_DEPTH] = cpu ? element(cpu->frames, room) : NULL;

	return frames && size > 0
		       ? stack_keep(*frames, size / sizeof(__u64), STACK_DEPTH, interrupt)
		       : 0;
}

static __always_inline __u32 stack_unwind(void *ctx, struct cpu_state *cpu,
					  const enum frames_room room, bool interrupt)
{
	return stack_keep_from(
		room,
		stack_with_link(ctx, cpu->frames[room], sizeof(*cpu->frames), cpu->links[room]),
		interrupt);
}

/* For a stack that no pattern from @root matches. 0 if it is lost. */
static __always_inline __u32 stack_unwind_or_guess(void *ctx, struct cpu_state *cpu,
						   const struct wait_start *start, __u64 root,
						   bool interrupt)
{
	__u64 lock = hash_add(hash_add(root, start->lock), read_word(memory_witness(start->lock)));
	__u64 start_ns = bpf_ktime_get_ns();
	struct guess *guess = &cpu->guesses[lock % GUESSES];
	__u32 stack;

	/* A lock is named from its stack, so another lock's will never do. */
	if (debt_ns(cpu, start_ns) > CREDIT_NS && guess->lock == lock)
		return guess->stack | STACK_IS_GUESSED;
	stack = stack_unwind(ctx, cpu, AT_BEGIN, interrupt);
	if (stack) {
		*guess = (struct guess){ lock, stack };
		pattern_learn(root, start->stack_pointer, stack, start->probed_address != 0,
			      interrupt);
	}
	budget_spend(start_ns);
	return stack;
}

static __always_inline bool deserves_own_stack(const struct cpu_state *cpu, __u64 ns, __u64 now)
{
	__s64 excess = debt_ns(cpu, now) - CREDIT_NS;

	return ns >= LONG_WAIT_NS + (excess > 0 ? (__u64)excess / LONG_WAIT_DEBT_SHARE : 0);
}
