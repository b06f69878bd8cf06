#include "arch/aarch64.h"

#include <elf.h>

static const int arguments[] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };

static enum relocation_kind relocation_kind(uint32_t type)
{
	switch (type) {
	case R_AARCH64_ABS32:
		return RELOCATION_32;
	case R_AARCH64_ABS64:
		return RELOCATION_64;
	case R_AARCH64_PREL32:
	case R_AARCH64_PREL64:
		return RELOCATION_PC_RELATIVE;
	case R_AARCH64_ADD_ABS_LO12_NC:
	case R_AARCH64_LDST8_ABS_LO12_NC:
	case R_AARCH64_LDST16_ABS_LO12_NC:
	case R_AARCH64_LDST32_ABS_LO12_NC:
	case R_AARCH64_LDST64_ABS_LO12_NC:
	case R_AARCH64_LDST128_ABS_LO12_NC:
		return RELOCATION_IN_PAGE;
	case R_AARCH64_RELATIVE:
		return RELOCATION_LOAD_RELATIVE;
	case R_AARCH64_GLOB_DAT:
		return RELOCATION_GOT;
	case R_AARCH64_JUMP_SLOT:
		return RELOCATION_PLT;
	default:
		return RELOCATION_OTHER;
	}
}

static const char *const *hwcaps(void)
{
	static const char *const none[] = { NULL };

	return none;
}

#define X(number)                                \
	{                                        \
		"x" #number, "x" #number, number \
	}

const struct arch arch_aarch64 = {
	.name = "arm64",
	.e_machine = EM_AARCH64,
	.registers = { X(0),  X(1),  X(2),  X(3),  X(4),  X(5),	 X(6),	X(7),
		       X(8),  X(9),  X(10), X(11), X(12), X(13), X(14), X(15),
		       X(16), X(17), X(18), X(19), X(20), X(21), X(22), X(23),
		       X(24), X(25), X(26), X(27), X(28), X(29), X(30), { "sp", "sp", XSP } },
	.register_count = 32,
	.program_counter = "pc",
	.program_counter_index = 32,
	.perf_registers = { .ip = 32, .sp = XSP, .fp = X29, .link = X30 },
	.width_prefixes = "",
	.stack_pointer = XSP,
	.frame_pointer = X29,
	.return_address = X30,
	.results = { X0, X1 },
	.arguments = arguments,
	.argument_count = AARCH64_ARGUMENTS,
	.go_arguments = arguments,
	.go_argument_count = ARRAY_SIZE(arguments),
	.callee_saved = 0x7ffU << X19 | 1U << XSP,
	.code = &aarch64_code,
	.entry_padding = 3UL * AARCH64_INSN_SIZE, /* bti and two nops */
	.dwarf_may_skip_padding = true,
	.schedules_after_allocation = true,
	.nop = "\x1f\x20\x03\xd5",
	.calls = &aarch64_calls,
	.relocation_kind = relocation_kind,
	.parse_operand = aarch64_parse_operand,
	.address_bits = aarch64_address_bits,
	.loader = {
		.directories = "/lib/aarch64-linux-gnu:/usr/lib/aarch64-linux-gnu:/lib64:/usr/lib64:"
			       "/lib:/usr/lib:/usr/local/lib",
		.cache_flags = 0xa03,
		.hwcaps = hwcaps,
	},
	.kernel = {
		.syscall_prefix = "__arm64_sys_",
		.ftrace_hook = "_mcount",
		.also_refused = ", nor within 32 instructions after some atomic ones",
		.inlines_spinlocks = true,
		.describe_memory = aarch64_describe_memory,
		.page_array_limit = UINT64_MAX,
		.interrupt_entries = { "call_on_irq_stack", "el1_interrupt", "el0_interrupt" },
		.moves_stack_at_random = "invoke_syscall",
	},
};
