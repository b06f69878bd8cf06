/* All that differs by processor. Each has one constant struct arch, in a file of its name. */
#pragma once

#include <stdint.h>

#include "arch/decode.h"

struct arch {
	const char *name;
	uint16_t e_machine;
	const struct arch_code *code;
};

/* NULL for a machine that is not supported. */
const struct arch *arch_of(uint16_t e_machine);
/* This machine's, and so the running kernel's. For a file, ask the file. */
const struct arch *arch_running(void);
