/* Totals and order. Ties are broken by content, so a recording reads the same after a file. */
#include <string.h>
#include <sys/param.h>

#include "recording/blame.h"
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
	       order_texts(a->name, b->name) ?: order_texts(a->what, b->what);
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

static int compare_blames(const void *left, const void *right)
{
	const struct rec_blame *a = ROW(rec_blame, left), *b = ROW(rec_blame, right);

	return compare_numbers(b->wait_ns, a->wait_ns) ?: order_causes(&a->cause, &b->cause);
}

static int compare_worst(const void *left, const void *right)
{
	const struct rec_worst *a = left, *b = right;

	return compare_numbers(b->wait_ns, a->wait_ns) ?: order_tasks(&a->task, &b->task) ?:
	       (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns) ?:
	       order_texts(a->lock, b->lock);
}

static int compare_others(const void *left, const void *right)
{
	const struct rec_other *a = ROW(rec_other, left), *b = ROW(rec_other, right);

	return compare_numbers(b->wait_ns, a->wait_ns) ?: compare_numbers(a->kind, b->kind) ?:
	       order_texts(a->comm, b->comm) ?: order_frames(&a->where, &b->where) ?:
	       order_stacks(a->stack, b->stack);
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

static void finish_lock(struct recording *recording, struct rec_lock *lock)
{
	divide_blame(recording, lock);
	array_keep_if(blame, &lock->causes, (*blame)->wait_ns);
	array_sort(&lock->causes, compare_blames);
	array_for_each(blame, &lock->causes)
		if ((*blame)->cause.state != REC_UNKNOWN)
			recording->explained_ns =
				add_capped(recording->explained_ns, (*blame)->wait_ns);
	sort_rows(&lock->paths, compare_paths);
	sort_rows(&lock->instances, compare_instances);
	sort_rows(&lock->holders, compare_holders);
	sort_rows(&lock->tasks, compare_waiters);
	sort_rows(&lock->cgroups, compare_cgroups);
	lock->instance_count = MAX(lock->instance_count, lock->instances.count);
}

static void finish_others(struct recording *recording)
{
	uint64_t *sums = recording->other_ns;

	array_keep_if(other, &recording->other_waits, (*other)->wait_ns);
	array_sort(&recording->other_waits, compare_others);
	memset(sums, 0, sizeof(recording->other_ns));
	array_for_each(other, &recording->other_waits)
		sums[(*other)->kind] = add_capped(sums[(*other)->kind], (*other)->wait_ns);
}

void recording_finish(struct recording *recording)
{
	size_t kept = 0;

	stats_free(&recording->total);
	stats_add(&recording->total, &recording->unlisted);
	recording->named_ns = recording->explained_ns = recording->lost = 0;
	array_for_each(row, &recording->locks) {
		struct rec_lock *lock = *row;

		if (is_empty(&lock->waits))
			continue;
		finish_lock(recording, lock);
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
	array_sort(&recording->worst, compare_worst);
	recording->worst.count = MIN(recording->worst.count, REC_WORST_KEPT);
	finish_others(recording);
}
