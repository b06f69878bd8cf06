#include "tests/unit/testing.h"
#include "util/map.h"
#include "util/sort.h"
#include "util/text.h"

TEST(a_map_holds_what_an_array_holds)
{
	struct random random = random_start();
	_cleanup_(map_free) struct map map = {};
	static char values[4096];
	bool present[sizeof(values)] = {};

	for (int i = 0; i < 20000; i++) {
		uint64_t key = random_below(&random, sizeof(values));

		assert_ptr_equal(map_get(&map, &key, sizeof(key)),
				 present[key] ? &values[key] : NULL);
		if (i % 4)
			continue;
		*map_slot(&map, &key, sizeof(key)) = &values[key];
		present[key] = true;
	}
}

TEST(ordering_by_keys_is_sorted_and_stable)
{
	struct random random = random_start();
	uint64_t keys[300];

	for (int round = 0; round < 300; round++) {
		uint64_t mask = random_next(&random) >> random_below(&random, 64)
								<< random_below(&random, 64);
		size_t count = random_below(&random, ARRAY_SIZE(keys));
		_free_ uint32_t *order = NULL;

		for (size_t i = 0; i < count; i++)
			keys[i] = random_next(&random) & mask;
		order = order_by_keys(keys, count);
		for (size_t i = 1; i < count; i++)
			assert_true(
				keys[order[i - 1]] < keys[order[i]] ||
				(keys[order[i - 1]] == keys[order[i]] && order[i - 1] < order[i]));
	}
}

TEST(searching_and_filtering_an_array_agree_with_counting)
{
	for (uint64_t count = 0; count < 10; count++)
		for (uint64_t limit = 0; limit <= count; limit++) {
			_array_ ARRAY(uint64_t) numbers = {};

			for (uint64_t i = 0; i < count; i++)
				array_push(&numbers, i);
			assert_int_equal(array_partition_point(at, &numbers, *at < limit), limit);
			assert_ptr_equal(array_find(at, &numbers, *at >= limit),
					 limit < count ? &numbers.items[limit] : NULL);
			array_keep_if(at, &numbers, *at >= limit);
			assert_int_equal(numbers.count, count - limit);
			for (uint64_t i = 0; i < numbers.count; i++)
				assert_int_equal(numbers.items[i], limit + i);
		}
}

TEST(durations_take_their_units)
{
	static const char *const bad[] = { "",	  "ms",	  "-1",	   "1x",
					   "1e3", "0x10", "1.2.3", "99999999999h" };
	uint64_t ns;

	assert_true(parse_duration("10", &ns) && ns == 10000000000);
	assert_true(parse_duration("0.3", &ns) && ns == 300000000);
	assert_true(parse_duration("500ms", &ns) && ns == 500000000);
	assert_true(parse_duration("2m", &ns) && ns == 120000000000);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(parse_duration(bad[i], &ns));
}

TEST(printable_text_is_valid_utf8_without_controls)
{
	struct random random = random_start();
	_free_ char *known = str_printable("\033[2J\xc2\x9b\xff caf\xc3\xa9");
	char text[16];

	assert_string_equal(known, "\\x1b[2J\\xc2\\x9b\\xff caf\xc3\xa9");
	for (int i = 0; i < 50000; i++) {
		_free_ char *safe = NULL;

		random_text(&random, text, sizeof(text), NULL);
		safe = str_printable(text);
		for (const char *at = safe; *at; at += utf8_length(at))
			assert_true(utf8_length(at) && (unsigned char)*at >= ' ' && *at != 0x7f);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_map_holds_what_an_array_holds),
		cmocka_unit_test(ordering_by_keys_is_sorted_and_stable),
		cmocka_unit_test(searching_and_filtering_an_array_agree_with_counting),
		cmocka_unit_test(durations_take_their_units),
		cmocka_unit_test(printable_text_is_valid_utf8_without_controls),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
