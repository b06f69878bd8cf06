/* Section 6.8 of the AAPCS64, as Linux has it. */
#include <dwarf.h>
#include <sys/param.h>

#include "arch/aarch64.h"

#define WORD 8
#define LARGEST_IN_GENERAL_REGISTERS 16
#define LARGEST_VECTOR 16
#define MEMBERS_IN_VECTORS 4

static const struct passing unknown = { .how = PASSED_UNKNOWN };

static bool convention_from_dwarf(uint64_t value, enum convention *convention)
{
	*convention = CONVENTION_USUAL;
	return value == DW_CC_normal;
}

static uint64_t member_size(const struct scalar *scalar)
{
	return scalar->complex ? scalar->size / 2 : scalar->size;
}

static bool fits_vector_register(const struct scalar *scalar)
{
	return scalar->kind == SCALAR_FLOAT ||
	       (scalar->kind == SCALAR_VECTOR &&
		(scalar->size == WORD || scalar->size == LARGEST_VECTOR));
}

/* Up to four floats or vectors of one size, with no gap, take a vector register each. Else 0. */
static size_t vector_registers(const struct call_value *value)
{
	uint64_t size = value->count ? member_size(value->items) : 0;
	unsigned int filled = 0;

	if (!size || value->size % size || value->size / size > MEMBERS_IN_VECTORS)
		return 0;
	array_for_each(scalar, value) {
		if (!fits_vector_register(scalar) || scalar->kind != value->items->kind ||
		    member_size(scalar) != size || scalar->offset >= value->size)
			return 0;
		filled |= (scalar->complex ? 3U : 1U) << scalar->offset / size;
	}
	return filled + 1 == 1U << value->size / size ? value->size / size : 0;
}

/* 0 if the compilers may differ, as they do on packed and over-aligned types. */
static uint64_t alignment_of(const struct call_value *value)
{
	uint64_t alignment = WORD;

	array_for_each(scalar, value)
		if (scalar->kind != SCALAR_BIT_FIELD)
			alignment = MAX(alignment, member_size(scalar));
	return value->alignment > alignment ? 0 : alignment;
}

static bool is_known(const struct call_value *value)
{
	return value->has_identity || !array_any(scalar, value, !scalar->size);
}

static bool is_passed_by_reference(const struct call_value *value)
{
	return value->has_identity ||
	       (value->size > LARGEST_IN_GENERAL_REGISTERS && !vector_registers(value));
}

static struct passing in_registers(int first, uint64_t size)
{
	return (struct passing){ .how = PASSED_IN_REGISTERS,
				 .registers = { size ? first : -1, size > WORD ? first + 1 : -1 } };
}

/* Takes @count of the registers that *@next counts, or else none of them ever again. */
static struct passing take_registers(struct call_state *state, size_t *next, int first,
				     size_t count, uint64_t size, uint64_t alignment)
{
	struct passing passing = { .how = PASSED_ON_STACK };

	if (*next + count <= AARCH64_ARGUMENTS) {
		*next += count;
		return in_registers(first + (int)(*next - count), size);
	}
	if (!alignment)
		return unknown;
	*next = AARCH64_ARGUMENTS;
	passing.frame_offset = roundup(state->stack, (int64_t)alignment);
	state->stack = passing.frame_offset + roundup((int64_t)size, WORD);
	return passing;
}

static struct passing parameter(struct call_state *state, const struct call_value *value)
{
	uint64_t alignment = alignment_of(value);
	struct passing passing;

	if (!is_known(value))
		return unknown;
	if (is_passed_by_reference(value)) {
		passing = take_registers(state, &state->general, X0, 1, WORD, WORD);
		passing.by_reference = true;
		return passing;
	}
	if (vector_registers(value))
		return take_registers(state, &state->vector, V0, vector_registers(value),
				      value->size, alignment);
	if (!alignment && state->general % 2)
		return unknown;
	if (alignment > WORD)
		state->general = roundup(state->general, 2);
	return take_registers(state, &state->general, X0, howmany(value->size, WORD), value->size,
			      alignment);
}

/* The address of a result in memory comes in x8, and no register need have it at the return. */
static struct passing result(_unused_ struct call_state *state, const struct call_value *value)
{
	if (!is_known(value))
		return unknown;
	if (is_passed_by_reference(value))
		return (struct passing){ .how = PASSED_OUT_OF_REACH };
	return in_registers(vector_registers(value) ? V0 : X0, value->size);
}

static uint32_t spare_registers(const struct call_state *state)
{
	return (1U << AARCH64_ARGUMENTS) - (1U << MIN(state->general, AARCH64_ARGUMENTS));
}

const struct arch_calls aarch64_calls = {
	.largest_in_registers = (uint64_t)MEMBERS_IN_VECTORS * LARGEST_VECTOR,
	.convention_from_dwarf = convention_from_dwarf,
	.result = result,
	.parameter = parameter,
	.spare_registers = spare_registers,
};
