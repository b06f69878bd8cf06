#include "analysis/record_split.h"

#include <sys/param.h>

static uint64_t portion(uint64_t whole, uint64_t part, uint64_t of)
{
	return of ? (unsigned __int128)whole * part / of : 0;
}

static struct stats *part_of(struct split *split, uint32_t stack)
{
	struct split_part *part = array_find(each, split, each->stack == stack);

	return &(part ?: array_push(split, (struct split_part){ .stack = stack }))->waits;
}

/* A task's own samples; or for a @tid of 0 its process's, which say nothing of single waits. */
static void choose_samples(const struct task_waits *task, const struct program_samples *all,
			   struct program_samples *chosen)
{
	array_for_each(sample, all) {
		if (sample->pid != task->pid || (task->tid && sample->tid != task->tid))
			continue;
		array_push(chosen, *sample)->waits = task->tid ? sample->waits : 0;
	}
}

/* One for each task that has samples, and one with a @tid of 0 for the rest of each process. */
static void group_tasks(const struct task_waits_list *tasks, const struct program_samples *samples,
			struct map *groups)
{
	_cleanup_(map_free) struct map sampled = {};

	array_for_each(sample, samples) {
		map_add(&sampled, (uint32_t[]){ sample->pid, sample->tid }, sizeof(uint32_t[2]));
		map_add(&sampled, (uint32_t[]){ sample->pid, 0 }, sizeof(uint32_t[2]));
	}
	array_for_each(task, tasks) {
		uint32_t key[] = { task->pid, task->tid };
		struct task_waits *group;

		if (!map_find(&sampled, key, sizeof(key)))
			key[1] = 0;
		if (!map_find(&sampled, key, sizeof(key)))
			continue;
		group = map_get_or_new(groups, key, sizeof(key), sizeof(*group));
		group->pid = key[0];
		group->tid = key[1];
		stats_add_sums(&group->waits, &task->waits);
	}
}

/* Deals out what is left, so that rounding loses nothing. */
static void split_task(const struct stats *waits, const struct program_samples *samples,
		       struct split *split)
{
	struct program_sample rest = {};
	struct stats left = *waits;
	uint64_t unmet;

	array_for_each(sample, samples) {
		rest.waits += sample->waits;
		rest.ns += sample->ns;
		rest.brief_ns += sample->brief_ns;
	}
	if (samples->count > 1 || rest.waits < waits->count)
		split->estimated_waits += waits->count;
	unmet = subtract_capped(waits->count, rest.waits);
	array_for_each(sample, samples) {
		uint64_t more = rest.brief_ns ? portion(unmet, sample->brief_ns, rest.brief_ns)
					      : portion(unmet, sample->ns, rest.ns);
		struct stats part = { .count = MIN(left.count, sample->waits + more),
				      .max_ns = waits->max_ns };

		unmet -= more;
		rest.brief_ns -= sample->brief_ns;
		/* Time goes with waits: the last stack that has any takes the rest of it. */
		if (part.count) {
			part.total_ns = part.count == left.count
						? left.total_ns
						: portion(left.total_ns, sample->ns, rest.ns);
			part.spin_ns = portion(left.spin_ns, part.total_ns, left.total_ns);
			part.max_ns = MIN(part.max_ns, part.total_ns);
			stats_add_sums(part_of(split, sample->stack), &part);
		}
		rest.ns -= sample->ns;
		left.count -= part.count;
		left.total_ns -= part.total_ns;
		left.spin_ns -= part.spin_ns;
	}
}

static int compare_means(const void *a, const void *b)
{
	const struct stats *first = &((const struct split_part *)a)->waits,
			   *second = &((const struct split_part *)b)->waits;

	return compare_numbers(second->total_ns / MAX(second->count, 1),
			       first->total_ns / MAX(first->count, 1));
}

/* The longest waits go to the parts whose waits are longest on average. */
static void deal_histogram(const struct stats *row, struct split *split)
{
	size_t at = row->buckets.count;
	uint64_t in_bucket = 0;

	array_sort(split, compare_means);
	array_for_each(part, split) {
		for (uint64_t wanted = part->waits.count, taken; wanted && (in_bucket || at);
		     wanted -= taken, in_bucket -= taken) {
			in_bucket = in_bucket ?: row->buckets.items[--at].count;
			taken = MIN(wanted, in_bucket);
			if (wanted == part->waits.count && part != split->items)
				part->waits.max_ns =
					MIN(part->waits.max_ns, row->buckets.items[at].high_ns - 1);
			stats_add_bucket(&part->waits, row->buckets.items[at].low_ns,
					 row->buckets.items[at].high_ns, taken);
		}
	}
	split->items[0].waits.max_ns = row->max_ns;
}

void split_waits(const struct stats *row, const struct task_waits_list *tasks,
		 const struct program_samples *samples, struct split *split)
{
	struct stats left = { row->count, row->total_ns, row->spin_ns, .max_ns = row->max_ns };
	_cleanup_(map_free_values) struct map groups = {};

	group_tasks(tasks, samples, &groups);
	map_for_each(entry, &groups) {
		const struct task_waits *task = entry->value;
		_array_ struct program_samples chosen = {};
		/* The tables are read while they count, so a task may be ahead of its row. */
		struct stats waits = { MIN(task->waits.count, left.count),
				       MIN(task->waits.total_ns, left.total_ns),
				       .max_ns = MIN(task->waits.max_ns, row->max_ns) };

		choose_samples(task, samples, &chosen);
		if (!waits.count || !waits.total_ns)
			continue;
		waits.spin_ns = MIN(MIN(task->waits.spin_ns, left.spin_ns), waits.total_ns);
		split_task(&waits, &chosen, split);
		left.count -= waits.count;
		left.total_ns -= waits.total_ns;
		left.spin_ns -= waits.spin_ns;
	}
	stats_add_sums(left.count || !split->count ? part_of(split, 0) : &split->items[0].waits,
		       &(struct stats){ left.count, left.total_ns, left.spin_ns,
					.max_ns = MIN(left.max_ns, left.total_ns) });
	deal_histogram(row, split);
}

void split_free(struct split *split)
{
	array_for_each(part, split)
		stats_free(&part->waits);
	array_free(split);
}
