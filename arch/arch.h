/*
 * All that differs by processor. Each has one constant struct arch, in a file of its name.
 * Registers are numbered as in DWARF.
 */
#pragma once

#include <stdbool.h>

#include "arch/calls.h"
#include "arch/decode.h"

/* The most that a processor has. These are the ones that a probe can read, and they come first. */
#define GENERAL_REGISTERS 32

/* Before a function: it is also compiled for the wider vectors that only some processors have. */
#ifdef __x86_64__
#define WITH_WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WITH_WIDEST_VECTORS
#endif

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
	RELOCATION_IN_PAGE,	  /* the low bits, where a register already has the symbol's page */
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

/* The running kernel, for an architecture to learn its layout from. */
struct memory_reader {
	uint64_t (*variable)(const struct memory_reader *reader,
			     const char *name); /* a word, or 0 */
	bool (*read)(const struct memory_reader *reader, uint64_t address, void *into, size_t size);
	uint64_t text; /* where its code starts */
	uint64_t page_struct_size;
	unsigned int page_shift;
};

/* What cannot be learnt is left 0. Without the direct map, only bpf_get_kmem_cache() finds slabs.
 */
struct arch_memory {
	uint64_t direct_map, direct_map_end;
	uint64_t physical_start;		/* of what would be at the direct map's start */
	uint64_t page_array;			/* the struct page of that */
	uint64_t statics, statics_size;		/* a range that has vmlinux and the modules */
	unsigned int address_bits, page_levels; /* of a process */
};

/* The kernel's names and addresses. What a processor has no such thing for is left 0. */
struct arch_kernel {
	const char *syscall_prefix, *compat_syscall_prefix;
	const char *ftrace_hook;      /* what a traceable function calls first */
	const char *also_refused;     /* where else it allows no probe, to end a sentence with */
	bool inlines_spinlocks;	      /* it takes them inline wherever it releases them so */
	bool fetches_stack_arguments; /* tracefs's $argN goes on past the registers */
	void (*describe_memory)(const struct memory_reader *reader, struct arch_memory *memory);
	uint64_t page_array_limit;
	const char *moves_stack_at_random; /* a function, if it is not among a stack's last two */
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
	uint8_t link; /* 0 if there is no link register */
};

struct arch {
	const char *name;
	uint16_t e_machine;

	struct arch_register registers[GENERAL_REGISTERS];
	int register_count;
	const char *program_counter;   /* as tracefs writes it */
	uint8_t program_counter_index; /* in pt_regs, in words */
	const char *width_prefixes;    /* letters that an assembler may put before such a name */
	int stack_pointer, frame_pointer, return_address;
	int results[2];
	const int *arguments; /* of the usual convention */
	size_t argument_count;
	const int *go_arguments;
	size_t go_argument_count;
	uint32_t callee_saved;	     /* a bit for each register */
	int64_t frame_at_entry;	     /* from the stack pointer to the canonical frame address */
	size_t entry_padding;	     /* the most that a landing pad and ftrace's hook take */
	bool dwarf_may_skip_padding; /* gcc starts a function's DWARF and unwind data after that */
	bool schedules_after_allocation; /* clang does, for every model of it */
	const char *nop;		 /* the bytes at a USDT marker */

	const struct arch_calls *calls;
	const struct arch_code *code;
	enum relocation_kind (*relocation_kind)(uint32_t type);
	/* Reads the assembler's syntax. It may change @text, and the type of a part of a register.
	 */
	enum operand_kind (*parse_operand)(char *text, struct marker_operand *operand);
	/* On the running machine, how many bits of a return address are not its signature. */
	unsigned int (*address_bits)(void);
	struct arch_perf_registers perf_registers;
	struct arch_loader loader;
	struct arch_kernel kernel;
};

#define ARCH_NAMES "x86-64 or arm64"

/* NULL for a machine that is not supported. */
const struct arch *arch_of(uint16_t e_machine);
/* This machine's, and so the running kernel's. For a file, ask the file. */
const struct arch *arch_running(void);

/* Whether a call leaves its return address in the register @return_address, not on the stack. */
static inline bool arch_has_link_register(const struct arch *arch)
{
	return !arch->frame_at_entry;
}

/* A return address of the running machine, without its signature. */
uint64_t arch_unsign(uint64_t address);

/* A register as tracefs names it, or NULL if a probe cannot read it. */
const char *arch_register_name(const struct arch *arch, int number);
/* By its assembly name, or NULL. */
const struct arch_register *arch_register_named(const struct arch *arch, const char *name);
