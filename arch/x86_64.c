#include "arch/x86_64.h"

#include <elf.h>

const struct arch arch_x86_64 = {
	.name = "x86-64",
	.e_machine = EM_X86_64,
};
