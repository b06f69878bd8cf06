/* How an architecture's instructions are decoded. It knows bytes and addresses, and no image. */
#pragma once

#include <stddef.h>

#include "arch/insn.h"

/* No architecture's instruction is longer. */
#define INSN_SIZE_MAX 15
/* No architecture looks further ahead, to tell what an instruction is part of. */
#define INSN_LOOK_AHEAD 128
#define STUB_SIZE_MAX 16

struct decoder;

struct code_bytes {
	const uint8_t *bytes;
	size_t size;
	uint64_t address; /* of the first */
};

/* An address that an instruction gives by its distance from itself. */
struct code_reference {
	bool present;
	uint64_t address;
};

/* Bytes that look like a direct call, jump or branch. */
struct raw_branch {
	size_t offset, size;
	enum insn_flow flow;
	uint64_t target;
};

struct arch_code {
	/* NULL if the library lacks this architecture. */
	struct decoder *(*decoder_new)(void);
	void (*decoder_free)(struct decoder *decoder);
	/* False if @code starts with no instruction. */
	bool (*decode)(struct decoder *decoder, struct code_bytes code, struct insn *insn,
		       struct code_reference *reference);
	/*
	 * The name of the instruction if the kernel cannot step over it for a uprobe; or NULL.
	 * @keeps_registers then says whether a probe on the next would see the same.
	 */
	const char *(*uprobe_refusal)(struct decoder *decoder, struct code_bytes code,
				      bool *keeps_registers);
	/*
	 * Finds the one after @branch, which starts as zeros. It does not decode, so it is far
	 * quicker, and some that it finds are none.
	 */
	bool (*next_branch)(struct code_bytes code, struct raw_branch *branch);
	/*
	 * For a stub that builds an address in several instructions: a PLT's slot in the GOT, or
	 * where a module's far call leads. NULL if there are no such stubs.
	 */
	bool (*stub_address)(struct code_bytes code, uint64_t *address);

	/* Each gives the size of what @code starts with, or 0 if that is something else. */
	size_t (*landing_pad_size)(struct code_bytes code); /* for indirect calls */
	size_t (*ftrace_hook_size)(struct code_bytes code); /* its call, or the nop in its place */
	size_t (*call_thunk_size)(struct code_bytes code);  /* before a function, and run into it */
	/* Of ftrace's pointer before a function, if all of @code is that. It may be NULL. */
	size_t (*ftrace_literal_size)(struct code_bytes code);

	uint8_t alignment; /* of every instruction */
	size_t call_size;  /* of a direct call, and of a jump that reaches as far */
	size_t entry_size; /* the most that a landing pad and ftrace's hook take */
	/* A variable's address is a page or a neighbour's address, to which the code then adds. */
	bool builds_addresses;
	bool has_branch_alternatives; /* at boot, the kernel swaps nops and jumps */
	/* The kernel's names. One that an architecture lacks is NULL. */
	const char *indirect_thunk_prefix, *return_thunk_suffix;
	const char
		*atomic_helper_prefix; /* in programs: of functions that are one atomic operation */
	const char *cpu_test_section; /* holds tests of the CPU's features until they are patched */
};
