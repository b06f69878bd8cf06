/* Section 3.2.3 of the System V psABI, and Microsoft's convention. */
#include <dwarf.h>
#include <sys/param.h>

#include "arch/x86_64.h"

#define WORD 8
#define LARGEST_IN_REGISTERS 16
#define VECTOR_ARGUMENTS 8
#define DW_CC_LLVM_WIN64 0xc1
#define DW_CC_LLVM_SYSV 0xc2

static const int microsoft_arguments[] = { CX, DX, R8, R9 };
static const struct passing unknown = { .how = PASSED_UNKNOWN };

static bool convention_from_dwarf(uint64_t value, enum convention *convention)
{
	*convention = value == DW_CC_LLVM_WIN64 ? CONVENTION_MICROSOFT : CONVENTION_USUAL;
	return value == DW_CC_normal || value == DW_CC_LLVM_WIN64 || value == DW_CC_LLVM_SYSV;
}

/* Where two members share a word, the later class wins. */
enum word_class {
	NO_CLASS,
	SSE_UP,
	SSE,
	X87,
	INTEGER,
	MEMORY,
	UNKNOWN
};

struct classes {
	enum word_class words[2];
	uint64_t alignment;
};

static void merge(struct classes *classes, uint64_t word, enum word_class class)
{
	enum word_class *old = &classes->words[MIN(word, 1)];

	if (word > 1 || (*old && *old != class && MAX(*old, class) == X87))
		class = MAX(class, MEMORY);
	*old = MAX(*old, class);
}

static void classify(struct classes *classes, const struct scalar *scalar)
{
	uint64_t size = scalar->size, offset = scalar->offset;
	uint64_t alignment = scalar->complex ? size / 2 : size;
	enum word_class first = INTEGER, rest = INTEGER;

	if (scalar->kind == SCALAR_BIT_FIELD) {
		alignment = 1;
	} else if (scalar->kind == SCALAR_VECTOR) {
		/* Wider ones are in a register or in memory, as the compiler's options say. */
		first = size == WORD || size == LARGEST_IN_REGISTERS ? SSE : UNKNOWN;
		rest = SSE_UP;
	} else if (scalar->kind == SCALAR_FLOAT) {
		first = rest = alignment > WORD ? X87 : SSE;
		if (first == X87 && scalar->quad) {
			first = SSE;
			rest = SSE_UP;
		}
	}
	if (!alignment) {
		merge(classes, 0, UNKNOWN);
		return;
	}
	classes->alignment = MAX(classes->alignment, alignment);
	merge(classes, offset / WORD, offset % alignment ? MAX(first, MEMORY) : first);
	if ((offset + size - 1) / WORD > offset / WORD)
		merge(classes, (offset + size - 1) / WORD, rest);
}

static struct classes classes_of(const struct call_value *value)
{
	struct classes classes = { .alignment = MAX(WORD, value->alignment) };

	array_for_each(scalar, value)
		classify(&classes, scalar);
	if (value->size > LARGEST_IN_REGISTERS)
		merge(&classes, 0, MEMORY);
	if (MAX(classes.words[0], classes.words[1]) >= MEMORY)
		classes.words[0] = classes.words[1] = MAX(classes.words[0], classes.words[1]);
	else if (classes.words[1] == X87 && classes.words[0] != X87)
		classes.words[0] = classes.words[1] = MEMORY;
	else if (classes.words[1] == SSE_UP && classes.words[0] != SSE)
		classes.words[1] = SSE;
	return classes;
}

static struct passing in_register(int dwarf_register)
{
	return (struct passing){ .how = PASSED_IN_REGISTERS, .registers = { dwarf_register, -1 } };
}

/* Gives each word the next register of its class. */
static struct passing in_registers(const struct classes *classes, const int *registers,
				   size_t *general, size_t *vector)
{
	struct passing passing = in_register(-1);

	for (size_t i = 0; i < 2; i++) {
		if (classes->words[i] == INTEGER)
			passing.registers[i] = registers[(*general)++];
		else if (classes->words[i] == SSE)
			passing.registers[i] = XMM0 + (int)(*vector)++;
		else if (classes->words[i] == SSE_UP)
			passing.registers[i] = passing.registers[0];
		else if (classes->words[i] == X87)
			passing.registers[i] = ST0;
	}
	return passing;
}

static size_t words_of_class(const struct classes *classes, enum word_class class)
{
	return (classes->words[0] == class) + (classes->words[1] == class);
}

static struct passing usual_parameter(struct call_state *state, const struct classes *classes,
				      uint64_t size)
{
	struct passing passing = { .how = PASSED_ON_STACK };

	if (classes->words[0] == UNKNOWN || size > INT32_MAX || classes->alignment > INT32_MAX)
		return unknown;
	if (classes->words[0] != MEMORY && classes->words[0] != X87 &&
	    state->general + words_of_class(classes, INTEGER) <= ARRAY_SIZE(x86_64_arguments) &&
	    state->vector + words_of_class(classes, SSE) <= VECTOR_ARGUMENTS)
		return in_registers(classes, x86_64_arguments, &state->general, &state->vector);
	passing.frame_offset = roundup(state->stack, (int64_t)classes->alignment);
	state->stack = passing.frame_offset + roundup((int64_t)size, WORD);
	return passing;
}

static bool fits_microsoft_register(uint64_t size)
{
	return size && size <= WORD && powerof2(size);
}

/* Each parameter has one word of the stack, and the first four come in a register instead. */
static struct passing microsoft_parameter(struct call_state *state, bool is_float)
{
	size_t position = state->general++;

	if (position < ARRAY_SIZE(microsoft_arguments))
		return in_register(is_float ? XMM0 + (int)position : microsoft_arguments[position]);
	return (struct passing){ .how = PASSED_ON_STACK, .frame_offset = (int64_t)position * WORD };
}

static struct passing by_reference(struct call_state *state)
{
	const struct classes pointer = { .words = { INTEGER }, .alignment = WORD };
	struct passing passing = state->convention == CONVENTION_MICROSOFT
					 ? microsoft_parameter(state, false)
					 : usual_parameter(state, &pointer, WORD);

	passing.by_reference = true;
	return passing;
}

static struct passing parameter(struct call_state *state, const struct call_value *value)
{
	struct classes classes = classes_of(value);

	if (value->has_identity)
		return by_reference(state);
	if (state->convention == CONVENTION_USUAL)
		return usual_parameter(state, &classes, value->size);
	if (fits_microsoft_register(value->size))
		return microsoft_parameter(state, value->is_float);
	return value->size ? by_reference(state) : unknown;
}

/* The caller passes the address, and the function hands it back. */
static struct passing result_in_memory(struct call_state *state)
{
	struct passing passing = in_register(AX);

	passing.by_reference = by_reference(state).by_reference;
	return passing;
}

static struct passing result(struct call_state *state, const struct call_value *value)
{
	struct classes classes = classes_of(value);
	size_t general = 0, vector = 0;

	if (value->has_identity)
		return result_in_memory(state);
	if (state->convention == CONVENTION_MICROSOFT && fits_microsoft_register(value->size))
		return in_register(value->is_float ? XMM0 : AX);
	if (state->convention == CONVENTION_MICROSOFT)
		return value->is_aggregate ? result_in_memory(state) : unknown;
	if (classes.words[0] == UNKNOWN || (value->is_float && value->size > LARGEST_IN_REGISTERS))
		return unknown;
	if (classes.words[0] == MEMORY)
		return result_in_memory(state);
	return in_registers(&classes, arch_x86_64.results, &general, &vector);
}

static uint32_t spare_registers(const struct call_state *state)
{
	bool usual = state->convention == CONVENTION_USUAL;
	size_t count = usual ? ARRAY_SIZE(x86_64_arguments) : ARRAY_SIZE(microsoft_arguments);
	uint32_t spare = 0;

	for (size_t i = 0; i < ARRAY_SIZE(x86_64_arguments); i++)
		spare |= 1U << x86_64_arguments[i];
	for (size_t i = 0; i < MIN(state->general, count); i++)
		spare &= ~(1U << (usual ? x86_64_arguments : microsoft_arguments)[i]);
	return spare;
}

const struct arch_calls x86_64_calls = {
	.largest_in_registers = LARGEST_IN_REGISTERS,
	.convention_from_dwarf = convention_from_dwarf,
	.result = result,
	.parameter = parameter,
	.spare_registers = spare_registers,
};
