/* Source names, markers' operands, vector instructions and the listings of the loader. */
#include <string.h>

#include "symbols/code/user_code.h"
#include "symbols/dwarf/source_name.h"
#include "symbols/user/loader.h"
#include "symbols/user/usdt.h"
#include "tests/unit/testing.h"

static bool matches(const char *typed, const char *name, bool is_go)
{
	_cleanup_(name_pattern_free) struct name_pattern pattern = {};

	name_pattern_init(&pattern, typed, is_go);
	return name_pattern_matches(&pattern, name);
}

TEST(a_typed_name_matches_however_it_is_spelt)
{
	assert_true(matches("a::f(const char *)", "a::f(char const*)", false));
	assert_true(matches("f(void)", "f()", false));
	assert_true(matches("a::f", "a::(anonymous namespace)::f(int)", false));
	assert_true(matches("a::Box::get", "a::Box<a::Box<int> >::get<char>(char) const", false));
	assert_true(matches("A::operator()", "A::operator()(int)", false));
	assert_true(matches("A::operator<<", "A::operator<< <int>(int)", false));
	assert_true(matches("c::T::fmt", "<c::T as core::fmt::Debug>::fmt", false));
	assert_true(matches("c::T<u8>::fmt", "c::T<u8>::fmt", false));
	assert_true(matches("main.Max", "main.Max[go.shape.int_0]", true));
	assert_true(matches("main.(*T).*", "main.(*T).Run", true));
}

TEST(a_typed_name_matches_no_other_function)
{
	assert_false(matches("f(char*)", "f(char const*)", false));
	assert_false(matches("f(int)", "f(int) const", false));
	assert_false(matches("A::operator*", "A::operator+(int)", false));
	assert_false(matches("A::operator<", "A::operator<<(int)", false));
	assert_false(matches("A::A", "A::~A()", false));
	assert_false(matches("f", "f(int)::{lambda()#1}::operator()() const", false));
	assert_false(matches("max<int>", "max<long>(long)", false));
	assert_false(matches("main.(*T).Run", "main.(*BigT).Run", true));
	assert_false(matches("main.f.func1", "main.f.func1.1", true));
}

TEST(any_name_without_wildcards_matches_itself)
{
	struct random random = random_start();
	char name[48], other[48];

	for (int i = 0; i < 20000; i++) {
		size_t start = random_below(&random, 2) ? strlen("operator") : 0;

		memcpy(name, "operator", sizeof("operator"));
		random_text(&random, name + start, sizeof(name) - start, "<>():,& as-~const");
		random_text(&random, other, sizeof(other), "<>():,*[] a");
		assert_true(matches(name, name, i % 2));
		matches(name, other, i % 2);
		matches(other, name, i % 2);
	}
}

TEST(a_marker_s_operands_are_read_as_the_assembler_means_them)
{
	_cleanup_(marker_operands_free) struct marker_operands operands = {};
	const struct marker_operand *at;

	marker_operands_parse(arch_of(EM_X86_64),
			      "-4@%r8d 8@-16(%rbp) 1@$-5 2@8+table(%rip) 1@%sil 8@(%rax,%rbx,8) "
			      "8f@%xmm0 8@%fs:8",
			      &operands);
	at = operands.items;
	assert_int_equal(operands.count, 8);
	assert_string_equal(at[0].type, "s32");
	assert_string_equal(at[0].register_name, "r8");
	assert_true(at[1].kind == OPERAND_MEMORY && at[1].value == -16);
	assert_true(at[2].kind == OPERAND_CONSTANT && at[2].value == -5);
	assert_true(at[3].kind == OPERAND_STATIC && at[3].value == 8);
	assert_string_equal(at[3].symbol, "table");
	assert_string_equal(at[4].register_name, "si");
	for (size_t i = 5; i < operands.count; i++)
		assert_int_equal(at[i].kind, OPERAND_UNREADABLE);
}

TEST(a_library_s_name_means_only_that_library)
{
	assert_true(library_name_matches("libc", "libc.so.6"));
	assert_true(library_name_matches("c", "libc-2.31.so"));
	assert_true(library_name_matches("libz.so.1", "libz.so.1.2.13"));
	assert_false(library_name_matches("libc", "libcap.so.2"));
	assert_false(library_name_matches("libc", "libc-client.so.2007e"));
	assert_false(library_name_matches("libz.so.1", "libz.so.10"));
}

TEST(a_mapping_keeps_the_blanks_in_its_path)
{
	char listing[] =
		"7f10-7f20 r-xp 00002000 fd:01 77    /opt/my app/lib.so (deleted)\nnonsense\n";
	_cleanup_(mappings_free) struct mapping_list mappings = {};

	mappings_parse(listing, &mappings);
	assert_int_equal(mappings.count, 1);
	assert_string_equal(mappings.items->path, "/opt/my app/lib.so");
	assert_true(mappings.items->deleted && mappings.items->executable);
	assert_int_equal(mappings.items->file_offset, 0x2000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_typed_name_matches_however_it_is_spelt),
		cmocka_unit_test(a_typed_name_matches_no_other_function),
		cmocka_unit_test(any_name_without_wildcards_matches_itself),
		cmocka_unit_test(a_marker_s_operands_are_read_as_the_assembler_means_them),
		cmocka_unit_test(a_library_s_name_means_only_that_library),
		cmocka_unit_test(a_mapping_keeps_the_blanks_in_its_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
