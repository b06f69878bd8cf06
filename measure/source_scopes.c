/* Each event placed with `add` is a scope: its calls, the time inside, and the waits beneath it. */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "bpf/attach.h"
#include "bpf/fexit.h"
#include "measure/source.h"
#include "measure/uprobe_guard.h"
#include "measure/user_calls.h"
#include "probe/registry.h"
#include "probe/user_file.h"
#include "util/format.h"
#include "util/interrupt.h"
#include "util/log.h"

struct scope {
	uint32_t id;
	char *event; /* GROUP/EVENT */
	struct probe *places;
	size_t place_count, timed_count;
	struct descriptor_list fds;	     /* of all that is attached, entries after exits */
	struct probe_list helpers;	     /* its temporary probes */
	uint64_t hits_before, missed_before; /* the kernel's counts, when it was attached */
	uint64_t missed, missed_exits;
	struct rate_watch rate;
	struct uprobe_guard *guard; /* for one in a program */
	bool attached, too_fast;
	char *note;
};

struct scopes {
	ARRAY_OF(struct scope);
	uint32_t epoch;		       /* of the modules, when they were last checked */
	struct user_calls *user_calls; /* NULL unless a scope in a program is timed */
};

static bool is_timed(const struct probe *place)
{
	return place->call_entry && !place->is_return && place->state != PROBE_STALE;
}

static bool is_timed_in_program(const struct scope *scope)
{
	return scope->timed_count && scope->places->kind == UPROBE;
}

static struct error *prepare(struct session *session, void **state)
{
	struct scopes *scopes = NULL;
	struct scope *scope = NULL;

	array_for_each(place, &session->probes) {
		if (place->set)
			continue;
		if (!scopes)
			*state = scopes = xcalloc(1, sizeof(*scopes));
		if (!scope || !probe_same_event(scope->places, place)) {
			scope = array_push(
				scopes,
				(struct scope){
					.id = aggregator_add_scope(session->aggregator),
					.event = xasprintf("%s/%s", place->group, place->event),
					.places = place,
				});
			while (session->scope_events.count <= scope->id)
				array_push(&session->scope_events, NULL);
			session->scope_events.items[scope->id] = scope->event;
		}
		scope->place_count++;
		scope->timed_count += is_timed(place);
	}
	if (!scopes)
		return NULL;
	use_program(session->skeleton->progs.lp_scope_enter);
	use_program(session->skeleton->progs.lp_scope_exit);
	array_for_each(each, scopes) {
		if (is_timed_in_program(each) && !scopes->user_calls)
			scopes->user_calls = user_calls_new(session);
		if (each->places->kind == UPROBE)
			each->guard = session_uprobe_guard(session);
	}
	return NULL;
}

static struct error *attach_copy(struct session *session, struct scope *scope,
				 const struct probe *probe, struct program_copy copy)
{
	int program, fd;
	uint64_t id;

	copy.scope = scope->id;
	TRY(tracefs_event_id(session->tracefs, probe->group, probe->event, &id));
	TRY(aggregator_copy_program(session->aggregator, &copy, &program));
	TRY(program_attach_event(program, id, &fd));
	array_push(&scope->fds, fd);
	return NULL;
}

/* A kprobe of this run's own at @place: for its return, or its entry once more. */
static struct error *attach_helper(struct session *session, struct scope *scope,
				   const struct probe *place, bool is_exit)
{
	struct probe *helper = array_push(
		&scope->helpers,
		(struct probe){ .event = xasprintf("%s_%u_%zu", is_exit ? "exit" : "entry",
						   scope->id, scope->helpers.count),
				.is_return = is_exit,
				.return_slots = is_exit ? RETURN_SLOTS_MAX : 0,
				.location = xstrdup(place->location) });

	TRY(temp_probes_place(session->temp_probes, helper));
	return attach_copy(session, scope, helper,
			   (struct program_copy){ is_exit ? session->skeleton->progs.lp_scope_exit
							  : session->skeleton->progs.lp_scope_enter,
						  .action = SCOPE_TIME });
}

/* The probes of a scope that mean the same share an event. */
static struct probe call_event(struct session *session, const struct scope *scope, uint32_t events)
{
	return (struct probe){ .kind = UPROBE,
			       .group = xstrdup(temp_probes_group(session->temp_probes)),
			       .event = xasprintf("call_%u_%u", scope->id, events) };
}

/* Adds the meaning of each to the set @meanings. */
static struct error *place_call_probes(struct session *session, const struct scope *scope,
				       const struct call_probe_list *probes, struct map *meanings)
{
	array_for_each(each, probes) {
		_cleanup_(probe_free) struct probe probe = call_event(session, scope, each->events);
		struct error *err;

		probe.location = xstrdup(each->location);
		err = temp_probes_place(session->temp_probes, &probe);
		if (err && err->errnum != EEXIST) /* two of its functions may jump to one */
			return err;
		error_free(err);
		map_add(meanings, &each->events, sizeof(each->events));
	}
	return NULL;
}

static struct error *attach_user_timing(struct session *session, struct user_calls *calls,
					struct scope *scope)
{
	_cleanup_(map_free) struct map meanings = {};

	for (size_t i = 0; i < scope->place_count; i++) {
		_cleanup_(call_probes_free) struct call_probe_list probes = {};

		if (!is_timed(&scope->places[i]))
			continue;
		TRY(user_calls_plan(calls, scope->id, &scope->places[i], &probes));
		TRY(place_call_probes(session, scope, &probes, &meanings));
	}
	map_for_each(meaning, &meanings) {
		uint32_t events = *(const uint32_t *)meaning->key;
		_cleanup_(probe_free) struct probe event = call_event(session, scope, events);

		TRY(attach_copy(session, scope, &event,
				(struct program_copy){ session->skeleton->progs.lp_user_call,
						       .action = events }));
	}
	return NULL;
}

/* fexit finds its function by name, so the name must be the only one. */
static struct error *attach_fexit(struct session *session, struct scope *scope,
				  const struct probe *place)
{
	struct kernel *kernel = session_kernel(session);
	_array_ struct ksym_list namesakes = {};
	int fd;

	if (place->symbol)
		kallsyms_named(kernel_kallsyms(kernel), place->symbol, &namesakes);
	if (namesakes.count != 1)
		return error_new(ERROR_NOT_FOUND, "%s has no name of its own", place->location);
	TRY(fexit_attach(
		session->aggregator,
		(struct program_copy){ session->skeleton->progs.lp_scope_exit, .scope = scope->id },
		(struct fexit_target){ kernel_btf(kernel), place->module, place->symbol }, &fd));
	array_push(&scope->fds, fd);
	return NULL;
}

static struct error *attach_kernel_timing(struct session *session, struct scope *scope)
{
	for (const struct probe *place = scope->places; place < scope->places + scope->place_count;
	     place++) {
		if (!is_timed(place))
			continue;
		if (error_ignore(attach_fexit(session, scope, place)))
			TRY(attach_helper(session, scope, place, true));
		/* The event also has places without an exit, and cannot tell which one was hit. */
		if (scope->timed_count < scope->place_count)
			TRY(attach_helper(session, scope, place, false));
	}
	return NULL;
}

static void close_all(struct scope *scope)
{
	while (scope->fds.count) {
		int fd = scope->fds.items[--scope->fds.count];

		if (scope->guard)
			uprobe_guard_close(scope->guard, fd);
		else
			close(fd);
	}
	scope->attached = false;
}

static void set_note(struct scope *scope, char *note)
{
	free(scope->note);
	scope->note = note;
}

static const struct probe *stale_place(const struct scope *scope)
{
	for (size_t i = 0; i < scope->place_count; i++)
		if (scope->places[i].state == PROBE_STALE)
			return &scope->places[i];
	return NULL;
}

static void read_counts(const struct scope *scope, uint64_t *hits, uint64_t *missed)
{
	*hits = *missed = 0;
	for (size_t i = 0; i < scope->place_count; i++) {
		*hits += scope->places[i].hits;
		*missed += scope->places[i].missed;
	}
}

static struct error *check_arming(const struct scope *scope)
{
	for (size_t i = 0; scope->guard && i < scope->place_count; i++) {
		_cleanup_(user_file_close) struct user_file file = { .fd = -1 };

		/* A probe that another tool placed may be in a file that cannot be found. */
		if (!error_ignore(uprobe_open_file(&scope->places[i], &file)))
			TRY(uprobe_guard_check(scope->guard, file.fd));
	}
	return NULL;
}

static void attach_scope(struct session *session, struct user_calls *calls, struct scope *scope)
{
	const struct probe *stale = stale_place(scope);
	struct program_copy entry = { session->skeleton->progs.lp_scope_enter,
				      .action = SCOPE_COUNT };
	struct error *err;

	if (stale) {
		set_note(scope, xasprintf("not counted: %s", stale->stale_reason ?: "it is stale"));
		return;
	}
	err = check_arming(scope);
	if (err) {
		set_note(scope, xasprintf("not counted: %s", err->message));
		error_free(err);
		return;
	}
	err = is_timed_in_program(scope) ? attach_user_timing(session, calls, scope)
					 : attach_kernel_timing(session, scope);
	if (err) {
		close_all(scope);
		scope->timed_count = 0;
		set_note(scope, xasprintf("no time inside: %s", err->message));
		error_free(err);
	} else if (scope->timed_count == scope->place_count) {
		entry.action |= is_timed_in_program(scope) ? 0 : SCOPE_TIME;
	} else if (scope->timed_count) {
		set_note(scope, xstrdup("the time inside leaves out its inlined copies"));
	}
	err = attach_copy(session, scope, scope->places, entry);
	if (err) {
		close_all(scope);
		set_note(scope, xasprintf("not counted: %s", err->message));
		error_free(err);
		return;
	}
	scope->attached = true;
	temp_probes_note_reader(session->temp_probes, scope->places);
}

/* A probe that cannot be read is reported, and does not keep the others from being measured. */
static struct error *attach(struct session *session, void *state)
{
	struct scopes *scopes = state;

	array_for_each(scope, scopes) {
		TRY(interrupt_check());
		attach_scope(session, scopes->user_calls, scope);
		if (!scope->attached)
			log_warning("%s is %s", scope->event, scope->note);
	}
	if (scopes->user_calls)
		user_calls_close_file(scopes->user_calls);
	/* The kernel's count is read last here, and first later, so that no race looks like a miss.
	 */
	array_for_each(scope, scopes)
		scope->hits_before = scope_sum(session->aggregator, scope->id).hits;
	TRY(registry_refresh_counts(session->tracefs, &session->probes));
	array_for_each(scope, scopes) {
		uint64_t hits;

		read_counts(scope, &hits, &scope->missed_before);
		scope->hits_before = hits - scope->hits_before;
	}
	return NULL;
}

/* While another BPF program runs on a CPU, the kernel counts a hit there but does not run ours. */
static void update_misses(struct session *session, struct scopes *scopes)
{
	_cleanup_(probe_list_free) struct probe_list helpers = {};
	const struct probe *helper;

	array_for_each(scope, scopes)
		array_for_each(probe, &scope->helpers)
			array_push(&helpers, probe_copy(probe));
	error_ignore(registry_refresh_counts(session->tracefs, &session->probes));
	if (helpers.count)
		error_ignore(registry_refresh_counts(session->tracefs, &helpers));
	helper = helpers.items;
	array_for_each(scope, scopes) {
		uint64_t hits, missed;

		scope->missed_exits = 0;
		for (size_t i = 0; i < scope->helpers.count; i++)
			scope->missed_exits += helper++->missed;
		if (!scope->attached)
			continue;
		read_counts(scope, &hits, &missed);
		scope->missed = subtract_capped(missed, scope->missed_before) +
				subtract_capped(subtract_capped(hits, scope->hits_before),
						scope_sum(session->aggregator, scope->id).hits);
	}
}

static void note_stale_scopes(struct session *session, struct scopes *scopes)
{
	registry_check_stale(session_kernel(session), &session->probes);
	array_for_each(scope, scopes) {
		const struct probe *stale = stale_place(scope);

		if (!scope->attached || !stale)
			continue;
		close_all(scope);
		set_note(scope,
			 xasprintf("stopped counting: %s", stale->stale_reason ?: "it is stale"));
	}
}

static void tick(struct session *session, void *state)
{
	uint32_t epoch = aggregator_memory(session->aggregator)->globals->epoch;
	struct scopes *scopes = state;

	array_for_each(scope, scopes) {
		uint64_t rate = session_rate_exceeded(
			session, &scope->rate,
			scope_sum(session->aggregator, scope->id).hits +
				user_calls_stray_hits(scopes->user_calls, scope->id));

		if (!scope->attached || !rate)
			continue;
		update_misses(session, scopes);
		close_all(scope);
		scope->too_fast = true;
		set_note(scope, xasprintf("detached at %s hits a second; --max-rate is %" PRIu64,
					  format_count(rate).text, session->options->max_rate));
		log_warning("%s was %s", scope->event, scope->note);
	}
	if (scopes->epoch != epoch) {
		scopes->epoch = epoch;
		session_follow_modules(session);
		note_stale_scopes(session, scopes);
	}
}

static void detach(struct session *session, void *state)
{
	struct scopes *scopes = state;

	if (session->stop_ns) {
		user_calls_stop(scopes->user_calls);
		update_misses(session, scopes);
		session_follow_modules(session);
		note_stale_scopes(session, scopes);
	}
	array_for_each(scope, scopes)
		close_all(scope);
}

static void record_user_times(const struct user_calls *calls, const struct scope *scope,
			      struct recording *recording)
{
	struct rec_probe *probe = recording_probe(recording, scope->event, NULL);
	_strings_ struct strings notes = {};
	_free_ char *note = NULL;
	struct call_times times;

	if (scope->note)
		strings_add(&notes, scope->note);
	times = user_calls_times(calls, scope->id, &notes);
	note = notes.count ? strings_join(&notes, "; ") : NULL;
	probe->missed += times.untimed;
	probe->has_inside = times.known;
	stats_free(&probe->inside);
	probe->inside = times.inside;
	probe->note = recording_text(recording, note);
}

static void record_scope(struct session *session, const struct scope *scope,
			 const struct scope_state *counts, struct recording *recording)
{
	struct rec_probe *probe = recording_probe(recording, scope->event, NULL);
	const struct probe *place = scope->places;
	uint64_t untimed = counts->untimed_calls > scope->missed_exits ? counts->untimed_calls
								       : scope->missed_exits;

	probe->where = recording_frame(
		recording, (struct rec_frame){ place->function ?: place->symbol,
					       place->module ?: place->binary, place->file,
					       place->line, place->inlined });
	/* Nobody knows whether a missed call would have passed the filters. */
	probe->calls = counts->calls + (session_filters_tasks(session) ? 0 : scope->missed);
	probe->missed = scope->missed + untimed;
	probe->has_inside = scope->timed_count;
	stats_add_timing(&probe->inside, &counts->inside);
	probe->detached = scope->too_fast;
	probe->note = recording_text(recording, scope->note);
}

static void record(struct session *session, void *state, const struct snapshot *snapshot,
		   struct recording *recording)
{
	struct scopes *scopes = state;

	if (!session->stop_ns)
		update_misses(session, scopes);
	array_for_each(scope, scopes) {
		record_scope(session, scope, &snapshot->scopes.items[scope->id], recording);
		if (is_timed_in_program(scope))
			record_user_times(scopes->user_calls, scope, recording);
	}
}

static void free_scopes(void *state)
{
	struct scopes *scopes = state;

	array_for_each(scope, scopes) {
		array_free(&scope->fds);
		probe_list_free(&scope->helpers);
		free(scope->event);
		free(scope->note);
	}
	user_calls_free(scopes->user_calls);
	array_free(scopes);
	free(scopes);
}

const struct source_ops scope_source = {
	.prepare = prepare,
	.attach = attach,
	.tick = tick,
	.detach = detach,
	.record = record,
	.free = free_scopes,
};
