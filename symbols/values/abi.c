#include "symbols/values/abi.h"

#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

#include "symbols/dwarf/class.h"
#include "symbols/elf/image.h"

/* Of members to look at. Damaged data can make a type that contains itself. */
#define MEMBER_BUDGET 4096
#define NESTING_LIMIT 32

struct flattener {
	struct image *image;
	struct call_value *value;
	uint64_t element_limit;
	int budget;
};

static bool is_vector(struct type type)
{
	return type.die.addr && dwarf_hasattr(&type.die, DW_AT_GNU_vector);
}

static struct scalar scalar_of(struct type type, uint64_t offset)
{
	return (struct scalar){
		.kind = is_vector(type)			? SCALAR_VECTOR
			: type_kind(type) == TYPE_FLOAT ? SCALAR_FLOAT
							: SCALAR_INTEGER,
		.offset = offset,
		.size = type_size(type),
		.complex = type.die.addr &&
			   die_number(&type.die, DW_AT_encoding, 0) == DW_ATE_complex_float,
		.quad = strstr(type_name(type) ?: "", "128"),
	};
}

static void flatten(struct flattener *into, struct type type, uint64_t offset, int depth)
{
	struct call_value *value = into->value;
	_array_ struct member_list members = {};
	enum type_kind kind;

	type = type_strip(type_complete(into->image, type));
	kind = type_kind(type);
	if (type.die.addr)
		value->alignment = MAX(value->alignment, die_number(&type.die, DW_AT_alignment, 1));
	if (--into->budget < 0 || depth > NESTING_LIMIT || type_is_incomplete(type)) {
		array_push(value, (struct scalar){});
	} else if (kind == TYPE_ARRAY && !is_vector(type)) {
		struct type element = type_target(type);

		for (uint64_t i = 0; i < MIN(type_length(type), into->element_limit); i++)
			flatten(into, element, offset + i * type_size(element), depth + 1);
	} else if (kind == TYPE_STRUCT || kind == TYPE_UNION) {
		type_members(type, &members);
	} else {
		array_push(value, scalar_of(type, offset));
	}
	array_for_each(member, &members) {
		uint64_t bit = offset * 8 + member->bit_offset;

		if (member->bit_size)
			array_push(value,
				   (struct scalar){ .kind = SCALAR_BIT_FIELD,
						    .offset = bit / 8,
						    .size = (bit % 8 + member->bit_size + 7) / 8 });
		else
			flatten(into, member->type, bit / 8, depth + 1);
	}
}

static struct passing pass(struct call_layout *layout, struct type type, bool is_result)
{
	const struct arch_calls *calls = image_arch(layout->image)->calls;
	enum triviality triviality = class_triviality(layout->image, type);
	enum type_kind kind = type_kind(type_strip(type));
	_array_ struct call_value value = {
		.size = type_size(type_complete(layout->image, type)),
		.is_aggregate = kind == TYPE_STRUCT || kind == TYPE_UNION,
		.is_float = kind == TYPE_FLOAT,
		.has_identity = triviality == NOT_TRIVIAL,
	};
	uint64_t elements =
		value.size > calls->largest_in_registers ? 1 : calls->largest_in_registers;
	struct passing passing = {};

	if (!layout->lost && triviality != TRIVIALITY_UNKNOWN) {
		if (!value.has_identity)
			flatten(&(struct flattener){ layout->image, &value, elements,
						     MEMBER_BUDGET },
				type, 0, 0);
		passing = (is_result ? calls->result : calls->parameter)(&layout->state, &value);
	}
	layout->lost = passing.how == PASSED_UNKNOWN;
	return passing;
}

struct passing call_layout_result(struct call_layout *layout, struct type type)
{
	if (type_kind(type_strip(type)) == TYPE_VOID)
		return (struct passing){ .how = PASSED_IN_REGISTERS, .registers = { -1, -1 } };
	return pass(layout, type, true);
}

struct passing call_layout_parameter(struct call_layout *layout, struct type type)
{
	return pass(layout, type, false);
}
