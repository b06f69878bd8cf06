/* From samples to causes, and what a long run keeps of causes, timelines and other waits. */
#include "recording/accumulate.h"
#include "recording/timeline.h"
#include "tests/unit/testing.h"
#include "util/clock.h"

static struct rec_lock *add_lock(struct recording *recording, uint64_t wait_ns)
{
	struct rec_lock *lock =
		recording_lock(recording, (struct rec_lock_id){ .name = "a", .type = "mutex" });

	recording_add_waits(recording, lock, NULL, WAIT_EXCLUSIVE, NULL,
			    &(struct stats){ .count = 1, .total_ns = wait_ns });
	return lock;
}

static uint64_t time_in(const struct rec_lock *lock, enum rec_state state)
{
	uint64_t ns = 0;

	array_for_each(blame, &lock->causes)
		ns += (*blame)->cause.state == state ? (*blame)->wait_ns : 0;
	return ns;
}

/* The percentage of @wait_ms that is explained by so many samples of 20 ms, all of one cause. */
static uint64_t explained(uint64_t wait_ms, uint64_t samples)
{
	_recording_ struct recording *recording = recording_new();

	recording_add_cause(recording, add_lock(recording, wait_ms * NS_PER_MS),
			    &(struct rec_cause){ .state = REC_IO },
			    (struct rec_evidence){ .sampled_ns = samples * 20 * NS_PER_MS,
						   .samples = samples });
	recording_finish(recording);
	return 100 * recording->explained_ns / recording->total.total_ns;
}

TEST(thin_evidence_is_not_made_certain)
{
	assert_int_equal(explained(1, 1), 50);
	assert_in_range(explained(10000, 1), 0, 1);
	assert_in_range(explained(10000, 100), 20, 25);
	assert_in_range(explained(500, 24), 95, 99);
	assert_in_range(explained(10000, 480), 99, 100);
}

/* A simulated holder runs, sleeps and waits for I/O in known shares. */
TEST(samples_of_short_waits_give_the_true_shares)
{
	static const enum rec_state states[] = { REC_RUNNING, REC_RUNNING, REC_SLEEPING, REC_IO };
	struct random random = random_start();

	for (int round = 0; round < 20; round++) {
		_recording_ struct recording *recording = recording_new();
		struct rec_lock *lock = add_lock(recording, 20 * NS_PER_S);

		for (int look = 0; look < 2000; look++)
			if (random_below(&random, 2))
				recording_add_cause(
					recording, lock,
					&(struct rec_cause){
						.state = states[random_below(&random, 4)] },
					(struct rec_evidence){ .sampled_ns = 20 * NS_PER_MS,
							       .samples = 1 });
		recording_finish(recording);
		assert_in_range(time_in(lock, REC_RUNNING), 8 * NS_PER_S, 12 * NS_PER_S);
		assert_in_range(time_in(lock, REC_IO), 3 * NS_PER_S, 7 * NS_PER_S);
		assert_in_range(time_in(lock, REC_UNKNOWN), 1, 2 * NS_PER_S);
	}
}

TEST(causes_add_up_to_the_wait_time_whatever_the_evidence)
{
	struct random random = random_start();

	for (int round = 0; round < 2000; round++) {
		_recording_ struct recording *recording = recording_new();
		uint64_t wait_ns = random_next(&random) >> random_below(&random, 64), sum = 0;
		struct rec_lock *lock = add_lock(recording, wait_ns);

		for (uint64_t i = random_below(&random, 6); i; i--)
			recording_add_cause(
				recording, lock,
				&(struct rec_cause){
					.state = random_below(&random, REC_STATE_COUNT) },
				(struct rec_evidence){
					random_next(&random) >> random_below(&random, 64),
					random_next(&random) >> random_below(&random, 64),
					random_next(&random) >> random_below(&random, 64) });
		for (int again = 0; again <= round % 2; again++)
			recording_finish(recording);
		array_for_each(blame, &lock->causes)
			assert_false(__builtin_add_overflow(sum, (*blame)->wait_ns, &sum));
		assert_int_equal(sum, wait_ns);
	}
}

TEST(a_cycle_is_one_deadlock_whichever_task_it_starts_with)
{
	const struct rec_link links[] = {
		{ .task.tid = 3 }, { .task.tid = 1 }, { .task.tid = 2 }, { .task.tid = 3 }
	};
	_recording_ struct recording *recording = recording_new();

	recording_add_deadlock(recording, (struct rec_chain){ links, 3 });
	recording_add_deadlock(recording, (struct rec_chain){ links + 1, 3 });
	assert_int_equal(recording->deadlocks.count, 1);
	recording_add_deadlock(recording, (struct rec_chain){ links, 2 });
	assert_int_equal(recording->deadlocks.count, 2);
}

#define PART_NS (3333 * NS_PER_S)
#define NEW_TASKS 3000

/* New tasks each cause a millisecond of waiting and are blocked for one; then comes one long wait.
 */
static struct recording *part_with(uint32_t first, uint64_t spike_ns)
{
	struct recording *part = recording_new();
	struct rec_lock *lock = add_lock(part, NEW_TASKS * NS_PER_MS + spike_ns);

	part->origin.duration_ns = PART_NS;
	for (uint32_t tid = first; tid < first + NEW_TASKS; tid++) {
		_free_ char *name = xasprintf("%u", tid);

		recording_add_cause(part, lock, &(struct rec_cause){ REC_IO, .task.tid = tid },
				    (struct rec_evidence){ .sampled_ns = NS_PER_MS, .samples = 1 });
		recording_add_other(part,
				    (struct rec_other){ REC_OTHER_IO, name, .wait_ns = NS_PER_MS });
		recording_add_worst(part,
				    (struct rec_worst){ .task.tid = tid, .wait_ns = NS_PER_MS });
	}
	recording_add_worst(part, (struct rec_worst){ .start_ns = NS_PER_S, .wait_ns = spike_ns });
	recording_add_to_timeline(part, lock, 0, PART_NS, NEW_TASKS * NS_PER_MS);
	recording_add_to_timeline(part, lock, NS_PER_S, NS_PER_S + spike_ns, spike_ns);
	recording_finish(part);
	return part;
}

TEST(a_long_run_keeps_its_sums_and_its_one_spike_in_bounded_lists)
{
	_recording_ struct recording *whole = NULL;
	const uint64_t parts = 7, spike_at_ns = 4 * PART_NS + NS_PER_S;
	const struct rec_lock *lock;
	size_t highest = 0;
	uint64_t sum = 0;

	for (uint32_t i = 0; i < parts; i++) {
		_recording_ struct recording *earlier = whole,
					     *part = part_with(1 + i * NEW_TASKS,
							       i == 4 ? NS_PER_S : 0);

		whole = recording_continue(earlier, part);
		recording_trim(whole);
	}
	lock = whole->locks.items[0];
	for (size_t i = 0; i < lock->timeline.count; i++) {
		sum += timeline_at(lock, i);
		highest = timeline_at(lock, i) > timeline_at(lock, highest) ? i : highest;
	}
	assert_int_equal(sum, parts * NEW_TASKS * NS_PER_MS + NS_PER_S);
	assert_in_range(lock->timeline.count, REC_TIMELINE_STEPS / 2, REC_TIMELINE_STEPS);
	assert_int_equal(highest, spike_at_ns / whole->timeline_step_ns);
	assert_int_equal(whole->worst.items[0].start_ns, spike_at_ns);
	assert_int_equal(whole->worst.count, REC_WORST_KEPT);
	assert_int_equal(recording_other_ns(whole), parts * NEW_TASKS * NS_PER_MS);
	assert_in_range(whole->other_waits.count, NEW_TASKS, 3 * NEW_TASKS);
	assert_in_range(lock->causes.count, NEW_TASKS, 3 * NEW_TASKS);
	/* Those that stay have not grown in the place of those that went. */
	assert_in_range(lock->causes.items[1]->wait_ns, NS_PER_MS, NS_PER_MS * 105 / 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(thin_evidence_is_not_made_certain),
		cmocka_unit_test(samples_of_short_waits_give_the_true_shares),
		cmocka_unit_test(causes_add_up_to_the_wait_time_whatever_the_evidence),
		cmocka_unit_test(a_cycle_is_one_deadlock_whichever_task_it_starts_with),
		cmocka_unit_test(a_long_run_keeps_its_sums_and_its_one_spike_in_bounded_lists),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
