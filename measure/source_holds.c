/* The sets that `add --locks` placed: attaching them, and detaching the sites that are too busy. */
#include <bpf/bpf.h>
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "bpf/attach.h"
#include "measure/hold_sites.h"
#include "probe/registry.h"
#include "probe/slow_paths.h"
#include "util/format.h"
#include "util/interrupt.h"
#include "util/log.h"

/* How many tasks may have called a site, at --map-scale 1. */
#define HOLD_TASKS 16384

struct hold_event {
	struct hold_probe *probes;
	size_t count;
	int fd;
	bool has_drops; /* that are still attached */
};

struct holds {
	struct hold_plan plan;
	struct {
		ARRAY_OF(struct hold_event);
	} events;
	struct hold_point *points;
	struct hold_site *sites;
	uint32_t epoch; /* of the modules, when they were last checked */
	unsigned int stand_ins;
};

static void group_events(struct holds *holds)
{
	struct hold_event *event = NULL;

	array_for_each(each, &holds->plan.probes) {
		if (!event || !probe_same_event(event->probes->probe, each->probe))
			event = array_push(&holds->events, (struct hold_event){ each, .fd = -1 });
		event->count++;
	}
}

static void use_programs(struct session *session, const struct hold_plan *plan)
{
	struct lprobe *skeleton = session->skeleton;
	const struct ksym *unlock =
		kallsyms_unique(kernel_kallsyms(session_kernel(session)), NULL, "mutex_unlock");

	use_program(skeleton->progs.lp_hold);
	use_program(skeleton->progs.lp_hold_return);
	use_program(skeleton->progs.lp_hold_exit);
	use_map(skeleton->maps.hold_points, plan->points.count);
	use_map(skeleton->maps.hold_addresses, plan->points.count);
	use_map(skeleton->maps.hold_sites, plan->sites.count);
	use_map(skeleton->maps.hold_contexts, HOLD_TASKS * session->map_scale);
	use_map(skeleton->maps.hold_releases, 0);
	skeleton->rodata->hold_unlock_frame = unlock ? unlock->address.value + 1 : 0;
	array_for_each(point, &plan->points)
		if (point->shared.action == POINT_RELEASE && !point->shared.sleeps &&
		    !session->options->no_holders)
			skeleton->rodata->settings.spin_holders = true;
}

static struct error *prepare(struct session *session, void **state)
{
	struct holds *holds = NULL;

	array_for_each(probe, &session->probes)
		if (probe->set && !holds)
			*state = holds = xcalloc(1, sizeof(*holds));
	if (!holds)
		return NULL;
	hold_plan_make(&session->probes, kernel_is_realtime(session_kernel(session)), &holds->plan);
	group_events(holds);
	use_programs(session, &holds->plan);
	return NULL;
}

static struct error *fill_maps(struct session *session, struct holds *holds)
{
	int addresses = bpf_map__fd(session->skeleton->maps.hold_addresses);

	TRY(aggregator_map_array(session->aggregator, session->skeleton->maps.hold_points,
				 (void **)&holds->points));
	TRY(aggregator_map_array(session->aggregator, session->skeleton->maps.hold_sites,
				 (void **)&holds->sites));
	for (size_t i = 1; i < holds->plan.sites.count; i++)
		holds->sites[i] = holds->plan.sites.items[i].shared;
	for (uint32_t i = 1; i < holds->plan.points.count; i++) {
		const struct point_plan *point = &holds->plan.points.items[i];

		holds->points[i] = point->shared;
		if (bpf_map_update_elem(addresses, &point->probe->address.value, &i, BPF_ANY))
			return error_errno(errno, "cannot list the lock sites for BPF");
	}
	return NULL;
}

static struct error *attach_event(struct session *session, const struct probe *probe, int *fd)
{
	const struct bpf_program *program = probe->is_return
						    ? session->skeleton->progs.lp_hold_return
						    : session->skeleton->progs.lp_hold;
	uint64_t id;

	TRY(tracefs_event_id(session->tracefs, probe->group, probe->event, &id));
	return program_attach_event(bpf_program__fd(program), id, fd);
}

static void close_event(struct hold_event *event)
{
	close_descriptor(&event->fd);
	event->fd = -1;
}

/* What the kernel counted and BPF did not: hits while another program or probe ran on the CPU. */
static void update_misses(struct session *session, struct holds *holds)
{
	_free_ uint64_t *hits = xcalloc(holds->plan.points.count, sizeof(*hits));

	error_ignore(registry_refresh_counts(session->tracefs, &session->probes));
	array_for_each(each, &holds->plan.probes)
		hits[each->point] += subtract_capped(each->probe->hits, each->hits_before) +
				     subtract_capped(each->probe->missed, each->missed_before);
	for (size_t i = 1; i < holds->plan.points.count; i++) {
		struct point_plan *point = &holds->plan.points.items[i];
		uint64_t missed =
			subtract_capped(hits[i], holds->points[i].hits - point->hits_before);

		/* A stand-in's hits are in BPF's count alone, and must not undo earlier misses. */
		if (missed / point->copies > point->missed)
			point->missed = missed / point->copies;
	}
}

static void drop_probe(struct holds *holds, struct hold_probe *probe)
{
	array_for_each(event, &holds->events)
		if (!probe->dropped && probe >= event->probes &&
		    probe < event->probes + event->count)
			event->has_drops = true;
	probe->dropped = true;
}

static bool site_uses(const struct site_plan *site, uint32_t point)
{
	for (size_t i = 0; i < HOLD_SITE_ENDS; i++)
		if (site->shared.ends[i] == point)
			return true;
	return site->point == point;
}

/* Stops counting at a point, or with 0 at a return probe, and tells the sites that need it. */
static void give_up(struct holds *holds, uint32_t point, struct hold_probe *return_probe,
		    const char *note, bool too_fast)
{
	const struct point_plan *plan = &holds->plan.points.items[point];

	for (size_t i = 1; i < holds->plan.sites.count; i++) {
		struct site_plan *site = &holds->plan.sites.items[i];

		if (point ? site_uses(site, point) : site->return_probe == return_probe) {
			free(site->note);
			site->note = xstrdup(note);
			site->too_fast |= too_fast;
			holds->sites[i].off = true;
		} else if (plan->shared.action == POINT_RELEASE &&
			   site_may_end_at(site, plan->probe)) {
			holds->sites[i].untimed = true;
			site_add_note(site,
				      xasprintf("later holds are not timed: an unlock in %s was %s",
						plan->probe->symbol, note));
		}
	}
	holds->points[point].off = point != 0;
	array_for_each(each, &holds->plan.probes)
		if (point ? each->point == point : each == return_probe)
			drop_probe(holds, each);
}

static void give_up_event(struct holds *holds, struct hold_event *event, const char *why)
{
	_free_ char *note = xasprintf("no longer counted: %s", why);

	log_warning("%s/%s is %s", event->probes->probe->group, event->probes->probe->event, note);
	for (struct hold_probe *each = event->probes; each < event->probes + event->count; each++)
		if (!each->dropped)
			give_up(holds, each->point, each, note, false);
	close_event(event);
}

static struct error *attach(struct session *session, void *state)
{
	struct holds *holds = state;

	TRY(fill_maps(session, holds));
	TRY(session_attach(session, session->skeleton->progs.lp_hold_exit));
	array_for_each(probe, &session->probes)
		if (probe->set && hold_probe_refusal(probe)) {
			log_warning("%s/%s is not counted: %s", probe->group, probe->set,
				    hold_probe_refusal(probe));
			break;
		}
	array_for_each(event, &holds->events) {
		_cleanup_(error_freep) struct error *err =
			attach_event(session, event->probes->probe, &event->fd);

		TRY(interrupt_check());
		if (err)
			give_up_event(holds, event, err->message);
		else
			temp_probes_note_reader(session->temp_probes, event->probes->probe);
	}
	/* The kernel's count is read last here, and first later: no race looks like a miss. */
	for (size_t i = 0; i < holds->plan.points.count; i++)
		holds->plan.points.items[i].hits_before = holds->points[i].hits;
	TRY(registry_refresh_counts(session->tracefs, &session->probes));
	array_for_each(each, &holds->plan.probes) {
		each->hits_before = each->rate.hits = each->probe->hits;
		each->missed_before = each->probe->missed;
	}
	for (size_t i = 0; i < holds->plan.points.count; i++)
		holds->plan.points.items[i].rate.hits =
			holds->points[i].hits / (holds->plan.points.items[i].copies ?: 1);
	return NULL;
}

/*
 * The kernel switches an event on and off as a whole. So the probes that are to stay are placed
 * again, in an event of this run's own, which is attached before the old one is let go.
 */
static struct error *attach_stand_in(struct session *session, struct holds *holds,
				     struct hold_event *event)
{
	_free_ char *name = xasprintf("locks_%u", holds->stand_ins++);
	_cleanup_(probe_free) struct probe last = {};
	int fd = -1;

	for (struct hold_probe *each = event->probes; each < event->probes + event->count; each++) {
		char *location;

		if (each->dropped)
			continue;
		location = each->point ? location_of_address(session_kernel(session),
							     each->probe->address)
				       : NULL;
		probe_free(&last);
		last = (struct probe){ .event = xstrdup(name),
				       .is_return = each->probe->is_return,
				       .return_slots = each->probe->return_slots,
				       .location = location ?: xstrdup(each->probe->location) };
		TRY(temp_probes_place(session->temp_probes, &last));
	}
	if (last.event)
		TRY(attach_event(session, &last, &fd));
	close_event(event);
	event->fd = fd;
	return NULL;
}

static void apply_drops(struct session *session, struct holds *holds)
{
	array_for_each(event, &holds->events) {
		_cleanup_(error_freep) struct error *err = NULL;

		if (!event->has_drops || event->fd < 0)
			continue;
		update_misses(session, holds);
		err = attach_stand_in(session, holds, event);
		if (err)
			give_up_event(holds, event, err->message);
		event->has_drops = false;
	}
}

static void detach_too_fast(struct session *session, struct holds *holds, uint32_t point,
			    struct hold_probe *return_probe, uint64_t rate)
{
	const struct probe *probe =
		point ? holds->plan.points.items[point].probe : return_probe->probe;
	_free_ char *note = xasprintf("detached at %s hits a second; --max-rate is %" PRIu64,
				      format_count(rate).text, session->options->max_rate);

	if (!point || holds->points[point].action != POINT_PASS)
		log_warning("%s/%s at %s+%" PRIu64 " was %s", probe->group, probe->set,
			    probe->symbol, probe->offset, note);
	give_up(holds, point, return_probe, note, true);
}

/* BPF cannot tell return probes apart, so the kernel is asked when together they are too fast. */
static void check_return_rates(struct session *session, struct holds *holds)
{
	error_ignore(registry_refresh_counts(session->tracefs, &session->probes));
	array_for_each(each, &holds->plan.probes) {
		uint64_t rate =
			each->point || each->dropped
				? 0
				: session_rate_exceeded(session, &each->rate, each->probe->hits);

		if (rate)
			detach_too_fast(session, holds, 0, each, rate);
	}
}

static void check_rates(struct session *session, struct holds *holds)
{
	for (uint32_t i = 0; i < holds->plan.points.count; i++) {
		struct point_plan *point = &holds->plan.points.items[i];
		uint64_t rate = session_rate_exceeded(session, &point->rate,
						      holds->points[i].hits / (point->copies ?: 1));

		if (rate && !i)
			check_return_rates(session, holds);
		else if (rate && !holds->points[i].off)
			detach_too_fast(session, holds, i, NULL, rate);
	}
}

/* A module that comes back is at other addresses, even if it is the same build. */
static void check_modules(struct session *session, struct holds *holds)
{
	array_for_each(event, &holds->events) {
		for (size_t i = 0; event->fd >= 0 && i < event->count; i++) {
			const struct probe *probe = event->probes[i].probe;
			struct module *module =
				kernel_module(session_kernel(session), probe->module);
			_free_ char *why = NULL;

			if (!probe->module || (module && module_load_id(module) == probe->load_id))
				continue;
			why = xasprintf("%s was unloaded", probe->module);
			give_up_event(holds, event, why);
		}
	}
}

static void tick(struct session *session, void *state)
{
	uint32_t epoch = aggregator_memory(session->aggregator)->globals->epoch;
	struct holds *holds = state;

	if (holds->epoch != epoch) {
		holds->epoch = epoch;
		session_follow_modules(session);
		check_modules(session, holds);
	}
	check_rates(session, holds);
	apply_drops(session, holds);
}

static void detach(struct session *session, void *state)
{
	struct holds *holds = state;

	if (session->stop_ns && holds->points) {
		update_misses(session, holds);
		session_follow_modules(session);
		check_modules(session, holds);
	}
	array_for_each(event, &holds->events)
		close_event(event);
}

static void record(struct session *session, void *state, _unused_ const struct snapshot *snapshot,
		   struct recording *recording)
{
	struct holds *holds = state;
	uint64_t cost_ns = 0, most = 0;

	if (!session->stop_ns)
		update_misses(session, holds);
	/* The site that most often went straight through knows best what the probes cost. */
	for (size_t i = 1; i < holds->plan.sites.count; i++) {
		const struct hold_site *site = &holds->sites[i];
		uint64_t free_calls =
			subtract_capped(site->acquisitions, timing_count(&site->waits));

		if (site->cost_ns && free_calls > most) {
			most = free_calls;
			cost_ns = site->cost_ns;
		}
	}
	for (size_t i = 1; i < holds->plan.sites.count; i++)
		site_record(session, &holds->plan, &holds->plan.sites.items[i], &holds->sites[i],
			    cost_ns, recording);
}

static void free_holds(void *state)
{
	struct holds *holds = state;

	hold_plan_free(&holds->plan);
	array_free(&holds->events);
	free(holds);
}

const struct source_ops hold_source = {
	.prepare = prepare,
	.attach = attach,
	.tick = tick,
	.detach = detach,
	.record = record,
	.free = free_holds,
};
