/* Totals and order. Ties are broken by content, so a recording reads the same after a file. */
#include <sys/param.h>

#include "recording/order.h"

#define ROW(type, pointer) (*(const struct type *const *)(pointer))

static int compare_locks(const void *left, const void *right)
{
	const struct rec_lock *a = ROW(rec_lock, left), *b = ROW(rec_lock, right);

	return order_stats(&a->waits, &b->waits)	  ?: order_texts(a->id.name, b->id.name) ?:
	       order_texts(a->id.type, b->id.type) ?: order_texts(a->id.object, b->id.object);
}

static int compare_paths(const void *left, const void *right)
{
	const struct rec_path *a = ROW(rec_path, left), *b = ROW(rec_path, right);

	return order_stats(&a->waits, &b->waits) ?: order_stacks(a->stack, b->stack) ?:
	       compare_numbers(a->mode, b->mode) ?: order_texts(a->probe, b->probe);
}

static int compare_instances(const void *left, const void *right)
{
	const struct rec_instance *a = ROW(rec_instance, left), *b = ROW(rec_instance, right);

	return order_stats(&a->waits, &b->waits) ?: compare_numbers(a->address, b->address) ?:
	       order_texts(a->name, b->name);
}

static int compare_holders(const void *left, const void *right)
{
	const struct rec_holder *a = ROW(rec_holder, left), *b = ROW(rec_holder, right);

	return order_stats(&a->waits, &b->waits) ?: order_tasks(&a->task, &b->task) ?:
	       order_stacks(a->stack, b->stack);
}

static int compare_waiters(const void *left, const void *right)
{
	const struct rec_waiter *a = ROW(rec_waiter, left), *b = ROW(rec_waiter, right);

	return order_stats(&a->waits, &b->waits) ?: order_tasks(&a->task, &b->task);
}

static int compare_cgroups(const void *left, const void *right)
{
	const struct rec_cgroup *a = ROW(rec_cgroup, left), *b = ROW(rec_cgroup, right);

	return order_stats(&a->waits, &b->waits) ?: order_texts(a->path, b->path);
}

static int compare_probes(const void *left, const void *right)
{
	const struct rec_probe *a = ROW(rec_probe, left), *b = ROW(rec_probe, right);

	return compare_numbers(a->is_site, b->is_site) ?: order_stats(&a->hold, &b->hold) ?:
	       order_stats(&a->waits, &b->waits) ?: order_stats(&a->inside, &b->inside) ?:
	       compare_numbers(b->calls, a->calls) ?: order_texts(a->event, b->event) ?:
	       order_texts(a->place, b->place);
}

static int compare_stuck(const void *left, const void *right)
{
	const struct rec_stuck *a = left, *b = right;

	return compare_numbers(b->wait_ns, a->wait_ns) ?: order_tasks(&a->task, &b->task) ?:
	       order_texts(a->lock, b->lock);
}

/* Sorts a list of rows, and drops those without waits, which come last. */
#define sort_rows(list, compare)                                                            \
	do {                                                                                \
		array_sort(list, compare);                                                  \
		while ((list)->count && is_empty(&(list)->items[(list)->count - 1]->waits)) \
			(list)->count--;                                                    \
	} while (0)

static bool is_empty(const struct stats *waits)
{
	return !waits->count && !waits->total_ns;
}

static void finish_lock(struct rec_lock *lock)
{
	sort_rows(&lock->paths, compare_paths);
	sort_rows(&lock->instances, compare_instances);
	sort_rows(&lock->holders, compare_holders);
	sort_rows(&lock->tasks, compare_waiters);
	sort_rows(&lock->cgroups, compare_cgroups);
	lock->instance_count = MAX(lock->instance_count, lock->instances.count);
}

void recording_finish(struct recording *recording)
{
	size_t kept = 0;

	stats_free(&recording->total);
	stats_add(&recording->total, &recording->unlisted);
	recording->named_ns = recording->lost = 0;
	array_for_each(row, &recording->locks) {
		struct rec_lock *lock = *row;

		if (is_empty(&lock->waits))
			continue;
		finish_lock(lock);
		stats_add(&recording->total, &lock->waits);
		if (rec_lock_is_named(lock))
			recording->named_ns = add_capped(recording->named_ns, lock->waits.total_ns);
		recording->locks.items[kept++] = lock;
	}
	recording->locks.count = kept;
	array_for_each(loss, &recording->losses)
		recording->lost = add_capped(recording->lost, loss->count);
	array_sort(&recording->locks, compare_locks);
	sort_rows(&recording->tasks, compare_waiters);
	sort_rows(&recording->cgroups, compare_cgroups);
	array_sort(&recording->probes, compare_probes);
	array_sort(&recording->stuck, compare_stuck);
}
