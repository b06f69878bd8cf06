/*
 * All that differs by processor. Each has one constant struct arch, in a file of its name.
 * Registers are numbered as in DWARF.
 */
#pragma once

#include <stdbool.h>

#include "arch/calls.h"
#include "arch/decode.h"

/* The most that a processor has. These are the ones that a probe can read, and they come first. */
#define GENERAL_REGISTERS 16

struct arch_register {
	const char *name;	   /* as tracefs writes it */
	const char *assembly_name; /* of the whole register */
	uint8_t pt_regs_index;	   /* in words */
};

enum relocation_kind {
	RELOCATION_OTHER,
	RELOCATION_32, /* the symbol's address, in that many bits */
	RELOCATION_64,
	RELOCATION_PC_RELATIVE,
	RELOCATION_LOAD_RELATIVE, /* the addend, moved with the file */
	RELOCATION_GOT,		  /* a variable's or function's address, into the GOT */
	RELOCATION_PLT,		  /* the same, for the PLT's use */
};

enum operand_kind {
	OPERAND_UNREADABLE,
	OPERAND_CONSTANT,
	OPERAND_REGISTER,
	OPERAND_MEMORY, /* at the register plus the value */
	OPERAND_STATIC, /* at the symbol plus the value */
};

/* An argument of a USDT marker. */
struct marker_operand {
	enum operand_kind kind;
	char type[12];		   /* as tracefs writes it */
	const char *register_name; /* likewise */
	int64_t value;
	char *symbol;
};

/* What the dynamic loader goes by. */
struct arch_loader {
	const char *directories; /* with colons between them */
	uint32_t cache_flags;	 /* of its libraries in ld.so.cache */
	/* The names in glibc-hwcaps/ that suit this processor, best first, and then NULL. */
	const char *const *(*hwcaps)(void);
};

/* The kernel's names and addresses. What a processor has no such thing for is left 0. */
struct arch_kernel {
	const char *syscall_prefix, *compat_syscall_prefix;
	const char *ftrace_hook; /* what a traceable function calls first */
	/* Variables that hold where these start. Without them, only bpf_get_kmem_cache() finds
	 * slabs. */
	const char *direct_map, *after_direct_map, *page_array;
	uint64_t page_array_limit;
	uint64_t statics_size; /* of the aligned range that has vmlinux and the modules */
	/* A per-CPU variable; in some kernels, the member preempt_count of this per-CPU struct. */
	const char *preempt_count, *preempt_count_struct;
	const char *interrupt_entries[3]; /* functions outside .irqentry.text */
	/* How far the frame's address is from its register. False if @entry does not say. */
	bool (*orc_frame_size)(const void *entry, int64_t *size);
	size_t orc_entry_size;
};

/* Their bits in the mask with which a perf event asks for a program's registers. */
struct arch_perf_registers {
	uint8_t ip, sp, fp;
};

struct arch {
	const char *name;
	uint16_t e_machine;

	struct arch_register registers[GENERAL_REGISTERS];
	const char *program_counter;   /* as tracefs writes it */
	uint8_t program_counter_index; /* in pt_regs, in words */
	const char *width_prefixes;    /* letters that an assembler may put before such a name */
	int stack_pointer, frame_pointer, return_address;
	int results[2];
	const int *arguments; /* of the usual convention */
	size_t argument_count;
	const int *go_arguments;
	size_t go_argument_count;
	uint32_t callee_saved;	/* a bit for each register */
	int64_t frame_at_entry; /* from the stack pointer to the canonical frame address */
	size_t entry_padding;	/* the most that a landing pad and ftrace's hook take */
	const char *nop;	/* the bytes at a USDT marker */

	const struct arch_calls *calls;
	const struct arch_code *code;
	enum relocation_kind (*relocation_kind)(uint32_t type);
	/* Reads the assembler's syntax. It may change @text, and the type of a part of a register.
	 */
	enum operand_kind (*parse_operand)(char *text, struct marker_operand *operand);
	struct arch_perf_registers perf_registers;
	struct arch_loader loader;
	struct arch_kernel kernel;
};

/* NULL for a machine that is not supported. */
const struct arch *arch_of(uint16_t e_machine);
/* This machine's, and so the running kernel's. For a file, ask the file. */
const struct arch *arch_running(void);

/* A register as tracefs names it, or NULL if a probe cannot read it. */
const char *arch_register_name(const struct arch *arch, int number);
/* By its assembly name, or NULL. */
const struct arch_register *arch_register_named(const struct arch *arch, const char *name);
