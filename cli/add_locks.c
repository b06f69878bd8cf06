#include "cli/add_locks.h"

#include <string.h>

#include "cli/output.h"
#include "cli/planning.h"
#include "locks/frame_roles.h"
#include "locks/naming/naming.h"
#include "probe/lock_plan.h"

/* Without -n, a longer list is left out. */
#define CALLS_SHOWN 20

const struct option_info locks_options[] = {
	{ "locks", 0, NULL, "time each lock that FUNC, a GLOB, a FILE or all of -m MODULE takes" },
	{},
};

static const char *name_lock(void *namer, struct image *image, struct site site)
{
	return lock_namer_name_call(namer, (struct lock_call){ image, site });
}

struct error *plan_locks(struct plan *plan, const struct args *args, struct target *target,
			 const struct strings *texts)
{
	_cleanup_(lock_namer_freep) struct lock_namer *namer = lock_namer_new(NULL);
	const struct lock_labels labels = { namer, name_lock, inline_wraps_locking };
	uint64_t limit = 0;

	TRY(args_number(args, "max-probes", &limit));
	plan->limit = limit;
	array_for_each(text, texts)
		TRY(plan_add_locks(plan, target, *text, &labels));
	return texts->count ? NULL : plan_add_locks(plan, target, "*", &labels);
}

static int compare_calls(const void *left, const void *right)
{
	const struct probe *a = *(const struct probe *const *)left;
	const struct probe *b = *(const struct probe *const *)right;

	return strcmp(a->symbol, b->symbol) ?: compare_numbers(a->offset, b->offset);
}

static void print_call(const struct probe *probe)
{
	_free_ char *place = probe_place_text(probe), *source = probe_source_text(probe);
	const char *lock = probe->lock.name;

	output_line("  %-46s %-27s %s%s%s%s", place, probe->lock.call ?: "inline unlock",
		    source ?: "", lock && source ? "  " : "", lock ?: "",
		    probe->lock.followed ? "  (followed)" : "");
}

void print_lock_set(const struct plan *plan, const struct planned_event *first, bool dry_run)
{
	const struct planned_event *end = plan->events.items + plan->events.count;
	_array_ ARRAY(const struct probe *) calls = {};
	size_t locks = 0, probes = 0;
	bool is_new = false;

	for (const struct planned_event *event = first;
	     event < end && event->request == first->request; event++) {
		is_new |= event->added;
		probes += event->probes.count;
		array_for_each(probe, &event->probes) {
			is_new |= probe->state == PROBE_PLANNED;
			locks += probe->lock.role == LOCK_ROLE_LOCK;
			if (probe->lock.role == LOCK_ROLE_LOCK ||
			    probe->lock.role == LOCK_ROLE_UNLOCK)
				array_push(&calls, probe);
		}
	}
	output_line("%s %s/%s, %zu lock site%s and %zu unlock site%s, in %zu probes%s",
		    !is_new   ? "Already there:"
		    : dry_run ? "Would add"
			      : "Added",
		    first->group, first->probes.items[0].set, locks, plural(locks),
		    calls.count - locks, plural(calls.count - locks), probes,
		    dry_run || calls.count <= CALLS_SHOWN ? ":" : "; -n lists them.");
	array_sort(&calls, compare_calls);
	if (dry_run || calls.count <= CALLS_SHOWN)
		array_for_each(call, &calls)
			print_call(*call);
}
