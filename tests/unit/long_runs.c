/* Sums of the parts of a long run, and what the session asks of the kernel's layout. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bpf/memory_map.h"
#include "recording/accumulate.h"
#include "tests/unit/testing.h"
#include "util/file.h"

#define TIB (1ULL << 40)
#define PAGE_SHIFT 12
#define STRUCT_PAGE 64

/* A part of one second in which @count new tasks wait once each, for a lock of their own. */
static struct recording *part_with(uint32_t first, uint32_t count)
{
	struct recording *part = recording_new();

	part->origin.duration_ns = 1000000000;
	for (uint32_t pid = first; pid < first + count; pid++) {
		_free_ char *name = xasprintf("%#x", pid);
		struct rec_lock *lock =
			recording_lock(part, (struct rec_lock_id){ name, .type = "mutex" });
		struct stats wait = { .count = 1, .total_ns = pid };

		recording_add_waits(part, lock, NULL, WAIT_EXCLUSIVE, NULL, &wait);
		recording_add_task(part, lock, (struct rec_task){ "cc", pid, pid, NULL }, &wait);
	}
	recording_add_stuck(part, (struct rec_stuck){ .wait_ns = first });
	recording_add_loss(part, (struct rec_loss){ "stacks", "waits have no stack", NULL, 1 });
	recording_finish(part);
	return part;
}

TEST(a_long_run_keeps_its_totals_and_its_worst_lock_in_bounded_lists)
{
	_recording_ struct recording *whole = NULL;
	const uint64_t parts = 6, size = 3000, waits = parts * size;

	for (uint32_t i = 0; i < parts; i++) {
		_recording_ struct recording *earlier = whole,
					     *part = part_with(1 + i * size, size);

		whole = recording_continue(earlier, part);
		recording_trim(whole);
	}
	assert_int_equal(whole->total.count, waits);
	assert_int_equal(whole->total.total_ns, waits * (waits + 1) / 2);
	assert_int_equal(whole->origin.duration_ns, parts * 1000000000);
	assert_int_equal(whole->locks.items[0]->waits.total_ns, waits);
	assert_in_range(whole->locks.count, size, waits / 2);
	assert_in_range(whole->tasks.count, size, waits / 2);
	assert_int_equal(whole->lost,
			 parts + waits - whole->locks.count + waits - whole->tasks.count);
	assert_int_equal(whole->stuck.count, 1);
	assert_int_equal(whole->stuck.items[0].wait_ns, waits - size + 1);
}

/* KASLR puts the three regions anywhere below the CPU entry area, in their order. */
TEST(the_page_array_never_reaches_the_kernels_variables_with_five_levels_of_paging)
{
	const uint64_t lowest = 0xff11000000000000, limit = 0xfffffe0000000000,
		       vmalloc = 12800 * TIB;
	struct random random = random_start();

	for (int i = 0; i < 100000; i++) {
		uint64_t gap = (1 + random_below(&random, 30000)) * TIB;
		uint64_t room = (limit - lowest - gap - vmalloc) / TIB;
		uint64_t start = limit - (1 + random_below(&random, room)) * TIB;
		struct address_range pages = layout_page_array(
			start, (struct address_range){ lowest, gap }, PAGE_SHIFT, STRUCT_PAGE);

		assert_true(0xffffffff82000000 - pages.start >= pages.size);
		assert_true(pages.size >= (TIB >> PAGE_SHIFT) * STRUCT_PAGE);
	}
}

static bool is_realtime(const char *version)
{
	static const char *const directories[] = { "", "/proc", "/proc/sys", "/proc/sys/kernel" };
	char root[] = "/tmp/lprobe-test-XXXXXX";
	_free_ char *file = xasprintf("%s/proc/sys/kernel/version", mkdtemp(root));
	_cleanup_(kernel_freep) struct kernel *kernel = kernel_new_recorded(root, NULL);
	_strings_ struct strings made = {};
	bool answer;

	for (size_t i = 0; i < ARRAY_SIZE(directories); i++)
		mkdir(*array_push(&made, xasprintf("%s%s", root, directories[i])), 0700);
	assert_ok(file_replace(file, version, strlen(version)));
	answer = kernel_is_realtime(kernel);
	unlink(file);
	for (size_t i = made.count; i--;)
		rmdir(made.items[i]);
	return answer;
}

TEST(a_mainline_realtime_kernel_is_known_without_a_file_in_sysfs)
{
	assert_true(is_realtime("#1 SMP PREEMPT_RT Mon Nov 18 10:00:00 UTC 2024\n"));
	assert_false(is_realtime("#1 SMP PREEMPT_DYNAMIC Debian 6.12.9-1 (2025-01-10)\n"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_long_run_keeps_its_totals_and_its_worst_lock_in_bounded_lists),
		cmocka_unit_test(
			the_page_array_never_reaches_the_kernels_variables_with_five_levels_of_paging),
		cmocka_unit_test(a_mainline_realtime_kernel_is_known_without_a_file_in_sysfs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
