/* The tables of wait types and of lock functions. */
#include <string.h>

#include "locks/functions.h"
#include "tests/unit/testing.h"

static void every_type_has_its_own_name(_unused_ void **state)
{
	for (enum wait_type type = 0; type < WAIT_TYPE_COUNT; type++)
		assert_int_equal(wait_type_named(wait_type_name(type)), type);
	assert_int_equal(wait_type_named("from-a-later-release"), WAIT_TYPE_COUNT);
	assert_false(wait_type_has(WAIT_TYPE_COUNT, TRAIT_SPINS | TRAIT_KERNEL_LOCK));
	assert_int_equal(wait_type_of_struct("rw_semaphore"), WAIT_RWSEM);
	assert_int_equal(wait_type_of_struct("Mutex<u32>"), WAIT_FUTEX);
	assert_int_equal(wait_type_of_struct("mutex_waiter"), WAIT_TYPE_COUNT);
}

/* The first match counts, so a new row could hide a later one. */
static void the_namer_knows_every_call_that_the_planner_times(_unused_ void **state)
{
	for (const struct lock_function *row = kernel_lock_functions; row->pattern; row++) {
		_free_ char *name = xstrndup(row->pattern, strcspn(row->pattern, "*"));

		if (!lock_function_acquires(row))
			continue;
		assert_ptr_equal(lock_function_named(name), row);
		assert_int_equal(wait_mask_of_function(name), WAIT_BIT(row->type));
	}
}

static void a_realtime_spinlock_is_waited_for_as_an_rtmutex(_unused_ void **state)
{
	enum wait_type type;
	enum wait_mode mode;

	assert_int_equal(lock_function_named("rt_spin_lock")->type, WAIT_SPINLOCK);
	assert_true(function_sleeps_for("rt_spin_lock", &type, &mode));
	assert_int_equal(type, WAIT_RTMUTEX);
	assert_false(function_sleeps_for("_raw_spin_lock", &type, &mode));
	assert_false(function_sleeps_for("rtlock_slowlock_locked", &type, &mode));
}

static void a_runtime_has_its_own_names(_unused_ void **state)
{
	assert_int_equal(runtime_function_named("__GI___pthread_rwlock_rdlock")->mode, WAIT_READ);
	assert_int_equal(runtime_function_named("_int_free")->action, LOCK_ALLOCATOR);
	assert_null(runtime_function_named("libc_syscall"));
	assert_null(runtime_function_named("mutex_lock"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_type_has_its_own_name),
		cmocka_unit_test(the_namer_knows_every_call_that_the_planner_times),
		cmocka_unit_test(a_realtime_spinlock_is_waited_for_as_an_rtmutex),
		cmocka_unit_test(a_runtime_has_its_own_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
