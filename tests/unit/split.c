/* Dividing a row's waits among the stacks that samples found in programs. */
#include "analysis/record_split.h"
#include "tests/unit/testing.h"

static const struct stats *part(const struct split *split, uint32_t stack)
{
	const struct split_part *found = array_find(each, split, each->stack == stack);

	assert_non_null(found);
	return &found->waits;
}

static void add_waits(struct stats *row, struct stats *task, uint64_t count, uint64_t ns)
{
	_stats_ struct stats waits = { count, count * ns, .max_ns = ns };
	uint64_t low_ns = 1ULL << (63 - __builtin_clzll(ns));

	stats_add_bucket(&waits, low_ns, 2 * low_ns, count);
	stats_add(row, &waits);
	stats_add_sums(task, &waits);
}

TEST(one_long_wait_stays_one_beside_many_brief_ones)
{
	_array_ struct task_waits_list tasks = {};
	_array_ struct program_samples samples = {};
	_cleanup_(split_free) struct split split = {};
	struct task_waits *task = array_push(&tasks, (struct task_waits){ 7, .tid = 8 });
	_stats_ struct stats row = {};

	add_waits(&row, &task->waits, 1, 300000);
	add_waits(&row, &task->waits, 10000, 10);
	array_push(&samples, (struct program_sample){ 7, 8, 1, 1, 3000, 0 });
	array_push(&samples, (struct program_sample){ 7, 8, 2, 5, 1000, 1000 });
	split_waits(&row, &tasks, &samples, &split);
	assert_int_equal(split.count, 2);
	assert_int_equal(part(&split, 1)->count, 1);
	assert_int_equal(part(&split, 1)->total_ns, 300000);
	assert_int_equal(part(&split, 2)->count, 10000);
	assert_in_range(part(&split, 2)->max_ns, 10, 15);
	assert_int_equal(split.estimated_waits, 10001);
}

TEST(a_process_is_never_given_the_stack_of_another)
{
	_array_ struct task_waits_list tasks = {};
	_array_ struct program_samples samples = {};
	_cleanup_(split_free) struct split split = {};
	_stats_ struct stats row = {};

	add_waits(&row, &array_push(&tasks, (struct task_waits){ 7, .tid = 7 })->waits, 2, 500);
	add_waits(&row, &array_push(&tasks, (struct task_waits){ 9, .tid = 9 })->waits, 3, 100);
	array_push(&samples, (struct program_sample){ 7, 7, 1, 2, 900, 0 });
	split_waits(&row, &tasks, &samples, &split);
	assert_int_equal(part(&split, 1)->total_ns, 1000);
	assert_int_equal(part(&split, 0)->total_ns, 300);
	assert_int_equal(split.estimated_waits, 0);
}

static void assert_same_figures(const struct stats *sum, const struct stats *row)
{
	assert_int_equal(sum->count, row->count);
	assert_int_equal(sum->total_ns, row->total_ns);
	assert_int_equal(sum->max_ns, row->max_ns);
	assert_int_equal(sum->buckets.count, row->buckets.count);
	for (size_t i = 0; i < row->buckets.count; i++)
		assert_int_equal(sum->buckets.items[i].count, row->buckets.items[i].count);
}

/* Some tasks are missing from the list, and some are ahead of their row. */
static void make_up_row(struct random *random, struct stats *row, struct task_waits_list *tasks)
{
	for (uint32_t tid = 1; tid <= 6; tid++) {
		struct task_waits task = { 1 + tid / 3, .tid = tid };

		add_waits(row, &task.waits, 1 + random_below(random, 20),
			  1 + random_below(random, 1000));
		task.waits.count += random_below(random, 8) == 0;
		task.waits.total_ns += random_below(random, 8) ? 0 : 5000;
		if (random_below(random, 5))
			array_push(tasks, task);
	}
}

TEST(the_parts_add_up_to_the_row)
{
	struct random random = random_start();

	for (int round = 0; round < 2000; round++) {
		_array_ struct task_waits_list tasks = {};
		_array_ struct program_samples samples = {};
		_cleanup_(split_free) struct split split = {};
		_stats_ struct stats row = {}, sum = {};

		make_up_row(&random, &row, &tasks);
		for (uint64_t i = random_below(&random, 12); i; i--) {
			uint32_t tid = 1 + random_below(&random, 7);
			uint64_t ns = 1 + random_below(&random, 5000);

			array_push(&samples,
				   (struct program_sample){ 1 + tid / 3, tid, i,
							    1 + random_below(&random, 6), ns,
							    random_below(&random, 2) * ns });
		}
		split_waits(&row, &tasks, &samples, &split);
		array_for_each(each, &split) {
			assert_true(each->waits.count);
			stats_add(&sum, &each->waits);
		}
		assert_same_figures(&sum, &row);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_long_wait_stays_one_beside_many_brief_ones),
		cmocka_unit_test(a_process_is_never_given_the_stack_of_another),
		cmocka_unit_test(the_parts_add_up_to_the_row),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
