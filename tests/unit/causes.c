/* The sampler's arithmetic: histories of waits, and groups of stacks. */
#include "analysis/causes.h"
#include "analysis/stack_groups.h"
#include "tests/unit/testing.h"
#include "util/clock.h"
#include "util/text.h"

#include <string.h>

/* Each letter of @functions is one, outermost first. */
static void add_path(struct call_paths *paths, const char *functions, uint64_t ns)
{
	struct call_path path = { .generic = 1, .ns = ns, .stack = functions };

	for (const char *function = functions; *function; function++)
		array_push(&path.functions, (uintptr_t)*function);
	array_push(paths, path);
}

static uint64_t time_of_group(const struct stack_groups *groups, const char *functions)
{
	const struct stack_group *group = array_find(
		each, groups,
		each->depth == strlen(functions) && str_starts(each->example->stack, functions));

	return group ? group->ns : 0;
}

TEST(a_running_task_is_at_the_deepest_function_that_most_samples_share)
{
	_cleanup_(call_paths_free) struct call_paths paths = {};
	_array_ struct stack_groups groups = {};

	add_path(&paths, "swgc", 40);
	add_path(&paths, "swga", 30);
	add_path(&paths, "swg", 10);
	add_path(&paths, "su", 20);
	stack_groups_make(&paths, true, &groups);
	assert_int_equal(groups.count, 2);
	assert_int_equal(time_of_group(&groups, "swg"), 80);
	assert_int_equal(time_of_group(&groups, "su"), 20);
}

TEST(stacks_that_share_only_their_entry_are_apart)
{
	_cleanup_(call_paths_free) struct call_paths paths = {};
	_array_ struct stack_groups groups = {};

	add_path(&paths, "swg", 50);
	add_path(&paths, "sud", 50);
	stack_groups_make(&paths, true, &groups);
	assert_int_equal(time_of_group(&groups, "swg"), 50);
	assert_int_equal(time_of_group(&groups, "sud"), 50);
}

TEST(every_path_is_in_one_group)
{
	struct random random = random_start();

	for (int round = 0; round < 2000; round++) {
		_cleanup_(call_paths_free) struct call_paths paths = {};
		_array_ struct stack_groups groups = {};
		bool by_callers = round % 2;
		char texts[20][6] = {};
		uint64_t ns = 0;

		for (size_t i = random_below(&random, ARRAY_SIZE(texts)); i--;) {
			for (size_t depth = random_below(&random, sizeof(*texts)); depth--;)
				texts[i][depth] = (char)('a' + random_below(&random, 2));
			add_path(&paths, texts[i], random_below(&random, 100));
			ns += paths.items[paths.count - 1].ns;
		}
		stack_groups_make(&paths, by_callers, &groups);
		array_for_each(group, &groups) {
			ns -= group->ns;
			assert_in_range(group->depth,
					by_callers ? 0 : group->example->functions.count,
					group->example->functions.count);
		}
		assert_int_equal(ns, 0);
	}
}

static void see(struct cause_tally *tally, uint64_t start, uint32_t holder, uint64_t ns)
{
	struct cause cause = { .state = REC_LOCK,
			       .count = 1,
			       .links = { { .task.tid = holder, .row = 9 } } };
	struct wait_history *history = history_open(tally, 1, start);

	history->row = 7;
	history->seen_ns = 1;
	history_add(tally, history, (struct cause_part){ cause_intern(tally, &cause), .ns = ns });
}

static bool starts_at(const struct wait_history *history, const void *start)
{
	return history->start == *(const uint64_t *)start;
}

static uint64_t total_ns(const struct cause_tally *tally)
{
	uint64_t ns = 0;

	map_for_each(entry, &tally->totals)
		ns += ((const struct row_cause *)entry->value)->part.ns;
	return ns;
}

static const char *name_by_row(const struct cause_link *link, void *data _unused_)
{
	return link->row == 9 ? "ninth" : link->name;
}

TEST(a_wait_counts_once_when_it_ends_however_often_the_totals_are_taken)
{
	_cleanup_(cause_tally_free) struct cause_tally tally = {};
	const struct cause_part *part;

	see(&tally, 100, 2, 5);
	see(&tally, 200, 3, 10);
	histories_end(&tally, starts_at, &(uint64_t){ 200 });
	assert_int_equal(total_ns(&tally), 5);
	for (int i = 0; i < 3; i++) {
		cause_tally_restart(&tally, name_by_row, NULL);
		see(&tally, 200, 4, 4);
		assert_int_equal(total_ns(&tally), 0);
	}
	histories_end(&tally, starts_at, &(uint64_t){ 0 });
	assert_int_equal(total_ns(&tally), 22);
	part = history_main_part(history_find(&tally, 1, 200));
	assert_int_equal(part->cause->links[0].task.tid, 4);
	assert_string_equal(name_by_row(&part->cause->links[0], NULL), "ninth");
}

TEST(only_histories_that_are_open_or_kept_last)
{
	_cleanup_(cause_tally_free) struct cause_tally tally = {};

	for (uint64_t start = 1; start <= 3; start++)
		see(&tally, start, 2, 5);
	histories_end(&tally, starts_at, &(uint64_t){ 1 });
	history_keep(&tally, 1, 2);
	for (uint64_t seconds = 10; seconds <= 30; seconds += 10)
		histories_tidy(&tally, seconds * NS_PER_S);
	assert_non_null(history_find(&tally, 1, 1));
	assert_non_null(history_find(&tally, 1, 2));
	assert_null(history_find(&tally, 1, 3));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_running_task_is_at_the_deepest_function_that_most_samples_share),
		cmocka_unit_test(stacks_that_share_only_their_entry_are_apart),
		cmocka_unit_test(every_path_is_in_one_group),
		cmocka_unit_test(
			a_wait_counts_once_when_it_ends_however_often_the_totals_are_taken),
		cmocka_unit_test(only_histories_that_are_open_or_kept_last),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
