/* Random DWARF expressions: what lprobe would fetch, against what a plain interpreter computes. */
#include "symbols/values/expression.h"

#include <dwarf.h>

#include "tests/unit/testing.h"

#define ROUNDS 200000
#define MOST_STEPS 5

/* Every byte of the address space holds something that follows from its address. */
static uint64_t memory_at(uint64_t address, uint64_t size)
{
	uint64_t value = 0;

	while (size--)
		value = value << 8 | ((address + size) * 0x9e3779b97f4a7c15ULL) >> 56;
	return value;
}

static uint64_t low_bits(uint64_t value, uint64_t bits)
{
	return bits < 64 ? value & ((1ULL << bits) - 1) : value;
}

/* Appends one operation with its operand, and applies it to @value. */
static size_t add_step(struct random *random, Dwarf_Op *ops, uint64_t *value)
{
	static const uint8_t atoms[] = { DW_OP_shl,  DW_OP_shr,	  DW_OP_shra,	   DW_OP_and,
					 DW_OP_plus, DW_OP_minus, DW_OP_deref_size };
	uint8_t atom = atoms[random_next(random) % ARRAY_SIZE(atoms)];
	uint64_t number =
		random_next(random) % 2 ? random_next(random) % 8 * 8 : random_next(random) % 64;

	if (atom == DW_OP_deref_size) {
		ops[0] = (Dwarf_Op){ .atom = atom, .number = 1U << number % 4 };
		*value = memory_at(*value, ops[0].number);
		return 1;
	}
	if (atom == DW_OP_and)
		number = low_bits(UINT64_MAX, number + 1);
	ops[0] = (Dwarf_Op){ .atom = DW_OP_constu, .number = number };
	ops[1] = (Dwarf_Op){ .atom = atom };
	*value = atom == DW_OP_shl    ? *value << number
		 : atom == DW_OP_shr  ? *value >> number
		 : atom == DW_OP_shra ? (uint64_t)((int64_t)*value >> number)
		 : atom == DW_OP_and  ? *value & number
		 : atom == DW_OP_plus ? *value + number
				      : *value - number;
	return 2;
}

/* As struct location says. */
static uint64_t fetch(const struct location *location, uint64_t in_register, uint64_t size)
{
	uint64_t value = location->base == BASE_REGISTER ? in_register : 0;
	uint64_t width = location->width ?: size;

	for (size_t i = 0; i < location->load_count; i++)
		value = memory_at(value + location->loads[i], 8);
	value += location->addend;
	if (location->in_memory)
		value = memory_at(value, 8);
	value = low_bits(value >> location->shift, width);
	if (location->width && location->extends_sign && value >> (width - 1))
		value |= ~low_bits(UINT64_MAX, width);
	return low_bits(value, size);
}

TEST(a_located_value_is_what_its_expression_computes)
{
	struct random random = random_start();
	size_t located = 0;

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t in_register = random_next(&random), value = in_register,
			 bytes = 1U << random_next(&random) % 4;
		struct bits part = { random_next(&random) % (8 / bytes) * bytes * 8, bytes * 8 };
		Dwarf_Op ops[2 * MOST_STEPS + 2] = { { .atom = DW_OP_breg5 } };
		struct expression expression = { .ops = ops, .count = 1 };
		struct location location;

		if (!(round % 8))
			ops[0] = (Dwarf_Op){ .atom = DW_OP_constu, .number = value };
		for (uint64_t steps = random_next(&random) % (MOST_STEPS + 1); steps--;)
			expression.count += add_step(&random, ops + expression.count, &value);
		ops[expression.count++].atom = DW_OP_stack_value;
		if (expression_locate(&(struct place){}, &expression, part, &location))
			continue;
		located++;
		assert_int_equal(fetch(&location, in_register, part.size),
				 low_bits(value >> part.offset, part.size));
	}
	assert_true(located > ROUNDS / 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_located_value_is_what_its_expression_computes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
