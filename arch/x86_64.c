#include "arch/x86_64.h"

#include <elf.h>
#include <string.h>

#define ORC_REGISTER_MASK 0xf

const int x86_64_arguments[] = { DI, SI, DX, CX, R8, R9 };
static const int go_arguments[] = { AX, BX, CX, DI, SI, R8, R9, R10, R11 };

static enum relocation_kind relocation_kind(uint32_t type)
{
	static const uint8_t kinds[] = {
		[R_X86_64_32] = RELOCATION_32,
		[R_X86_64_32S] = RELOCATION_32,
		[R_X86_64_64] = RELOCATION_64,
		[R_X86_64_PC32] = RELOCATION_PC_RELATIVE,
		[R_X86_64_PLT32] = RELOCATION_PC_RELATIVE,
		[R_X86_64_PC64] = RELOCATION_PC_RELATIVE,
		[R_X86_64_RELATIVE] = RELOCATION_LOAD_RELATIVE,
		[R_X86_64_GLOB_DAT] = RELOCATION_GOT,
		[R_X86_64_JUMP_SLOT] = RELOCATION_PLT,
	};

	return type < ARRAY_SIZE(kinds) ? kinds[type] : RELOCATION_OTHER;
}

static const char *const *hwcaps(void)
{
	static const char *const levels[] = { "x86-64-v4", "x86-64-v3", "x86-64-v2", NULL };

#ifdef __x86_64__ /* only the processor itself can be asked */
	return &levels[__builtin_cpu_supports("avx512vl") ? 0
		       : __builtin_cpu_supports("avx2")	  ? 1
		       : __builtin_cpu_supports("sse4.2") ? 2
							  : 3];
#else
	return &levels[3];
#endif
}

struct orc_entry {
	int16_t sp_offset, bp_offset;
	uint16_t bits; /* the lowest four say from which register; 0 is undefined */
};

static bool orc_frame_size(const void *bytes, int64_t *size)
{
	struct orc_entry entry;

	memcpy(&entry, bytes, sizeof(entry));
	*size = entry.sp_offset;
	return entry.bits & ORC_REGISTER_MASK;
}

static unsigned int address_bits(void)
{
	return 64;
}

static void describe_memory(const struct memory_reader *reader, struct arch_memory *memory)
{
	memory->direct_map = reader->variable(reader, "page_offset_base");
	memory->direct_map_end = reader->variable(reader, "vmalloc_base");
	memory->page_array = reader->variable(reader, "vmemmap_base");
	/* With five levels, the kernel's half of memory starts lower. */
	memory->page_levels = memory->direct_map && memory->direct_map < -(1ULL << 47) ? 5 : 4;
	memory->address_bits = memory->page_levels == 5 ? 56 : 47;
	/* They lie within reach of each other's 32-bit displacements. */
	memory->statics_size = 1ULL << 31;
	memory->statics = reader->text & -memory->statics_size;
}

const struct arch arch_x86_64 = {
	.name = "x86-64",
	.e_machine = EM_X86_64,
	.registers = { { "ax", "rax", 10 }, { "dx", "rdx", 12 }, { "cx", "rcx", 11 },
		       { "bx", "rbx", 5 },  { "si", "rsi", 13 }, { "di", "rdi", 14 },
		       { "bp", "rbp", 4 },  { "sp", "rsp", 19 }, { "r8", "r8", 9 },
		       { "r9", "r9", 8 },   { "r10", "r10", 7 }, { "r11", "r11", 6 },
		       { "r12", "r12", 3 }, { "r13", "r13", 2 }, { "r14", "r14", 1 },
		       { "r15", "r15", 0 } },
	.register_count = 16,
	.program_counter = "ip",
	.program_counter_index = 16,
	.perf_registers = { .ip = 8, .sp = 7, .fp = 6 },
	.width_prefixes = "re",
	.stack_pointer = SP,
	.frame_pointer = BP,
	.return_address = RETURN_ADDRESS,
	.results = { AX, DX },
	.arguments = x86_64_arguments,
	.argument_count = ARRAY_SIZE(x86_64_arguments),
	.go_arguments = go_arguments,
	.go_argument_count = ARRAY_SIZE(go_arguments),
	.callee_saved = 1U << BX | 1U << BP | 1U << SP | 0xfU << R12,
	.frame_at_entry = sizeof(uint64_t),
	.code = &x86_64_code,
	.entry_padding = 4 + 5, /* endbr64 and a call */
	.nop = "\x90",
	.calls = &x86_64_calls,
	.relocation_kind = relocation_kind,
	.parse_operand = x86_64_parse_operand,
	.address_bits = address_bits,
	.loader = {
		.directories = "/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib64:/usr/lib64:"
			       "/lib:/usr/lib:/usr/local/lib",
		.cache_flags = 0x303,
		.hwcaps = hwcaps,
	},
	.kernel = {
		.syscall_prefix = "__x64_sys_",
		.compat_syscall_prefix = "__ia32_sys_",
		.ftrace_hook = "__fentry__",
		.fetches_stack_arguments = true,
		.describe_memory = describe_memory,
		/* The CPU entry area, with four levels of paging or five. */
		.page_array_limit = 0xfffffe0000000000,
		.preempt_count = "__preempt_count",
		.preempt_count_struct = "pcpu_hot", /* from Linux 6.2 to 6.14 */
		.interrupt_entries = { "exc_nmi", "fred_exc_nmi", "fred_entry_from_kernel" },
		.orc_frame_size = orc_frame_size,
		.orc_entry_size = sizeof(struct orc_entry),
	},
};
