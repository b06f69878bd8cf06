/* How calls pass values. Registers are numbered as in DWARF. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/array.h"

enum convention {
	CONVENTION_USUAL,
	CONVENTION_MICROSOFT, /* __attribute__((ms_abi)) */
	CONVENTION_COUNT,
};

enum scalar_kind {
	SCALAR_INTEGER, /* also a pointer */
	SCALAR_BIT_FIELD,
	SCALAR_FLOAT,
	SCALAR_VECTOR,
};

struct scalar {
	enum scalar_kind kind;
	uint64_t offset, size; /* in bytes; the size is 0 for a part that is not known */
	bool complex;
	bool quad; /* _Float128, where long double is something else */
};

/* All that a convention asks of a type. */
struct call_value {
	ARRAY_OF(
		struct scalar); /* of a value too large for registers, each array's first element */
	uint64_t size;
	uint64_t alignment; /* the most that any part of it declares */
	bool is_aggregate, is_float;
	bool has_identity; /* C++ does not let it be copied, so its address is passed */
};

enum passed {
	PASSED_UNKNOWN,
	PASSED_IN_REGISTERS,
	PASSED_ON_STACK,
	PASSED_OUT_OF_REACH, /* a result, in memory that no register points to afterwards */
};

struct passing {
	enum passed how;
	int registers[2];     /* for each word of the value; -1 if it is padding */
	int64_t frame_offset; /* from the canonical frame address */
	bool by_reference;    /* what is passed is the value's address */
};

/* The registers and stack that a function's parameters have been given so far. */
struct call_state {
	enum convention convention;
	size_t general, vector;
	int64_t stack;
};

struct arch_calls {
	uint64_t largest_in_registers;
	/* False if DW_AT_calling_convention names none of them. */
	bool (*convention_from_dwarf)(uint64_t value, enum convention *convention);
	/* It comes first: a result in memory may take a register, for its address. */
	struct passing (*result)(struct call_state *state, const struct call_value *value);
	struct passing (*parameter)(struct call_state *state, const struct call_value *value);
	/* The registers that any convention passes arguments in, but @state has not handed out. */
	uint32_t (*spare_registers)(const struct call_state *state);
};
