/* The processor's registers, by their DWARF numbers, and how calls pass values in them. */
#pragma once

#include "symbols/dwarf/type.h"
#include "symbols/values/location.h"

struct abi {
	int stack_pointer, result;
	int64_t frame_at_entry;	 /* from the stack pointer to the canonical frame address */
	uint32_t callee_saved;	 /* a bit for each register */
	uint32_t got_relocation; /* the type that puts a variable's address into the GOT */
};

extern const struct abi abi;

/* A register as tracefs names it ("di", "r8"), or NULL if a probe cannot read it. */
const char *register_name(int dwarf_register);

/* Where tracefs's $argN is at a function's entry: in a register, or in memory above the stack's. */
struct location abi_argument(uint64_t number);
/* The other way round: N for that register, or for the word at that offset; 0 if it is none. */
uint64_t abi_argument_in_register(int dwarf_register);
uint64_t abi_argument_on_stack(int64_t offset);

enum convention {
	CONVENTION_USUAL,
	CONVENTION_MICROSOFT, /* __attribute__((ms_abi)) */
	CONVENTION_COUNT,
};

/* False if DW_AT_calling_convention names none of them. */
bool convention_from_dwarf(uint64_t value, enum convention *convention);

enum passed {
	PASSED_UNKNOWN,
	PASSED_IN_REGISTERS,
	PASSED_ON_STACK,
};

struct passing {
	enum passed how;
	int registers[2];     /* for each word of the value; -1 if it is padding */
	int64_t frame_offset; /* from the canonical frame address */
	bool by_reference;    /* what is passed is the value's address */
};

/* Hands out registers and stack to a function's parameters, in their order. */
struct call_layout {
	struct image *image;
	enum convention convention;
	size_t general, vector;
	int64_t stack;
	bool lost; /* after a value whose class is not known, no other's place is */
};

/* Call it first: a result in memory takes a register, for its address. */
struct passing call_layout_result(struct call_layout *layout, struct type type);
struct passing call_layout_parameter(struct call_layout *layout, struct type type);
/* The registers that any convention passes arguments in, but @layout has not handed out. */
uint32_t call_layout_spare_registers(const struct call_layout *layout);
