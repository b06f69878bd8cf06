/* The recording's arithmetic, and seeded random recordings through every format. */
#include <string.h>

#include "recording/file.h"
#include "recording/merge.h"
#include "recording/timeline.h"
#include "tests/unit/testing.h"
#include "util/file.h"
#include "util/format.h"
#include "views/metrics.h"
#include "views/page.h"

/* Counts one time as the BPF programs do: four buckets to each power of two. */
static void observe(struct stats *stats, uint64_t ns)
{
	int power = 63 - __builtin_clzll(ns | 4);
	uint64_t step = 1ULL << (power - 2), low = ns / step * step;

	stats_add_sums(stats, &(struct stats){ .count = 1, .total_ns = ns, .max_ns = ns });
	stats_add_bucket(stats, low, low + step, 1);
}

static int compare_times(const void *a, const void *b)
{
	return compare_numbers(*(const uint64_t *)a, *(const uint64_t *)b);
}

TEST(a_percentile_is_within_one_bucket_of_the_sorted_sample)
{
	struct random random = random_start();

	for (int round = 0; round < 300; round++) {
		size_t count = 1 + random_below(&random, 500);
		_stats_ struct stats stats = {};
		uint64_t times[500];

		for (size_t i = 0; i < count; i++) {
			times[i] = 100 + random_below(&random, 2ULL << random_below(&random, 34));
			observe(&stats, times[i]);
		}
		qsort(times, count, sizeof(*times), compare_times);
		for (unsigned int percent = 50; percent < 100; percent += 49) {
			uint64_t truth = times[(count * percent + 99) / 100 - 1];
			uint64_t estimate = stats_percentile(&stats, percent);

			assert_in_range(estimate, truth - truth / 5, truth + truth / 4);
			assert_true(estimate <= times[count - 1]);
		}
	}
}

TEST(figures_fit_seven_columns)
{
	struct random random = random_start();

	assert_string_equal(format_time(32800000000).text, "32.8 s");
	assert_string_equal(format_time(999999).text, "1.0 ms");
	assert_string_equal(format_rough_time(310000).text, "310 us");
	assert_string_equal(format_count(999999).text, "1.0M");
	assert_string_equal(format_share(9999, 10000).text, ">99%");
	for (int i = 0; i < 10000; i++) {
		uint64_t value = random_next(&random) >> (2 + random_below(&random, 62));

		assert_true(strlen(format_time(value).text) <= 7);
		assert_true(strlen(format_count(value).text) <= 7);
	}
}

static struct rec_lock *add_lock(struct recording *recording, const char *name, uint64_t ns)
{
	struct rec_lock *lock = recording_lock(
		recording,
		(struct rec_lock_id){ .name = name, .named_by = "symbol", .type = "mutex" });
	_stats_ struct stats waits = {};

	observe(&waits, ns);
	recording_add_waits(recording, lock, NULL, WAIT_EXCLUSIVE, NULL, &waits);
	return lock;
}

TEST(a_row_keeps_only_the_indexes_that_all_its_waits_share)
{
	_recording_ struct recording *recording = recording_new();

	assert_string_equal(add_lock(recording, "a[1].b[20].lock", 5)->id.name, "a[1].b[20].lock");
	assert_string_equal(add_lock(recording, "a[1].b[3].lock", 5)->id.name, "a[1].b[*].lock");
	assert_string_equal(add_lock(recording, "a[10].b[3].lock", 5)->id.name, "a[*].b[*].lock");
	add_lock(recording, "a[1].c[3].lock", 5);
	recording_finish(recording);
	assert_int_equal(recording->locks.count, 2);
	assert_int_equal(recording->locks.items[0]->waits.total_ns, 15);
}

/* One of a few names, so that rows meet, or else anything at all. */
static const char *random_name(struct random *random, struct recording *recording, bool any_bytes)
{
	char name[120];

	if (random_below(random, 3))
		random_text(random, name, 3, "ab");
	else
		random_text(random, name, sizeof(name),
			    any_bytes ? NULL : "ab <>&\"'\\;,=\n\033[]1*%");
	return recording_text(recording, name);
}

static const struct rec_stack *random_stack(struct random *random, struct recording *recording,
					    bool any_bytes)
{
	struct rec_frame frames[4] = {};

	for (size_t i = 0; i < ARRAY_SIZE(frames); i++) {
		frames[i].function = random_name(random, recording, any_bytes);
		frames[i].file =
			random_below(random, 2) ? random_name(random, recording, any_bytes) : NULL;
		frames[i].line = random_below(random, 3);
		frames[i].inlined = random_below(random, 2);
	}
	return recording_stack(recording, frames, random_below(random, 5));
}

static struct rec_cause random_cause(struct random *random, struct recording *recording,
				     struct rec_link *link, bool any_bytes)
{
	*link = (struct rec_link){ .task = { random_name(random, recording, any_bytes), 1, 2,
					     NULL },
				   .lock = random_name(random, recording, any_bytes),
				   .stack = random_stack(random, recording, any_bytes) };
	return (struct rec_cause){
		.state = random_below(random, REC_STATE_COUNT),
		.task = { random_name(random, recording, any_bytes), 3, 4,
			  random_name(random, recording, any_bytes) },
		.stack = random_stack(random, recording, any_bytes),
		.through = { link, random_below(random, 2) },
	};
}

/* The wait ends in the last millisecond of what there is of the recording. */
static void add_stall(struct random *random, struct recording *recording, struct rec_lock *lock,
		      struct rec_worst wait, bool any_bytes)
{
	struct rec_link link;

	wait.cause = random_cause(random, recording, &link, any_bytes);
	recording_add_cause(recording, lock, &wait.cause,
			    (struct rec_evidence){ .timed_ns = wait.wait_ns / 2 });
	recording_add_to_timeline(recording, lock, wait.start_ns, wait.start_ns + 1000000,
				  wait.wait_ns);
	recording_add_worst(recording, wait);
	recording_add_other(recording,
			    (struct rec_other){ .kind = random_below(random, REC_OTHER_KIND_COUNT),
						.comm = wait.task.comm,
						.stack = wait.stack,
						.wait_ns = wait.wait_ns });
	if (random_below(random, 10))
		return;
	recording_add_deadlock(recording, (struct rec_chain){ &link, 1 });
	recording_add_stuck(recording, (struct rec_stuck){ .task = wait.task,
							   .lock = wait.lock,
							   .what = wait.what,
							   .wait_ns = wait.wait_ns,
							   .cause = wait.cause });
}

/* More @steps from the same @seed give a later reading of the same measurement. */
static struct recording *random_recording(uint64_t seed, int steps, bool any_bytes)
{
	struct recording *recording = recording_new();
	struct random state = { seed }, *random = &state;

	recording->origin = (struct rec_origin){ .cpus = 4, .duration_ns = 1000000ULL * steps };
	recording->timeline_step_ns = 1000000;
	recording->origin.started = "2026-01-31T23:59:59Z";
	recording->origin.release = random_name(random, recording, any_bytes);
	for (int i = 0; i < steps; i++) {
		const char *name = random_name(random, recording, any_bytes);
		struct rec_lock *lock = recording_lock(
			recording,
			(struct rec_lock_id){ .name = name, .named_by = "slab", .type = "rwsem" });
		const struct rec_stack *stack = random_stack(random, recording, any_bytes);
		struct rec_task task = { random_name(random, recording, any_bytes), 7, 8, NULL };
		struct rec_probe *probe =
			recording_probe(recording, name, i % 2 ? task.comm : NULL);
		_stats_ struct stats waits = {};

		observe(&waits, 100 + random_below(random, 1ULL << 32));
		recording_add_waits(recording, lock, stack, i % WAIT_MODE_COUNT,
				    i % 2 ? name : NULL, &waits);
		recording_add_holder(recording, lock, task,
				     random_stack(random, recording, any_bytes), &waits);
		recording_add_instance(recording, lock, name, random_below(random, 3), task.comm,
				       &waits);
		recording_add_task(recording, lock, task, &waits);
		recording_add_cgroup(recording, lock, task.comm, &waits);
		add_stall(random, recording, lock,
			  (struct rec_worst){ task, name, "rwsem", name, WAIT_READ, 1000000LL * i,
					      waits.total_ns, .stack = stack },
			  any_bytes);
		probe->calls++;
		probe->has_hold = true;
		probe->lock = name;
		probe->longest_holder = task;
		stats_add(&probe->hold, &waits);
		if (i % 8)
			continue;
		recording_add_stuck(recording, (struct rec_stuck){ .task = task,
								   .holder = task,
								   .lock = name,
								   .wait_ns = waits.total_ns,
								   .stack = stack });
		recording_add_loss(recording,
				   (struct rec_loss){ "stacks", "have no stack", name, 3 });
		recording_add_note(recording, i % 16 ? REC_NOTE_PLAIN : REC_NOTE_UNSEEN, name);
		stats_add_sums(&recording->unlisted, &(struct stats){ .count = 1, .total_ns = 50 });
	}
	recording_finish(recording);
	return recording;
}

static char *render(const struct recording *recording, struct view view)
{
	struct text out = {};

	view_render(recording, &view, &out);
	return text_take(&out);
}

TEST(every_view_is_the_same_after_a_trip_through_a_file)
{
	struct random random = random_start();

	for (int round = 0; round < 10; round++) {
		_recording_ struct recording *live =
			random_recording(random_next(&random), 30, false);
		_free_ char *file = render(live, (struct view){ .format = VIEW_JSON });
		_recording_ struct recording *read = NULL;

		assert_ok(recording_parse(file, strlen(file), &read));
		for (int i = 0; i < GROUP_BY_COUNT * (VIEW_PROMETHEUS + 1); i++) {
			struct view view = { .format = i / GROUP_BY_COUNT,
					     .by = i % GROUP_BY_COUNT,
					     .sort = round % ROW_ORDER_COUNT,
					     .stacks = round % 2,
					     .histograms = true };
			_free_ char *expected = render(live, view), *actual = render(read, view);

			assert_string_equal(actual, expected);
		}
	}
}

TEST(any_name_stays_printable_and_tables_stay_within_80_columns)
{
	struct random random = random_start();

	for (int round = 0; round < 10; round++) {
		_recording_ struct recording *made =
			random_recording(random_next(&random), 30, true);

		for (int i = 0; i < GROUP_BY_COUNT * (VIEW_PROMETHEUS + 1); i++) {
			struct view view = { .format = i / GROUP_BY_COUNT,
					     .by = i % GROUP_BY_COUNT,
					     .stacks = true,
					     .histograms = true };
			_free_ char *text = render(made, view);
			char *rest = text, *line;

			while ((line = next_line(&rest))) {
				_free_ char *printable = NULL;

				for (char *tab = line;
				     view.format == VIEW_HTML && (tab = strchr(tab, '\t'));)
					*tab = ' ';
				printable = str_printable(line);
				assert_string_equal(line, printable);
				if (view.format == VIEW_TABLE && page_measure(line) > 80)
					fail_msg("too wide: %s", line);
			}
		}
	}
}

TEST(an_earlier_reading_and_what_came_since_add_up_to_the_later_one)
{
	struct random random = random_start();

	for (int round = 0; round < 20; round++) {
		uint64_t seed = random_next(&random);
		_recording_ struct recording *later = random_recording(seed, 60, false),
					     *sum = NULL;
		_cleanup_(recording_list_free) struct recording_list parts = {};

		array_push(&parts, random_recording(seed, 25, false));
		array_push(&parts, recording_since(later, parts.items[0]));
		assert_int_equal(parts.items[1]->total.count, 35 + 4);
		sum = recording_merge(&parts);
		assert_int_equal(sum->origin.duration_ns, later->origin.duration_ns);
		assert_int_equal(sum->lost, later->lost);
		for (size_t i = 0; i < later->locks.count; i++)
			for (size_t step = 0; step < 60; step++)
				assert_int_equal(timeline_at(sum->locks.items[i], step),
						 timeline_at(later->locks.items[i], step));
		for (size_t i = 0; i < later->worst.count; i++)
			assert_int_equal(sum->worst.items[i].start_ns,
					 later->worst.items[i].start_ns);
		for (int by = 0; by < GROUP_BY_COUNT; by++) {
			struct view view = { .format = by == GROUP_BY_LOCK ? VIEW_CSV : VIEW_FOLDED,
					     .by = by };
			_free_ char *expected = render(later, view), *actual = render(sum, view);

			assert_string_equal(actual, expected);
		}
	}
}

TEST(a_file_cut_off_anywhere_is_called_cut_off)
{
	_recording_ struct recording *made = random_recording(1, 1, false);
	_free_ char *file = render(made, (struct view){ .format = VIEW_JSON });

	for (size_t size = 1; size < strlen(file) - 1; size++) {
		_free_ char *piece = xmemdup(file, size);
		struct recording *read = NULL;
		_cleanup_(error_freep) struct error *err = recording_parse(piece, size, &read);

		assert_non_null(err);
		assert_string_equal(err->message, "the file is cut off");
	}
}

/* Checks that no counter is lower than in @seen, replaces @seen, and returns how many there are. */
static size_t check_counters(const struct metrics *metrics, struct map *seen)
{
	_text_ struct text text = {};
	struct map now = {};
	char *rest, *line;

	metrics_render(metrics, &text);
	for (rest = text.data; (line = next_line(&rest));) {
		char *space = strrchr(line, ' ');
		double value = strtod(space, NULL);
		const double *before;

		if (*line == '#')
			continue;
		*space = '\0';
		before = map_get_string(seen, line);
		assert_true(!before || *before <= value);
		assert_null(map_get_string(&now, line));
		*map_slot_string(&now, line) = xmemdup(&value, sizeof(value));
	}
	map_free_values(seen);
	*seen = now;
	return now.count;
}

TEST(series_are_bounded_never_fall_and_make_room_for_a_new_hot_lock)
{
	_cleanup_(metrics_freep) struct metrics *metrics = metrics_new(5, GROUP_BY_LOCK);
	_cleanup_(map_free_values) struct map seen = {};
	const double *hot;

	for (int round = 0; round < 100; round++) {
		_recording_ struct recording *interval = recording_new();

		for (int i = 0; i < 20; i++) {
			_free_ char *name = xasprintf("lock_%d", round * 20 + i);

			add_lock(interval, name, 1000);
		}
		if (round >= 90)
			add_lock(interval, "latecomer[7]", 1000000000);
		recording_finish(interval);
		metrics_add(metrics, interval);
		/* Nine for the machine, and 19 for each of five locks and "other". */
		assert_int_equal(check_counters(metrics, &seen), 9 + 6 * 19);
	}
	hot = map_get_string(
		&seen, "lprobe_lock_wait_seconds_total{lock=\"latecomer[*]\",type=\"mutex\"}");
	assert_true(hot && *hot == 10);
	assert_true(*(double *)map_get_string(&seen, "lprobe_waits_total") == 2010);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_percentile_is_within_one_bucket_of_the_sorted_sample),
		cmocka_unit_test(figures_fit_seven_columns),
		cmocka_unit_test(a_row_keeps_only_the_indexes_that_all_its_waits_share),
		cmocka_unit_test(every_view_is_the_same_after_a_trip_through_a_file),
		cmocka_unit_test(any_name_stays_printable_and_tables_stay_within_80_columns),
		cmocka_unit_test(an_earlier_reading_and_what_came_since_add_up_to_the_later_one),
		cmocka_unit_test(a_file_cut_off_anywhere_is_called_cut_off),
		cmocka_unit_test(series_are_bounded_never_fall_and_make_room_for_a_new_hot_lock),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
