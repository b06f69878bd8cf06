#include "arch/x86_64_decode.h"
#include "tests/unit/testing.h"

TEST(a_vector_instruction_is_as_long_as_capstone_finds_it)
{
	struct random random = random_start();
	size_t compared = 0;
	csh handle;

	assert_int_equal(cs_open(CS_ARCH_X86, CS_MODE_64, &handle), CS_ERR_OK);
	for (int i = 0; i < 100000; i++) {
		uint64_t words[] = { random_next(&random), random_next(&random) };
		uint8_t *code = (uint8_t *)words, opcode;
		cs_insn *insn;

		code[0] = i % 2 ? 0xc5 : 0xc4;
		if (code[0] == 0xc4)
			code[1] = (code[1] & 0xe0) | (1 + random_below(&random, 3));
		if (cs_disasm(handle, code, sizeof(words), 0, 1, &insn) != 1)
			continue;
		assert_int_equal(
			x86_vector_length((struct code_bytes){ code, sizeof(words), 0 }, &opcode),
			insn->size);
		cs_free(insn, 1);
		compared++;
	}
	cs_close(&handle);
	assert_true(compared > 1000);
}

TEST(a_branch_found_by_its_bytes_leads_where_capstone_says)
{
	const struct arch_code *arch = arch_x86_64.code;
	struct decoder *decoder = arch->decoder_new();
	struct random random = random_start();
	size_t found[FLOW_TRAP + 1] = {};

	for (int i = 0; i < 20000; i++) {
		uint64_t words[] = { random_next(&random), random_next(&random) };
		struct code_bytes code = { (uint8_t *)words,
					   1 + random_below(&random, sizeof(words)),
					   random_next(&random) };

		for (struct raw_branch branch = {}; arch->next_branch(code, &branch);) {
			struct code_bytes rest = { code.bytes + branch.offset,
						   code.size - branch.offset,
						   code.address + branch.offset };
			struct code_reference reference;
			struct insn insn;

			assert_true(arch->decode(decoder, rest, &insn, &reference));
			assert_int_equal(branch.size, insn.size);
			assert_int_equal(branch.flow, insn.flow);
			assert_int_equal(branch.target, reference.address);
			found[branch.flow]++;
		}
	}
	arch->decoder_free(decoder);
	assert_true(found[FLOW_CALL] && found[FLOW_JUMP] && found[FLOW_BRANCH]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_vector_instruction_is_as_long_as_capstone_finds_it),
		cmocka_unit_test(a_branch_found_by_its_bytes_leads_where_capstone_says),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
