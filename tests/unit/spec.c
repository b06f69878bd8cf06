#include "probe/spec.h"

#include <string.h>

#include "probe/plan.h"
#include "tests/unit/testing.h"

static void assert_text(const char *actual, const char *expected)
{
	assert_string_equal(actual ?: "(none)", expected ?: "(none)");
}

TEST(each_form_of_perf_probe_is_understood)
{
	static const struct {
		const char *text, *group, *event, *function, *file;
		int line, offset;
		bool is_return;
	} cases[] = {
		{ "schedule", .function = "schedule" },
		{ "  schedule:12 cpu ", .function = "schedule", .line = 12 },
		{ "schedule+0x10", .function = "schedule", .offset = 16 },
		{ "schedule+010", .function = "schedule", .offset = 10 },
		{ "schedule%return", .function = "schedule", .is_return = true },
		{ "g:e=f@a/b.c:3", "g", "e", "f", "a/b.c", .line = 3 },
		{ "g/e=f:3@b.c", "g", "e", "f", "b.c", .line = 3 },
		{ "e=kernel/sched/core.c:100", NULL, "e", NULL, "kernel/sched/core.c",
		  .line = 100 },
		{ "f@c++/vector.h+4", .function = "f", .file = "c++/vector.h", .offset = 4 },
		{ "f.isra.0:2", .function = "f.isra.0", .line = 2 },
		{ "ns::A<int, B>::f(char const*, int) const%return",
		  .function = "ns::A<int, B>::f(char const*, int) const", .is_return = true },
		{ "A::operator<<(int) x", .function = "A::operator<<(int)" },
		{ "e=A::operator==", .event = "e", .function = "A::operator==" },
		{ "operator+4", .function = "operator", .offset = 4 },
		{ "<T as fmt::Debug>::fmt:1", .function = "<T as fmt::Debug>::fmt", .line = 1 },
		{ "net/http.(*Server).Serve", .function = "net/http.(*Server).Serve" },
		{ "%libc:setjmp", .function = "setjmp" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_spec_ struct spec spec = {};

		assert_ok(spec_parse(cases[i].text, &spec));
		assert_text(spec.group, cases[i].group);
		assert_text(spec.event, cases[i].event);
		assert_text(spec.function, cases[i].function);
		assert_text(spec.file, cases[i].file);
		assert_int_equal(spec.line, cases[i].line);
		assert_int_equal(spec.offset, cases[i].offset);
		assert_int_equal(spec.is_return, cases[i].is_return);
	}
}

TEST(an_argument_is_split_into_its_steps)
{
	_spec_ struct spec spec = {};
	const struct argument *argument;

	assert_ok(spec_parse("f name=a->b.c[-2]:u8@user $params", &spec));
	argument = spec.arguments.items;
	assert_int_equal(spec.arguments.count, 2);
	assert_text(argument->name, "name");
	assert_text(argument->variable, "a");
	assert_text(argument->type, "u8");
	assert_true(argument->user);
	assert_int_equal(argument->steps.count, 3);
	assert_int_equal(argument->steps.items[0].kind, STEP_ARROW);
	assert_text(argument->steps.items[1].member, "c");
	assert_int_equal(argument->steps.items[2].index, -2);
	assert_int_equal(argument[1].kind, ARGUMENT_PARAMETERS);
}

TEST(a_malformed_spec_is_wrong_usage)
{
	static const char *const texts[] = {
		"",	      "=f",
		"1e=f",	      "a/b/c=f",
		"f:",	      "f:x",
		"f+",	      "f+-1",
		"f:1+2",      "f%ret",
		"f%return+1", "f@",
		"%return",    "a.c:0",
		"f(",	      "f)",
		"f;x",	      "f\n-:probe/other",
		"f a=",	      "f a->",
		"f a[",	      "f a:u7",
		"f $retval",  "f x=$params",
		"f %di#",     "f:99999999999",
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		_spec_ struct spec spec = {};
		_cleanup_(error_freep) struct error *err = spec_parse(texts[i], &spec);

		if (!err || err->code != ERROR_USAGE)
			fail_msg("'%s' was not refused as wrong usage", texts[i]);
	}
}

TEST(whatever_is_accepted_has_valid_names_and_safe_raw_arguments)
{
	struct random random = random_start();
	size_t accepted = 0;
	char text[24];

	for (int i = 0; i < 200000; i++) {
		_spec_ struct spec spec = {};

		random_text(&random, text, sizeof(text),
			    i % 8 ? "aaaabbbb11  .:=@+-%$<>()[]/\\#;*\n" : NULL);
		if (error_ignore(spec_parse(text, &spec)))
			continue;
		accepted++;
		assert_true(spec.function || (spec.file && spec.line));
		assert_true(!spec.event || event_name_is_valid(spec.event));
		assert_true(!spec.group || event_name_is_valid(spec.group));
		array_for_each(argument, &spec.arguments)
			assert_null(strpbrk(argument->text, " \n#;"));
	}
	assert_true(accepted > 1000);
}

TEST(any_text_gives_a_valid_event_name_and_long_ones_stay_distinct)
{
	struct random random = random_start();
	char text[200];

	for (int i = 0; i < 20000; i++) {
		_free_ char *name = NULL, *longer = NULL, *other = NULL;

		random_text(&random, text, sizeof(text), i % 2 ? "ab_1:." : NULL);
		name = event_name_from(text, "__return");
		longer = xasprintf("%sx", text);
		other = event_name_from(longer, "__return");
		assert_true(event_name_is_valid(name) && str_ends(name, "__return"));
		assert_string_not_equal(name, other);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_form_of_perf_probe_is_understood),
		cmocka_unit_test(an_argument_is_split_into_its_steps),
		cmocka_unit_test(a_malformed_spec_is_wrong_usage),
		cmocka_unit_test(whatever_is_accepted_has_valid_names_and_safe_raw_arguments),
		cmocka_unit_test(any_text_gives_a_valid_event_name_and_long_ones_stay_distinct),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
