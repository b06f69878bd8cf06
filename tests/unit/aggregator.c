/* The aggregator's arithmetic, and the rules that tell a true caller from the locking code. */
#include "bpf/slim_btf.h"
#include "locks/frame_roles.h"
#include "measure/source.h"
#include "tests/unit/testing.h"

#include <sys/mman.h>
#include <unistd.h>

#include "bpf/memory_map.h"

TEST(a_time_lies_between_the_bounds_of_its_bucket)
{
	struct random random = random_start();

	for (int i = 0; i < 100000; i++) {
		uint64_t ns = random_next(&random) >> (2 + random_below(&random, 62));
		uint64_t bucket = histogram_bucket(ns);

		assert_in_range(ns, bucket_low_ns(bucket), bucket_low_ns(bucket + 1) - 1);
		if (bucket)
			assert_true(bucket_low_ns(bucket + 1) - bucket_low_ns(bucket) <= ns / 4);
	}
}

TEST(the_last_bucket_reaches_the_longest_wait)
{
	struct timing timing = { .total_ns = 1ULL << 50, .max_ns = 1ULL << 50 };
	_stats_ struct stats stats = {};

	timing.buckets[HISTOGRAM_BUCKETS - 1] = 1;
	stats_add_timing(&stats, &timing);
	assert_int_equal(stats.count, 1);
	assert_true(stats.buckets.items[0].high_ns > timing.max_ns);
}

TEST(locking_functions_are_known_through_underscores_and_clones)
{
	assert_true(function_is_locking("__mutex_lock.constprop.0"));
	assert_true(function_is_locking("native_queued_spin_lock_slowpath"));
	assert_true(function_is_locking("_atomic_dec_and_lock"));
	assert_true(function_releases("rwsem_wake.isra.0"));
	assert_false(function_releases("rwsem_down_read_slowpath"));
	assert_false(function_is_locking("update_blocked_averages"));
	assert_false(function_is_locking("up_threshold_store"));
	assert_false(function_is_locking("nf_conntrack_double_lock"));
}

TEST(only_a_header_s_lock_wrappers_are_passed_over)
{
	assert_true(inline_wraps_locking("inode_lock_nested", "include/linux/fs.h"));
	assert_true(inline_wraps_locking("class_mutex_constructor", "include/linux/mutex.h"));
	assert_true(inline_wraps_locking("raw_spin_rq_lock_nested", "kernel/sched/core.c"));
	assert_false(inline_wraps_locking("sb_getblock", "include/linux/buffer_head.h"));
	assert_false(
		inline_wraps_locking("nf_conntrack_lock", "net/netfilter/nf_conntrack_core.c"));
}

TEST(the_slim_types_keep_offsets_and_drop_what_is_only_pointed_to)
{
	struct btf *kernel = btf__new_empty(), *programs = btf__new_empty(), *slim;
	_close_ int fd = memfd_create("slim", 0);
	_free_ char *path = xasprintf("/proc/self/fd/%d", fd);
	int word = btf__add_int(kernel, "long int", 8, BTF_INT_SIGNED);
	int pointer = btf__add_ptr(kernel, btf__add_struct(kernel, "far", 0));
	int inner = btf__add_union(kernel, NULL, 8);

	btf__add_field(kernel, "owner", word, 0, 0);
	btf__add_struct(kernel, "lock", 24);
	btf__add_field(kernel, "next", pointer, 0, 0);
	btf__add_field(kernel, NULL, inner, 128, 0);
	btf__add_struct(programs, "lock___old", 0);
	assert_ok(slim_btf_write(kernel, programs, fd));
	slim = btf__parse_raw(path);
	assert_int_equal(btf_member_offset(slim, "lock", "owner"), 16);
	assert_true(btf__find_by_name(slim, "far") < 0);
	btf__free(slim);
	btf__free(programs);
	btf__free(kernel);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_time_lies_between_the_bounds_of_its_bucket),
		cmocka_unit_test(the_last_bucket_reaches_the_longest_wait),
		cmocka_unit_test(locking_functions_are_known_through_underscores_and_clones),
		cmocka_unit_test(only_a_header_s_lock_wrappers_are_passed_over),
		cmocka_unit_test(the_slim_types_keep_offsets_and_drop_what_is_only_pointed_to),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
