/* The parsers whose results the BPF program of `trace` and `count` follows. */
#include <fnmatch.h>
#include <string.h>

#include "bpf/fetch_compile.h"
#include "measure/hit_filter.h"
#include "tests/unit/testing.h"

/* Writes a random filter, and returns its verdict where comparison N gives bit N of @passed. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool write_filter(struct random *random, int depth, unsigned int passed, int *count,
			 struct text *text)
{
	bool negated = random_below(random, 2), is_any = random_below(random, 2), left, right, last;

	if (!depth) {
		text_printf(text, "n%d %s 5", *count, negated ? "!=" : "==");
		return (passed >> (*count)++ & 1) != negated;
	}
	text_add(text, negated ? "!(" : "(");
	left = write_filter(random, depth - 1, passed, count, text);
	text_add(text, is_any ? "||" : " && ");
	right = write_filter(random, depth - 1, passed, count, text);
	text_add(text, is_any ? "&&" : " || ");
	last = write_filter(random, 0, passed, count, text);
	text_add(text, ")");
	return (is_any ? left || (right && last) : (left && right) || last) != negated;
}

TEST(a_filter_has_the_verdict_that_c_would_give)
{
	struct random random = random_start();

	for (int round = 0; round < 300; round++) {
		_cleanup_(hit_filter_free) struct hit_filter filter = {};
		unsigned int passed = random_below(&random, 1 << HIT_TESTS);
		_text_ struct text text = {};
		bool verdict = write_filter(&random, round % 3, passed, &(int){ 0 }, &text);

		assert_ok(hit_filter_parse(text.data, &filter));
		assert_int_equal(filter.verdicts.bits[passed / 8] >> passed % 8 & 1, verdict);
	}
}

TEST(a_pattern_matches_what_fnmatch_does)
{
	static const char *const pieces[] = { "a", "b", "/", "*", "*", "?", "[ab]", "[!a]", "\\*" };
	struct random random = random_start();

	for (int round = 0; round < 1000; round++) {
		_text_ struct text glob = {};
		struct hit_test test = {};
		uint64_t matched = 1;
		char text[7];

		for (int i = 0; i <= round % 5; i++)
			text_add(&glob, pieces[random_below(&random, ARRAY_SIZE(pieces))]);
		random_text(&random, text, sizeof(text), "aab/*");
		assert_ok(comparison_compile(&(struct comparison){ "s", glob.data, 0, true }, true,
					     &test));
		for (const char *at = text; *at; at++)
			matched = (matched << 1 & test.next[(uint8_t)*at]) | (matched & test.stars);
		assert_int_equal(!(matched & test.end), fnmatch(glob.data, text, 0) != 0);
	}
}

TEST(nested_fetches_keep_their_offsets_in_order)
{
	struct random random = random_start();

	for (int round = 0; round < 200; round++) {
		int offsets[FETCH_LOADS + 1], count = 1 + round % (FETCH_LOADS + 1);
		_text_ struct text text = {};
		struct fetch fetch;

		for (int i = count; i--;) {
			offsets[i] = (int)random_below(&random, 1 << 20) - (1 << 19);
			text_printf(&text, "%+d(", offsets[i]);
		}
		text_printf(&text, "\\0x10%.*s:s16", count, ")))))))))))))))))");
		assert_ok(fetch_compile(text.data, &(struct fetch_setting){}, &fetch));
		assert_true(fetch.constant == 16 && fetch.in_memory && fetch.is_signed &&
			    fetch.size == 2);
		assert_int_equal(fetch.load_count, count - 1);
		assert_int_equal(fetch.offset, offsets[count - 1]);
		assert_memory_equal(fetch.loads, offsets, (count - 1) * sizeof(*offsets));
	}
}

TEST(any_text_is_parsed_or_refused)
{
	struct random random = random_start();

	for (int round = 0; round < 5000; round++) {
		_cleanup_(hit_filter_free) struct hit_filter filter = {};
		struct fetch fetch;
		char text[16];

		random_text(&random, text, sizeof(text), "a1=!<~&|()'\" ");
		if (!error_ignore(hit_filter_parse(text, &filter)))
			assert_true(filter.count && filter.items[filter.count - 1].operand);
		random_text(&random, text, sizeof(text), "+-u8()\\@:bs/[]");
		if (!error_ignore(fetch_compile(text, &(struct fetch_setting){}, &fetch)))
			assert_true(fetch.is_text || (fetch.size && fetch.size <= 8));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_filter_has_the_verdict_that_c_would_give),
		cmocka_unit_test(a_pattern_matches_what_fnmatch_does),
		cmocka_unit_test(nested_fetches_keep_their_offsets_in_order),
		cmocka_unit_test(any_text_is_parsed_or_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
