/* What the files that decode x86-64 share. For arch/ only. */
#pragma once

#include <capstone/capstone.h>

#include "arch/x86_64.h"

#if CS_API_MAJOR < 5
#define X86_INS_UD1 X86_INS_UD2B
#endif

/* The DWARF number of a general register of any width, or NO_REGISTER. */
int8_t x86_register_number(unsigned int name);
/* For an instruction that goes on to the next. */
void x86_describe_op(const cs_insn *detail, struct insn_op *op);

/* These read the bytes themselves. */

/* The length of a VEX or EVEX instruction, and its opcode; 0 for any other. */
size_t x86_vector_length(struct code_bytes code, uint8_t *opcode);
size_t x86_system_length(struct code_bytes code);
bool x86_kernel_can_step(struct code_bytes code);
/* For a vector instruction. */
bool x86_keeps_registers(struct code_bytes code, uint8_t opcode);
bool x86_next_branch(struct code_bytes code, struct raw_branch *branch);
size_t x86_landing_pad_size(struct code_bytes code);
size_t x86_ftrace_hook_size(struct code_bytes code);
size_t x86_call_thunk_size(struct code_bytes code);
