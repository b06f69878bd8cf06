/* Keeps a session that needs kprobes from counting 0 in silence while they are switched off. */
#include "measure/source.h"
#include "tracefs/settings.h"

/* Else only the hooks use them, which a run can do without. */
static bool needs_kprobes(struct session *session)
{
	enum session_source source = session->options->source;

	array_for_each(probe, &session->probes)
		if (probe->kind == KPROBE && probe->state != PROBE_STALE)
			return true;
	return session->options->user || source == SESSION_SOURCE_KPROBE ||
	       (source == SESSION_SOURCE_AUTO &&
		!session_has_tracepoint(session, "contention_begin"));
}

static struct error *prepare(struct session *session, void **state)
{
	struct error *err = switches_check();

	if (err && needs_kprobes(session))
		return err;
	if (!error_ignore(err) &&
	    (needs_kprobes(session) || session->options->source != SESSION_SOURCE_TRACEPOINT))
		*state = switch_watch_new();
	return NULL;
}

/* Loading the programs takes a while. */
static struct error *attach(struct session *session, void *state _unused_)
{
	return needs_kprobes(session) ? switches_check() : NULL;
}

static void tick(struct session *session _unused_, void *state)
{
	switch_watch_poll(state);
}

static void record(struct session *session _unused_, void *state,
		   const struct snapshot *snapshot _unused_, struct recording *recording)
{
	const char *warning = switch_watch_poll(state);

	if (warning)
		recording_add_note(recording, REC_NOTE_PLAIN, warning);
}

static void free_watch(void *state)
{
	switch_watch_free(state);
}

const struct source_ops settings_source = {
	.prepare = prepare,
	.attach = attach,
	.tick = tick,
	.record = record,
	.free = free_watch,
};
