/* x86-64: section 3.2.3 of the System V psABI, and Microsoft's convention. */
#include <dwarf.h>
#include <elf.h>
#include <string.h>
#include <sys/param.h>

#include "symbols/dwarf/class.h"
#include "symbols/values/abi.h"

enum {
	AX,
	DX,
	CX,
	BX,
	SI,
	DI,
	BP,
	SP,
	R8,
	R9,
	R12 = 12,
	XMM0 = 17,
	ST0 = 33
};

#define WORD 8
#define VECTOR_ARGUMENTS 8
#define DW_CC_LLVM_WIN64 0xc1
#define DW_CC_LLVM_SYSV 0xc2
/* Of members to look at. Damaged data can make a type that contains itself. */
#define MEMBER_BUDGET 4096
#define NESTING_LIMIT 32

const struct abi abi = {
	.stack_pointer = SP,
	.result = AX,
	.frame_at_entry = WORD,
	.callee_saved = 1U << BX | 1U << BP | 1U << SP | 0xfU << R12,
	.got_relocation = R_X86_64_GLOB_DAT,
};

static const int usual_arguments[] = { DI, SI, DX, CX, R8, R9 };
static const int microsoft_arguments[] = { CX, DX, R8, R9 };

const char *register_name(int dwarf_register)
{
	static const char *const names[] = { "ax", "dx", "cx",	"bx",  "si",  "di",  "bp",  "sp",
					     "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15" };

	return (size_t)dwarf_register < ARRAY_SIZE(names) ? names[dwarf_register] : NULL;
}

struct location abi_argument(uint64_t number)
{
	if (number <= ARRAY_SIZE(usual_arguments))
		return (struct location){ .dwarf_register = usual_arguments[number - 1] };
	return (struct location){ .dwarf_register = SP,
				  .addend =
					  (int64_t)((number - ARRAY_SIZE(usual_arguments)) * WORD),
				  .in_memory = true };
}

uint64_t abi_argument_in_register(int dwarf_register)
{
	for (size_t i = 0; i < ARRAY_SIZE(usual_arguments); i++)
		if (usual_arguments[i] == dwarf_register)
			return i + 1;
	return 0;
}

uint64_t abi_argument_on_stack(int64_t offset)
{
	return offset < WORD ? 0 : ARRAY_SIZE(usual_arguments) + offset / WORD;
}

bool convention_from_dwarf(uint64_t value, enum convention *convention)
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
	struct image *image;
	enum word_class words[2];
	uint64_t alignment;
	bool large; /* so only the alignment is wanted */
	int budget;
};

static void merge(struct classes *classes, uint64_t word, enum word_class class)
{
	enum word_class *old = &classes->words[MIN(word, 1)];

	if (word > 1 || (*old && *old != class && MAX(*old, class) == X87))
		class = MAX(class, MEMORY);
	*old = MAX(*old, class);
}

static bool is_vector(struct type type)
{
	return type.die.addr && dwarf_hasattr(&type.die, DW_AT_GNU_vector);
}

static void classify_scalar(struct classes *classes, struct type type, uint64_t offset)
{
	uint64_t size = type_size(type), alignment = size;
	enum word_class first = INTEGER, rest = INTEGER;

	if (is_vector(type)) {
		/* Wider ones are in a register or in memory, as the compiler's options say. */
		first = size == WORD || size == 2 * WORD ? SSE : UNKNOWN;
		rest = SSE_UP;
	} else if (type_kind(type) == TYPE_FLOAT) {
		if (type.die.addr &&
		    die_number(&type.die, DW_AT_encoding, 0) == DW_ATE_complex_float)
			alignment /= 2;
		first = rest = alignment > WORD ? X87 : SSE;
		if (first == X87 && strstr(type_name(type) ?: "", "128")) {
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

static void note_alignment(struct classes *classes, struct type type)
{
	if (type.die.addr)
		classes->alignment =
			MAX(classes->alignment, die_number(&type.die, DW_AT_alignment, 1));
}

static void classify(struct classes *classes, struct type type, uint64_t offset, int depth)
{
	_array_ struct member_list members = {};
	enum type_kind kind;

	type = type_strip(type_complete(classes->image, type));
	kind = type_kind(type);
	note_alignment(classes, type);
	if (--classes->budget < 0 || depth > NESTING_LIMIT || type_is_incomplete(type)) {
		merge(classes, 0, UNKNOWN);
	} else if (kind == TYPE_ARRAY && !is_vector(type)) {
		struct type element = type_target(type);

		for (uint64_t i = 0; i < MIN(type_length(type), classes->large ? 1 : 2 * WORD); i++)
			classify(classes, element, offset + i * type_size(element), depth + 1);
	} else if (kind == TYPE_STRUCT || kind == TYPE_UNION) {
		type_members(type, &members);
	} else {
		classify_scalar(classes, type, offset);
	}
	array_for_each(member, &members) {
		uint64_t bit = offset * 8 + member->bit_offset;

		if (!member->bit_size) {
			classify(classes, member->type, bit / 8, depth + 1);
			continue;
		}
		merge(classes, bit / 64, INTEGER);
		merge(classes, (bit + member->bit_size - 1) / 64, INTEGER);
	}
}

static struct classes classes_of(struct image *image, struct type type)
{
	struct classes classes = { .image = image,
				   .alignment = WORD,
				   .large = type_size(type) > 2 * (uint64_t)WORD,
				   .budget = MEMBER_BUDGET };

	classify(&classes, type, 0, 0);
	if (classes.large)
		merge(&classes, 0, MEMORY);
	if (MAX(classes.words[0], classes.words[1]) >= MEMORY)
		classes.words[0] = classes.words[1] = MAX(classes.words[0], classes.words[1]);
	else if (classes.words[1] == X87 && classes.words[0] != X87)
		classes.words[0] = classes.words[1] = MEMORY;
	else if (classes.words[1] == SSE_UP && classes.words[0] != SSE)
		classes.words[1] = SSE;
	return classes;
}

static struct passing unknown(struct call_layout *layout)
{
	layout->lost = true;
	return (struct passing){};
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

static struct passing usual_parameter(struct call_layout *layout, const struct classes *classes,
				      uint64_t size)
{
	struct passing passing = { .how = PASSED_ON_STACK };

	if (classes->words[0] == UNKNOWN || size > INT32_MAX || classes->alignment > INT32_MAX)
		return unknown(layout);
	if (classes->words[0] != MEMORY && classes->words[0] != X87 &&
	    layout->general + words_of_class(classes, INTEGER) <= ARRAY_SIZE(usual_arguments) &&
	    layout->vector + words_of_class(classes, SSE) <= VECTOR_ARGUMENTS)
		return in_registers(classes, usual_arguments, &layout->general, &layout->vector);
	passing.frame_offset = roundup(layout->stack, (int64_t)classes->alignment);
	layout->stack = passing.frame_offset + roundup((int64_t)size, WORD);
	return passing;
}

static bool fits_microsoft_register(struct type type)
{
	uint64_t size = type_size(type);

	return size && size <= WORD && powerof2(size);
}

/* Each parameter has one word of the stack, and the first four come in a register instead. */
static struct passing microsoft_parameter(struct call_layout *layout, bool is_float)
{
	size_t position = layout->general++;

	if (position < ARRAY_SIZE(microsoft_arguments))
		return in_register(is_float ? XMM0 + (int)position : microsoft_arguments[position]);
	return (struct passing){ .how = PASSED_ON_STACK, .frame_offset = (int64_t)position * WORD };
}

static struct passing by_reference(struct call_layout *layout)
{
	const struct classes pointer = { .words = { INTEGER }, .alignment = WORD };
	struct passing passing = layout->convention == CONVENTION_MICROSOFT
					 ? microsoft_parameter(layout, false)
					 : usual_parameter(layout, &pointer, WORD);

	passing.by_reference = true;
	return passing;
}

struct passing call_layout_parameter(struct call_layout *layout, struct type type)
{
	enum triviality triviality = class_triviality(layout->image, type);
	struct classes classes;

	type = type_complete(layout->image, type);
	if (layout->lost || triviality == TRIVIALITY_UNKNOWN)
		return unknown(layout);
	if (triviality == NOT_TRIVIAL)
		return by_reference(layout);
	if (layout->convention == CONVENTION_MICROSOFT && !type_size(type))
		return unknown(layout);
	if (layout->convention == CONVENTION_MICROSOFT)
		return fits_microsoft_register(type)
			       ? microsoft_parameter(layout,
						     type_kind(type_strip(type)) == TYPE_FLOAT)
			       : by_reference(layout);
	classes = classes_of(layout->image, type);
	return usual_parameter(layout, &classes, type_size(type));
}

/* The caller passes the address, and the function hands it back. */
static struct passing result_in_memory(struct call_layout *layout)
{
	struct passing passing = in_register(AX);

	passing.by_reference = by_reference(layout).by_reference;
	return passing;
}

struct passing call_layout_result(struct call_layout *layout, struct type type)
{
	static const int registers[] = { AX, DX };
	enum triviality triviality = class_triviality(layout->image, type);
	enum type_kind kind = type_kind(type_strip(type));
	bool is_aggregate = kind == TYPE_STRUCT || kind == TYPE_UNION;
	size_t general = 0, vector = 0;
	struct classes classes;

	type = type_complete(layout->image, type);
	if (kind == TYPE_VOID)
		return in_register(-1);
	if (triviality == TRIVIALITY_UNKNOWN)
		return unknown(layout);
	if (triviality == NOT_TRIVIAL)
		return result_in_memory(layout);
	if (layout->convention == CONVENTION_MICROSOFT && fits_microsoft_register(type))
		return in_register(kind == TYPE_FLOAT ? XMM0 : AX);
	if (layout->convention == CONVENTION_MICROSOFT)
		return is_aggregate ? result_in_memory(layout) : unknown(layout);
	if (kind == TYPE_FLOAT && type_size(type) > 2 * (uint64_t)WORD)
		return unknown(layout);
	classes = classes_of(layout->image, type);
	if (classes.words[0] == UNKNOWN)
		return unknown(layout);
	if (classes.words[0] == MEMORY)
		return result_in_memory(layout);
	return in_registers(&classes, registers, &general, &vector);
}

uint32_t call_layout_spare_registers(const struct call_layout *layout)
{
	bool usual = layout->convention == CONVENTION_USUAL;
	size_t count = usual ? ARRAY_SIZE(usual_arguments) : ARRAY_SIZE(microsoft_arguments);
	uint32_t spare = 0;

	for (size_t i = 0; i < ARRAY_SIZE(usual_arguments); i++)
		spare |= 1U << usual_arguments[i];
	for (size_t i = 0; i < MIN(layout->general, count); i++)
		spare &= ~(1U << (usual ? usual_arguments : microsoft_arguments)[i]);
	return spare;
}
