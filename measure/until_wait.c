#include "measure/until_wait.h"

#include <sys/param.h>

#include "measure/worst.h"
#include "recording/accumulate.h"
#include "util/clock.h"
#include "util/format.h"

/* The report has at least this much of the time before the wait. */
#define BEFORE_NS (10 * NS_PER_S)
/* An open wait gets this long to end, so that its whole length is known. */
#define GRACE_NS (2 * NS_PER_S)
/* Only a recording says whether a wait is wanted. After one that was not, the next must wait. */
#define FALSE_ALARM_PAUSE_NS (2 * NS_PER_S)
/* The pause after a look at the open waits, as a multiple of what that took. */
#define LOOK_PAUSE 200

struct open_search {
	const struct row *rows;
	uint64_t after_ns; /* those that began by then are left out */
	uint64_t first_ns; /* the earliest start of the others */
};

static void consider(struct open_search *search, const struct wait *wait)
{
	if (!(wait->flags & WAIT_IGNORED) && !search->rows[wait->row].rejected &&
	    wait->start_ns > search->after_ns)
		search->first_ns = MIN(search->first_ns, wait->start_ns);
}

static void consider_context(const struct context *context, void *search)
{
	for (size_t i = 0; i < context->wait_count && i < SLEEP_DEPTH; i++)
		consider(search, &context->waits[i]);
}

/* The age of the oldest open wait that had not passed the time when waits were last judged. */
static uint64_t oldest_open_ns(const struct until_wait *until, uint64_t now)
{
	struct aggregator *aggregator = until->session->aggregator;
	const struct aggregator_memory *memory = aggregator_memory(aggregator);
	struct open_search search = { memory->rows,
				      subtract_capped(until->judged_ns, until->wait_ns), now };

	contexts_visit(aggregator, consider_context, &search);
	for (uint32_t cpu = 0; cpu < aggregator_settings(aggregator)->cpu_count; cpu++)
		for (size_t i = 0; i < memory->cpus[cpu].spin_count && i < SPIN_DEPTH; i++)
			consider(&search, &memory->cpus[cpu].spins[i]);
	return now - search.first_ns;
}

/* Whether a wait may have passed the time. No program has seen those from before the start. */
static bool suspects_wait(struct until_wait *until, uint64_t now)
{
	uint64_t early_ns = until->session->start_ns + until->wait_ns + GRACE_NS, open_ns;

	if (worst_longest_ns(until->session, until->judged_ns) >= until->wait_ns)
		return true;
	if (now < until->next_look_ns)
		return false;
	open_ns = oldest_open_ns(until, now);
	until->next_look_ns = now + MIN((clock_now_ns() - now) * LOOK_PAUSE, BEFORE_NS);
	until->part_must_go_on = open_ns > SESSION_TICK_MS * NS_PER_MS;
	return open_ns >= until->wait_ns || (until->judged_ns < early_ns && now >= early_ns);
}

static bool has_ended_wait(const struct until_wait *until, const struct recording *recording)
{
	return recording->worst.count && recording->worst.items[0].wait_ns >= until->wait_ns;
}

/* A standby that was waiting before the start is not what the user waits for. */
static bool has_open_wait(const struct until_wait *until, const struct recording *recording)
{
	array_for_each(stuck, &recording->stuck)
		if (stuck->wait_ns >= until->wait_ns &&
		    !(stuck->before_start &&
		      wait_type_has(wait_type_named(stuck->type), TRAIT_STANDBY)))
			return true;
	return false;
}

static void judge(struct until_wait *until, const struct recording *recording, uint64_t now)
{
	if (has_ended_wait(until, recording) || has_open_wait(until, recording))
		until->passed_ns = until->passed_ns ?: clock_now_ns();
	else
		until->judged_ns = now;
}

static struct error *end_part(struct until_wait *until, bool renew, uint64_t now)
{
	recording_free(until->earlier);
	until->earlier = take(until->previous);
	TRY(session_collect(until->session, renew, &until->previous));
	judge(until, until->previous, now);
	/* Only full tables cut a part short. */
	if (!until->passed_ns && until->previous->origin.duration_ns >= BEFORE_NS)
		recording_free(take(until->earlier));
	return NULL;
}

static bool part_is_over(const struct until_wait *until, uint64_t now)
{
	uint64_t ns = now - until->session->part_start_ns;

	return ns >= BEFORE_NS &&
	       (!until->part_must_go_on || (ns - BEFORE_NS) / 2 > until->wait_ns);
}

struct error *until_wait_tick(struct until_wait *until, bool *over)
{
	_recording_ struct recording *recording = NULL;
	bool renew = session_wants_renewal(until->session);
	uint64_t now = clock_now_ns();

	if (until->passed_ns) {
		*over = now - until->passed_ns >= GRACE_NS ||
			oldest_open_ns(until, now) < until->wait_ns;
		return NULL;
	}
	if (now >= until->next_judgement_ns && suspects_wait(until, now)) {
		TRY(session_record(until->session, &recording));
		judge(until, recording, now);
		until->next_judgement_ns = clock_now_ns() + FALSE_ALARM_PAUSE_NS;
		*over = until->passed_ns && !has_open_wait(until, recording);
		if (until->passed_ns)
			return NULL;
	}
	return renew || part_is_over(until, now) ? end_part(until, renew, now) : NULL;
}

struct error *until_wait_record(struct until_wait *until, struct recording **recording)
{
	const struct session *session = until->session;
	_recording_ struct recording *last = NULL, *before = NULL;
	_free_ char *note = NULL;

	TRY(session_record(until->session, &last));
	judge(until, last, session->stop_ns);
	before = until->previous ? recording_continue(until->earlier, until->previous) : NULL;
	*recording = recording_continue(before, last);
	note = xasprintf("%s wait passed %s in %s of measuring. This report covers the last %s.",
			 until->passed_ns ? "A" : "No", format_time(until->wait_ns).text,
			 format_time(session->stop_ns - session->start_ns).text,
			 format_time((*recording)->origin.duration_ns).text);
	recording_add_note(*recording, REC_NOTE_PLAIN, note);
	return NULL;
}

void until_wait_free(struct until_wait *until)
{
	recording_free(until->previous);
	recording_free(until->earlier);
}
