/* The parsers of what the kernel lists: kallsyms, dynamic events and their profiles. */
#include <inttypes.h>
#include <string.h>

#include "symbols/kernel/kallsyms.h"
#include "tests/unit/testing.h"
#include "tracefs/dynamic.h"

TEST(kallsyms_finds_what_a_plain_search_finds_in_any_order)
{
	struct random random = random_start();
	_cleanup_(kallsyms_free) struct kallsyms kallsyms = {};
	struct text text = {};
	uint64_t addresses[500];

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		addresses[i] = 0xffffffff81000000 + random_below(&random, 1 << 16) * 512 + i;
		text_printf(&text, "%016" PRIx64 " t f%zu%s\nnonsense\n", addresses[i], i / 2,
			    i % 2 ? "\t[mod]" : "");
	}
	kallsyms_parse(&kallsyms, text_take(&text));
	assert_int_equal(kallsyms.count, ARRAY_SIZE(addresses));
	assert_int_equal(kallsyms_unique(&kallsyms, "mod", "f7")->address.value, addresses[15]);
	assert_int_equal(kallsyms_unique(&kallsyms, NULL, "f7")->address.value, addresses[14]);
	for (int round = 0; round < 5000; round++) {
		struct address address = { 0xffffffff81000000 + random_below(&random, 1 << 25) };
		const struct ksym *found = kallsyms_at(&kallsyms, address, NULL);
		uint64_t best = 0;

		for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
			best = addresses[i] <= address.value && addresses[i] > best ? addresses[i]
										    : best;
		assert_int_equal(found ? found->address.value : 0, best);
	}
}

TEST(hidden_addresses_name_nothing)
{
	_cleanup_(kallsyms_free) struct kallsyms kallsyms = {};

	kallsyms_parse(&kallsyms, xstrdup("0000000000000000 T a\n0000000000000000 t b\n"));
	assert_true(kallsyms.hidden);
	assert_null(kallsyms_at(&kallsyms, (struct address){ 5 }, NULL));
	assert_non_null(kallsyms_unique(&kallsyms, NULL, "b"));
}

TEST(counts_go_to_definitions_by_order_since_a_profile_has_no_groups)
{
	char listing[] = "p:a/same vfs_read\nr4096:b/same xfs:xfs_ilock+12 x=%di:u8 y=$retval\n";
	char profile[] = "  same    7   0\n  same    9   2\n", other[] = "  same 1 0\n  else 1 0\n";
	_cleanup_(definitions_free) struct definition_list list = {};

	definitions_parse(KPROBE, listing, &list);
	assert_true(definitions_add_counts(profile, &list, 0));
	assert_int_equal(list.items[0].hits, 7);
	assert_int_equal(list.items[1].missed, 2);
	assert_true(list.items[1].is_return);
	assert_string_equal(list.items[1].group, "b");
	assert_string_equal(list.items[1].arguments, "x=%di:u8 y=$retval");
	assert_true(definition_is_at(&list.items[0], "vfs_read+0"));
	assert_false(definition_is_at(&list.items[1], "xfs:xfs_ilock+120"));
	assert_false(definitions_add_counts(other, &list, 0));
}

TEST(a_definition_that_is_parsed_is_made_of_its_parts)
{
	struct random random = random_start();
	size_t parsed = 0;
	char text[32];

	for (int i = 0; i < 200000; i++) {
		_cleanup_(definitions_free) struct definition_list list = {};

		random_text(&random, text, sizeof(text), "ppr1:::// aa\n");
		definitions_parse(KPROBE, text, &list);
		array_for_each(each, &list) {
			_free_ char *joined =
				xasprintf(":%s/%s %s", each->group, each->name, each->location);

			assert_non_null(strstr(each->line, joined));
			parsed++;
		}
	}
	assert_true(parsed > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kallsyms_finds_what_a_plain_search_finds_in_any_order),
		cmocka_unit_test(hidden_addresses_name_nothing),
		cmocka_unit_test(counts_go_to_definitions_by_order_since_a_profile_has_no_groups),
		cmocka_unit_test(a_definition_that_is_parsed_is_made_of_its_parts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
