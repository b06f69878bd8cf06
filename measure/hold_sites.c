#include "measure/hold_sites.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/record.h"
#include "arch/arch.h"
#include "util/file.h"

const char *hold_probe_refusal(const struct probe *probe)
{
	if (probe->state == PROBE_STALE)
		return probe->stale_reason ?: "it is stale";
	if (!probe->address.value)
		return "its address was hidden; set kernel.kptr_restrict to 1, and add it again";
	return NULL;
}

void site_add_note(struct site_plan *site, char *note)
{
	if (site->note)
		free(note);
	else
		site->note = note;
}

static bool may_sleep(const struct lock_probe *lock)
{
	const struct lock_function *call = lock_function_named(lock->call);

	return !wait_type_has(lock->type, TRAIT_SPINS) || (call && call->flags & ON_RTMUTEX);
}

/* The bits of a lock's first word that keep a newcomer waiting. */
static uint32_t busy_bits(const struct lock_probe *lock, bool realtime)
{
	/* On PREEMPT_RT, all but the raw spinlock are built on an rt_mutex. */
	if (lock->type == WAIT_RTMUTEX || (realtime && may_sleep(lock)))
		return 0;
	if (lock->type == WAIT_MUTEX)
		return ~7U;	     /* the owner, without its flags */
	if (lock->mode == WAIT_READ) /* a writer has it, or somebody is queued */
		return lock->type == WAIT_RWLOCK ? 0x1ff : 0x7;
	return ~0U;
}

static enum point_action action_of(const struct probe *probe)
{
	return probe->lock.role == LOCK_ROLE_LOCK     ? POINT_ACQUIRE
	       : probe->lock.role == LOCK_ROLE_RELOCK ? POINT_REACQUIRE
	       : probe->lock.role == LOCK_ROLE_UNLOCK ? POINT_RELEASE
						      : POINT_PASS;
}

static void describe_point(struct point_plan *point, const struct probe *probe)
{
	const struct arch_register *base = arch_register_named(arch_running(), probe->lock.base);

	point->probe = probe;
	point->shared = (struct hold_point){
		.offset = probe->lock.offset,
		.action = action_of(probe),
		.base = base ? 1 + base->pt_regs_index : 0,
		.sleeps = may_sleep(&probe->lock),
		.reader = probe->lock.mode == WAIT_READ,
	};
}

/* Returns its number. */
static uint32_t add_point(struct hold_plan *plan, struct map *numbers, const struct probe *probe)
{
	uint32_t **number = (uint32_t **)map_slot(numbers, &probe->address, sizeof(probe->address));
	struct point_plan *point;

	if (!*number) {
		*number = xmemdup(&(uint32_t){ plan->points.count }, sizeof(uint32_t));
		array_push(&plan->points, (struct point_plan){});
	}
	point = &plan->points.items[**number];
	point->copies++;
	if (!point->probe || point->shared.action == POINT_PASS ||
	    (point->shared.action == POINT_REACQUIRE && action_of(probe) == POINT_ACQUIRE))
		describe_point(point, probe);
	return **number;
}

static char *probe_key(const char *location, bool is_return)
{
	return xasprintf("%c%s", is_return ? 'r' : 'p', location);
}

/* The kernel may have refused some of the probes that were planned after the call. */
static bool find_ends(struct site_plan *site, const struct map *by_location)
{
	size_t count = site->probe->lock.ends.count;

	for (size_t i = 0; i < count && count <= HOLD_SITE_ENDS; i++) {
		_free_ char *key = probe_key(site->probe->lock.ends.items[i], site->shared.tail);
		struct hold_probe *end = map_get_string(by_location, key);

		if (!end)
			return false;
		site->shared.ends[i] = end->point;
		site->return_probe = site->shared.tail ? end : NULL;
	}
	return count && count <= HOLD_SITE_ENDS;
}

static void add_site(struct hold_plan *plan, uint32_t point, const struct map *by_location,
		     bool realtime)
{
	const struct probe *probe = plan->points.items[point].probe;
	enum lock_action action = probe->lock.action;
	struct site_plan *site;

	plan->points.items[point].shared.site = plan->sites.count;
	site = array_push(&plan->sites, (struct site_plan){ .probe = probe, .point = point });
	site->shared.busy_bits = busy_bits(&probe->lock, realtime);
	site->shared.success = action == LOCK_TRYLOCK	      ? SUCCESS_IF_NOT_ZERO
			       : action == LOCK_INTERRUPTIBLE ? SUCCESS_IF_ZERO
							      : SUCCESS_ALWAYS;
	site->shared.reader = plan->points.items[point].shared.reader;
	site->shared.tail = probe->lock.tail;
	site->shared.endless = !find_ends(site, by_location);
	if (site->shared.endless)
		site->note = xasprintf("%s: no probe can follow the call",
				       action == LOCK_ACQUIRE ? "wait and hold time unknown"
							      : "not counted");
}

void hold_plan_make(struct probe_list *probes, bool realtime, struct hold_plan *plan)
{
	_cleanup_(map_free_values) struct map numbers = {};
	_cleanup_(map_free) struct map by_location = {};

	array_push(&plan->points, (struct point_plan){});
	array_push(&plan->sites, (struct site_plan){});
	array_for_each(probe, probes) {
		const char *reason = probe->set ? hold_probe_refusal(probe) : NULL;

		if (reason && action_of(probe) == POINT_ACQUIRE)
			array_push(
				&plan->sites,
				(struct site_plan){ .probe = probe,
						    .note = xasprintf("not counted: %s", reason) });
		if (probe->set && !reason)
			array_push(&plan->probes,
				   (struct hold_probe){
					   .probe = probe,
					   .point = probe->is_return
							    ? 0
							    : add_point(plan, &numbers, probe) });
	}
	array_for_each(each, &plan->probes) {
		_free_ char *key = probe_key(each->probe->location, each->probe->is_return);

		*map_slot_string(&by_location, key) = each;
	}
	for (uint32_t point = 1; point < plan->points.count; point++)
		if (plan->points.items[point].shared.action == POINT_ACQUIRE)
			add_site(plan, point, &by_location, realtime);
}

void hold_plan_free(struct hold_plan *plan)
{
	array_for_each(site, &plan->sites)
		free(site->note);
	array_free(&plan->probes);
	array_free(&plan->points);
	array_free(&plan->sites);
}

static bool same_function(const char *a, const char *b)
{
	return a && b && symbol_base_length(a) == symbol_base_length(b) &&
	       !strncmp(a, b, symbol_base_length(a));
}

bool site_may_end_at(const struct site_plan *site, const struct probe *release)
{
	const struct probe *acquire = site->probe;

	return acquire && acquire->lock.type == release->lock.type &&
	       acquire->lock.mode == release->lock.mode &&
	       locks_may_be_same(acquire->lock.name, release->lock.name) &&
	       (acquire->lock.escapes || same_function(acquire->symbol, release->symbol));
}

static const char *variable_at(struct session *session, const struct probe *probe, uint64_t address)
{
	struct lock_sample lock = { .key = { .where = address, .class = CLASS_ADDRESS },
				    .address = address };
	struct lock_name name;

	lock.key.type = probe->lock.type;
	name = symbolizer_name_lock(session->symbolizer, &lock);
	return str_equal(name.named_by, "symbol") ? name.name : NULL;
}

/* Where the code does not say, the locks that the site took may all lie in one variable. */
static const char *name_lock(struct session *session, const struct probe *probe,
			     const struct hold_site *counts, struct recording *recording)
{
	_free_ char *low = NULL, *high = NULL;
	const char *first, *last;

	if (probe->lock.name || !counts->lowest_lock)
		return recording_text(recording, probe->lock.name);
	first = variable_at(session, probe, counts->lowest_lock);
	last = variable_at(session, probe, counts->highest_lock);
	if (!first || !last)
		return NULL;
	low = rec_name_without_indexes(first);
	high = rec_name_without_indexes(last);
	return recording_text(recording, str_equal(first, last) ? first
					 : str_equal(low, high) ? low
								: NULL);
}

static uint64_t count_misses(const struct hold_plan *plan, const struct site_plan *site)
{
	const struct hold_probe *returns = site->return_probe;
	uint64_t before = plan->points.items[site->point].missed;
	uint64_t after = returns ? subtract_capped(returns->probe->missed, returns->missed_before)
				 : plan->points.items[site->shared.ends[0]].missed;

	/* Whatever hides a call's first probe mostly hides the second too. */
	return before > after ? before : after;
}

static char *explain_holds(const struct rec_probe *probe, uint64_t unreleased)
{
	if (probe->calls && !probe->hold.count)
		return xstrdup("hold time unknown: no probe saw the same task release the lock");
	if (!unreleased)
		return NULL;
	return xasprintf("the time of %" PRIu64
			 " of its holds is unknown: no probe saw the same task release the lock",
			 unreleased);
}

void site_record(struct session *session, const struct hold_plan *plan,
		 const struct site_plan *site, const struct hold_site *counts,
		 uint64_t usual_cost_ns, struct recording *recording)
{
	const struct probe *place = site->probe;
	_free_ char *event = xasprintf("%s/%s", place->group, place->event), *note = NULL;
	_free_ char *where = xasprintf("%s%s%s+%#" PRIx64, place->module ?: "",
				       place->module ? ":" : "", place->symbol, place->offset);
	struct rec_probe *probe = recording_probe(recording, event, where);

	probe->is_site = true;
	probe->where = recording_frame(
		recording, (struct rec_frame){ place->function ?: place->symbol, place->module,
					       place->file, place->line, place->inlined });
	probe->lock = name_lock(session, place, counts, recording);
	probe->type = wait_type_name(place->lock.type);
	probe->mode = place->lock.mode;
	/* With nothing after the call, each set that probes it counts it. */
	probe->calls += counts->acquisitions /
			(site->shared.endless ? plan->points.items[site->point].copies : 1);
	probe->missed += counts->lost + count_misses(plan, site);
	stats_add_timing(&probe->waits, &counts->waits);
	stats_add_timing(&probe->hold, &counts->holds);
	if (!plan->points.items[site->point].shared.sleeps)
		probe->waits.spin_ns = probe->waits.total_ns;
	probe->has_hold = probe->hold.count || (!probe->calls && !site->note);
	if (probe->hold.count) {
		probe->longest_holder = record_task(recording, &counts->longest_holder);
		probe->cost_ns = counts->cost_ns ?: usual_cost_ns;
	}
	probe->detached = site->too_fast;
	note = explain_holds(probe, counts->unreleased);
	probe->note = recording_text(recording, site->note ?: note);
}
